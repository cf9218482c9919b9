import asyncio
import logging
import subprocess
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from types import MappingProxyType

import numpy as np
import pytest

from stream_ts import Client
from stream_ts.errors import Refused, StreamTsError
from stream_ts.serving.outbox import Undelivered
from tests.serving.install import path_of
from tests.support import environment, produce, wait_for


def test_every_decision_and_reward_of_many_threads_is_counted_once(site):
    name = site.create()

    def visit(_):
        decisions = [client.decide(name) for _ in range(5000)]
        for decision in decisions[::10]:
            client.reward(name, decision.id)
        return decisions

    with site.client() as client, ThreadPoolExecutor(4) as pool:
        made = [decision for some in pool.map(visit, range(4)) for decision in some]
    arms = site.wait_for_totals(name, selections=20_000, wins=2000)
    assert Counter(d.arm for d in made) == Counter({n: a["selections"] for n, a in arms.items()})


def test_clicks_reach_the_model_that_the_client_chooses_from(site):
    name = site.create(trial="reward")
    with site.client() as client:
        for _ in range(50):
            for arm in "abc":
                client.reward(name, value=arm == "b", arm=arm)
        wait_for(lambda: client.decide(name).propensity > 0.99)
        assert client.decide(name).arm == "b"
        assert client.model_age(name) < 60


def test_the_log_has_what_evaluation_needs(site):
    name = site.create(holdout={"arm": "a", "share": 0.5})
    with site.client() as client:
        slate = client.decide(name, 7, np.array(["b", "c", "gone"]), segment=3, count=2)
        held = sum(client.decide(name).holdout for _ in range(400))
    assert {slot.arm for slot in slate.slate} == {"b", "c"}
    first, *rest = site.logged(name)
    assert first == {
        "type": "decision",
        "experiment": name,
        "id": "7",
        "arm": slate.arm,
        "propensity": slate.propensity,
        "slate": [{"arm": slot.arm, "propensity": slot.propensity} for slot in slate.slate],
        "segment": "3",
        "eligible": ["b", "c", "gone"],
    }
    assert 100 < held == sum("holdout" in event for event in rest) < 300


def test_only_shown_decisions_are_tries_under_trial_impression(site):
    name = site.create(trial="impression", window="1s")
    with site.client() as client:
        client.decide(name)
        client.impression(name, client.decide(name).id)
    site.wait_for_totals(name, selections=2, losses=1, pending=0)


def test_a_reward_may_carry_its_decisions_id_under_trial_reward(site):
    name = site.create(trial="reward")
    with site.client() as client:
        decision = client.decide(name)
        with pytest.raises(Refused, match="must name its arm"):
            client.reward(name, decision.id)
        for _ in range(2):
            client.reward(name, decision.id, arm=decision.arm)
        client.reward(name, value=0, arm="a")
    site.wait_for_totals(name, selections=1, wins=1, losses=1)


def test_a_repeated_id_keeps_its_arm_though_the_model_has_moved(site):
    name = site.create(arms={"a": {}, "b": {"prior": [1, 1e9]}})
    with site.client(remembered_ids=2) as client:
        assert client.decide(name, "forgotten").arm == client.decide(name, 1).arm == "a"
        site.create(name, arms={"a": {"prior": [1, 1e9]}, "b": {}})
        wait_for(lambda: client.model(name).settings.arms["a"].prior)
        assert client.decide(name, 2).arm == "b"
        assert client.decide(name, "1").arm == "a"
        assert client.decide(name, "forgotten").arm == "b"
    assert [event["id"] for event in site.logged(name)] == ["forgotten", "1", "2", "forgotten"]


