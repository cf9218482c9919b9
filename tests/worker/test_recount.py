"""The recount that the other tests rely on can itself fail."""

import time

from benchmarks.faults.recount import recount
from benchmarks.faults.verdict import judge
from tests.support import produce
from tests.worker.looking import events, experiment


def report(selections=2, wins=1, read=6):
    arm = {"selections": selections, "wins": wins, "losses": 0, "pending": 1}
    ledger = {"read": read, "applied": 4, "duplicate": 1, "unmatched": 0, "rejected": 0}
    arms = {"a": arm, "b": dict.fromkeys(arm, 0)}
    return {"experiments": {"x": {"arms": arms}}, "ledger": ledger | {"waiting": 1}}


def test_each_kind_of_miscount_is_found(install, connection):
    def publish(id, arm):
        decision = {"type": "decision", "experiment": "x", "id": id, "arm": arm}
        produce(connection, [decision], connection.topics.decisions)

    def truth(*hard_faults):
        return recount(connection.broker, connection.name, time.time(), hard_faults)

    clicks = events("click", "x", [1, 1, "orphan"])
    produce(connection, [experiment("x"), *events("request", "x", [1, 2]), *clicks])
    publish("1", "a")
    assert "requests without an answer: 1" in judge(truth(), report()).differences

    publish("2", "a")
    sound = truth()
    assert judge(sound, report()).differences == []
    assert judge(sound, report(wins=0)).lost == 1
    assert judge(sound, report(read=4)).lost == 2
    assert judge(sound, report(selections=5)).counted_twice == 3

    began = time.time()
    publish("2", "a")
    assert judge(truth(), report()).differences == ["decisions repeated with no hard fault: 1"]
    assert judge(truth((began, time.time())), report()).differences == []

    publish("2", "b")
    assert judge(truth((began, time.time())), report()).conflicting == 1
