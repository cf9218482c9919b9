"""The recount that the other tests rely on can itself fail."""

import time

from benchmarks.faults.recount import recount
from benchmarks.faults.verdict import judge
from tests.support import produce
from tests.worker.looking import events, experiment


def report(selections=2, wins=1, read=6):
    arm = {"selections": selections, "wins": wins, "losses": 0, "pending": 1, "reward_total": wins}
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


def test_the_recount_follows_the_documented_rules(install, connection):
    def event(type, experiment, id=None, **more):
        return {"type": type, "experiment": experiment, **({"id": id} if id else {}), **more}

    def in_turn(*some):
        for one in some:
            produce(connection, [one])
            time.sleep(0.002)

    def figures(counts, name, arm):
        return [counts[name, arm, figure] for figure in ("selections", "wins", "reward_total")]

    slate = {"arm": "a", "slate": [{"arm": "a"}, {"arm": "b"}]}
    asked = [
        ("sums", "1", {"segment": "phone"}, {"arm": "a"}),
        ("slates", "1", {}, slate),
        ("users", "1", {"user": "u"}, {"arm": "a"}),
        ("users", "2", {"user": "u"}, {"arm": "b"}),
        ("sticky", "1", {"user": "u"}, {"arm": "a"}),
        ("sticky", "2", {"user": "u"}, {"arm": "a", "returning": True}),
        ("reset", "1", {}, {"arm": "a"}),
    ]
    settings = {"sums": {"reward": "amount"}, "sticky": {"sticky": True}}
    names = "sums", "slates", "users", "sticky", "reset", "deleted"
    produce(connection, [experiment(name) | settings.get(name, {}) for name in names])
    in_turn(*(event("request", name, id, **context) for name, id, context, _ in asked))
    answers = [event("decision", name, id, **context, **arm) for name, id, context, arm in asked]
    produce(connection, answers, connection.topics.decisions)
    in_turn(
        *(event("reward", "sums", "1", value=value) for value in (20, -50, 30, 30, -5)),
        event("click", "slates", "1", arm="b"),
        event("reward", "users", user="u"),
        event("click", "sticky", "2"),
        event("reset", "reset"),
        event("click", "reset", "1"),
        event("delete", "deleted"),
    )

    truth = recount(connection.broker, connection.name, time.time())
    counts = truth.counts
    assert (
        figures(counts, "sums", "a") == figures(truth.segments["phone"], "sums", "a") == [1, 1, 25]
    )
    for name in ("slates", "users"):
        assert (figures(counts, name, "a"), figures(counts, name, "b")) == ([1, 0, 0], [1, 1, 1])
    assert figures(counts, "sticky", "a") == [1, 1, 1]
    assert figures(counts, "reset", "a") == [0, 0, 0]
    assert not any(key[0] == "deleted" for key in counts)
    ledger = [counts["ledger", outcome] for outcome in ("duplicate", "waiting", "rejected")]
    assert (ledger, truth.conflicting) == ([1, 1, 0], 0)
    empty = {"experiments": {}, "ledger": {}}
    differences = judge(truth, empty, lambda _: empty).differences
    assert "sums a wins in phone: reported None, recounted 1" in differences

    produce(connection, [event("request", "sticky", "3", user="u")])
    moved = event("decision", "sticky", "3", user="u", arm="b")
    produce(connection, [moved], connection.topics.decisions)
    assert recount(connection.broker, connection.name, time.time()).conflicting == 1