def test_a_repeated_id_never_gets_an_arm_that_is_paused_or_not_eligible(site):
    name = site.create()
    with site.client() as client:
        assert client.decide(name, "narrowed", ["a"]).arm == "a"
        assert client.decide(name, "narrowed", ["b"]).arm == "b"
        assert client.decide(name, "paused", ["a"]).arm == "a"
        assert site.post(name, "decide", id="served", eligible=["a"])["arm"] == "a"
        site.create(name, arms={"a": {"paused": True}, "b": {}})
        wait_for(lambda: "c" not in client.model(name).settings.arms)
        assert client.decide(name, "paused").arm == "b"
        assert site.post(name, "decide", id="served")["arm"] == "b"


def test_a_client_forgets_experiments_that_are_reset_or_deleted(site):
    name = site.create()
    with site.client() as client:
        first, generation = client.decide(name, "1"), client.model(name).generation
        client.flush()
        site.ok("POST", path_of(name, "reset"))
        wait_for(lambda: client.model(name).generation != generation)
        assert client.decide(name, "1") is not first
        site.wait_for_totals(name, selections=1)
        site.ok("DELETE", path_of(name))
        wait_for(lambda: name not in client.report()["experiments"])
        with pytest.raises(Refused, match="no experiment"):
            client.decide(name, "1")


def test_a_client_can_follow_only_the_experiments_that_it_names(site):
    followed, other = site.create(), site.create()
    with site.client(experiments=[followed]) as client:
        assert list(client.report()["experiments"]) == [followed]
        client.decide(followed)
        with pytest.raises(Refused, match="not among this client's `experiments`"):
            client.decide(other)
    site.wait_for_totals(followed, selections=1)


def test_the_install_comes_from_the_environment_and_logging_is_left_alone(site, monkeypatch):
    name = site.create()
    monkeypatch.setattr(logging.getLogger("kafka"), "propagate", True)
    monkeypatch.setenv("STREAM_TS_NAME", site.connection.name)
    with Client(site.connection.broker) as client:
        client.decide(name)
    assert len(site.logged(name)) == 1
    assert logging.getLogger("kafka").propagate


def test_a_large_event_behind_many_small_ones_is_logged(site):
    name = site.create()
    eligible = ["a", *(f"arm-{number:05}" for number in range(5000))]
    with site.client() as client:
        held = threading.Event()
        client._outbox._loop.call_soon_threadsafe(held.wait)  # So that all of them queue up.
        for _ in range(2000):
            client.decide(name)
        client.decide(name, eligible=eligible)
        held.set()
        assert client.dropped == 0
    site.wait_for_totals(name, selections=2001)


def test_a_model_that_cannot_be_read_leaves_the_last_good_one_in_use(site, caplog):
    name = site.create()
    with site.client() as client:
        unreadable = b'{"version": 1, "model": {"name": 7}}'
        produce(site.connection, [unreadable], site.connection.topics.models, lambda _: name)
        wait_for(lambda: caplog.records)
        client.decide(name)
        site.post(name, "decide")
    site.wait_for_totals(name, selections=2)


def test_an_id_is_a_new_trial_once_its_window_has_closed(site):
    name = site.create(window="300ms")
    with site.client() as client:
        first = client.decide(name, "again")
        wait_for(lambda: client.decide(name, "again") is not first)
    site.wait_for_totals(name, selections=2)


def test_any_collection_will_do_and_a_number_may_be_quoted(site):
    name = site.create()
    with site.client() as client:
        stock = {"b": 3}
        choice = client.decide(name, eligible=stock.keys(), features=MappingProxyType(stock))
        assert choice.arm == "b"
        assert len(client.decide(name, count="2").slate) == 2
    assert len(site.post(name, "decide", count="2")["slate"]) == 2


def test_bad_arguments_are_refused_in_the_caller_and_log_nothing(site):
    name = site.create()
    with site.client() as client:
        for call, cause in [
            (lambda: client.decide("nope"), "no experiment 'nope'"),
            (lambda: client.decide([name]), r"\$\.experiment"),
            (lambda: client.decide(name, id=""), r"\$\.id"),
            (lambda: client.decide(name, id="x" * 1025), r"\$\.id"),
            (lambda: client.decide(name, id="\ud800"), "surrogate"),
            (lambda: client.decide(name, id=b"visit"), "id has bytes"),
            (lambda: client.decide(name, eligible=["a", b"b"]), "eligible has bytes"),
            (lambda: client.reward(name, user=b"u"), "user has bytes"),
            (lambda: client.decide(name, eligible="a"), r"\$\.eligible"),
            (lambda: client.decide(name, eligible=[]), "no arm to choose"),
            (lambda: client.decide(name, eligible=["a"] * 200_000), "the limit is"),
            (lambda: client.decide(name, count=0), r"\$\.count"),
            (lambda: client.decide(name, segment=object()), "cannot be written as JSON"),
            (lambda: client.reward(name), "must give the id"),
            (lambda: client.reward(name, "1", value=2), "0 or 1"),
            (lambda: client.reward(name, "1", value=float("nan")), r"\$\.value"),
            (lambda: client.reward(name, "1", arm="z"), "no arm 'z'"),
            (lambda: client.impression(name, None), r"\$\.id"),
        ]:
            with pytest.raises(Refused, match=cause):
                call()
    assert site.logged(name) == []


def test_a_segment_past_the_limit_still_gets_a_decision(site):
    name = site.create(arms=list(range(10_000)))
    changes = [{"arm": 0, "segment": number} for number in range(20)]
    produce(site.connection, [{"type": "adjust", "experiment": name, "id": 1, "changes": changes}])
    with site.client() as client:
        wait_for(lambda: client.model(name).segments)
        assert client.decide(name, eligible=[7], segment=20).arm == "7"
        wait_for(lambda: client.model(name).counts()["selections"].sum() == 1)
    site.call("DELETE", path_of(name))  # Or every later client would read it.


def test_a_coroutine_can_flush_and_close(site):
    name = site.create()

    async def main():
        async with site.client() as client:
            client.decide(name)
            await client.aflush()
            assert client.undelivered == 0
            assert len(site.logged(name)) == 1
            client.decide(name)
        return client

    client = asyncio.run(main())
    assert len(site.logged(name)) == 2
    client.close()
    with pytest.raises(StreamTsError, match="closed"):
        client.decide(name)


def test_an_overflow_is_counted_logged_and_raised(site, caplog):
    name = site.create()
    with site.client(buffer_bytes=10) as client:
        decision = client.decide(name)
        assert client.dropped == 1
        assert "Decisions go unlogged" in caplog.text
        with pytest.raises(Undelivered, match="retry is safe"):
            client.reward(name, decision.id)
        with pytest.raises(Undelivered, match="1 decisions were returned but never logged"):
            client.flush()


FORKING = """
import multiprocessing, os, sys
from stream_ts import Client

broker, install, name = sys.argv[1:]
client = Client(broker, install)

def child():
    try:
        client.decide(name, "inherited")
    except Exception as error:
        print(error)
    client.close()
    Client(broker, install).decide(name, "child")

process = multiprocessing.get_context("fork").Process(target=child)
process.start()
process.join()
if os.fork() == 0:
    sys.exit()  # Unlike multiprocessing's children, this one takes its objects apart.
assert os.wait()[1] == 0
client.decide(name, "parent")
"""


def test_a_forked_child_is_told_to_open_its_own_and_both_flush_at_exit(site):
    name = site.create()
    argv = [sys.executable, "-c", FORKING, site.connection.broker, site.connection.name, name]
    done = subprocess.run(argv, env=environment(), capture_output=True, text=True, timeout=120)
    assert "open one in each child" in done.stdout
    assert "Traceback" not in done.stderr
    assert [event["id"] for event in site.logged(name)] == ["child", "parent"]


def test_opening_a_missing_install_says_so(connection):
    with pytest.raises(StreamTsError, match="has no topic"):
        Client(connection.broker, connection.name)
