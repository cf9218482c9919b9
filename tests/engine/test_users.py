"""Rewards by user, sticky users, holdouts by user, and forgetting."""

import random
from collections import Counter

import cramjam
import pytest

from stream_ts.choice.offer import hash_of_user
from stream_ts.engine.shard import Shard
from stream_ts.state.checkpoint import Writer
from tests.engine.logs import counts, engine_with, event, figures, records_of, report


def seen(id, arm, ts, user="u"):
    return event("decision", id=id, arm=arm, user=user, ts=ts)


def bought(ts, user="u", **fields):
    return event("reward", user=user, ts=ts, **fields)


def test_a_reward_pays_the_users_latest_decision_before_it_and_never_a_later_one():
    engine = engine_with(["a", "b", "c"])
    engine.process([bought(1), seen(1, "a", 2), seen(2, "b", 3), bought(4), seen(3, "c", 5)])
    engine.process([{"type": "tick", "ts": 9999}])
    assert [counts(engine, arm)[1] for arm in "abc"] == [0, 1, 0]
    assert engine.ledger()["unmatched"] == 1


def test_a_purchase_before_the_banner_was_shown_is_no_win():
    engine = engine_with(trial="impression")
    engine.process([seen(1, "a", 1), bought(2), event("impression", id=1, ts=3)])
    assert counts(engine) == (1, 0, 0, 1)
    engine.process([seen(2, "b", 4), bought(5)])
    assert (counts(engine), counts(engine, "b")) == ((1, 1, 0, 0), (1, 0, 0, 0))


def test_a_retried_order_counts_once_though_the_user_has_a_newer_decision():
    engine = engine_with(reward="amount")
    order = {"value": 9, "reward_id": "o"}
    engine.process([seen(1, "a", 1), bought(2, **order), seen(2, "b", 3), bought(4, **order)])
    assert [figures(engine, arm)["reward_total"] for arm in "ab"] == [9, 0]


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.parametrize("reward", ["binary", "amount"])
def test_rewards_by_user_count_the_same_in_any_order(seed, reward):
    rng, window = random.Random(seed), 20
    log = [
        seen(time, rng.choice("ab"), time, rng.choice("uv"))
        if rng.random() < 0.4
        else bought(
            time, rng.choice("uv"), value=rng.choice([3, 5, -4]) if reward == "amount" else 1
        )
        for time in sorted(rng.sample(range(1, 200), 40))
    ]
    latest, sums, taken, ledger = {}, Counter(), set(), Counter(applied=1)
    for one in log:
        decision = latest.get(one["user"])
        if one["type"] == "decision":
            latest[one["user"]], outcome = one, "applied"
        elif decision is None or one["ts"] >= decision["ts"] + window:
            outcome = "unmatched"
        elif (decision["id"], one["value"]) in taken:
            outcome = "duplicate"
        else:
            taken.add((decision["id"], one["value"]))
            key, outcome = (decision["arm"], decision["id"]), "applied"
            sums[key] = max(0, sums[key] + one["value"])
        ledger[outcome] += 1

    engine = engine_with(in_order=False, reward=reward, window=window)
    engine.process([*rng.sample(log, len(log)), {"type": "tick", "ts": 999}])
    for arm in "ab":
        own = [total for (other, _), total in sums.items() if other == arm]
        assert figures(engine, arm)["reward_total"] == sum(own)
        assert figures(engine, arm)["wins"] == sum(total > 0 for total in own)
    assert Counter(engine.ledger()) == ledger + Counter(read=len(log) + 1)


def visit(engine, id, ts, user="u", **fields):
    (decision,) = engine.process([event("request", id=id, user=user, ts=ts, **fields)])
    return decision


def test_a_sticky_user_is_one_try_until_a_window_after_their_last_request():
    engine = engine_with(list("abcdefgh"), sticky=True, window=10)
    first, *later = (visit(engine, id, 8 * id) for id in range(20))
    assert {(one["arm"], one["propensity"], one["returning"]) for one in later} == {
        (first["arm"], first["propensity"], True)
    }
    assert visit(engine, 19, 153) == later[-1]
    engine.process([event("click", id=18, ts=153)])
    assert counts(engine, first["arm"]) == (1, 1, 0, 0)
    assert "returning" not in visit(engine, 20, 162)


def test_a_sticky_users_orders_add_up_over_their_visits():
    engine = engine_with(["a"], sticky=True, window=10, reward="amount")
    for id in range(10):
        visit(engine, id, 8 * id)
        engine.process([bought(8 * id + 1, value=5, reward_id=id)])
    engine.process([{"type": "tick", "ts": 999}])
    assert (counts(engine), figures(engine)["reward_total"]) == ((1, 1, 0, 0), 50)
    assert engine.open_count == 0


def test_a_sticky_user_gets_another_arm_if_theirs_is_paused_or_not_eligible():
    engine = engine_with(sticky=True)
    assert visit(engine, 1, 1, eligible=["a"])["arm"] == visit(engine, 2, 2)["arm"] == "a"
    assert visit(engine, 3, 3, eligible=["b"])["arm"] == visit(engine, 4, 4)["arm"] == "b"
    engine.process([event("experiment", arms={"a": {}, "b": {"paused": True}}, sticky=True)])
    assert visit(engine, 5, 5)["arm"] == "a"
    assert report(engine)["moved"] == 0


def test_a_proposal_yields_to_the_users_arm_unless_it_was_shown():
    engine = engine_with(sticky=True)
    assert visit(engine, 1, 1, proposal={"arm": "b", "propensity": 0.4})["propensity"] == 0.4
    assert visit(engine, 2, 2, proposal={"arm": "a"})["arm"] == "b"
    moved = visit(engine, 3, 3, proposal={"arm": "a", "shown": True})
    assert (moved["arm"], moved["provisional"], visit(engine, 4, 4)["arm"]) == ("a", True, "a")
    assert report(engine)["moved"] == 1


@pytest.mark.parametrize("count", [None, 2])
def test_a_user_keeps_their_holdout_group_and_propensities_stay_true(count):
    engine = engine_with(trial="impression", holdout={"arm": "a", "share": 0.3}, learner="textbook")
    made = engine.process(event("request", id=id, user=id // 2, count=count) for id in range(8000))
    held = [one.get("holdout", False) for one in made]
    assert held[::2] == held[1::2]
    assert sum(held) / len(held) == pytest.approx(0.3, abs=0.025)
    of_a = [one["propensity"] for one in made if one["arm"] == "a"]
    assert len(of_a) / len(made) == pytest.approx(of_a[0], abs=0.02)


def test_a_busy_user_costs_no_more_than_a_few_hundred_rows_to_search():
    engine = engine_with(["a"])
    engine.process([*(seen(id, "a", 1) for id in range(20_000)), bought(2)])
    assert counts(engine) == (20_000, 1, 0, 19_999)


def test_state_holds_only_a_hash_of_a_user_and_none_once_they_are_forgotten():
    log = [event("experiment", arms=["a"], sticky=True, ts=0)]
    log += [event("request", id=id, user="ada@example.com", ts=id) for id in (1, 2)]
    log += [
        bought(3, "ada@example.com", reward_id=1),
        event("forget", user="ada@example.com", ts=4),
    ]
    shard, changelog = Shard("t", 0, 1), {}
    writer = Writer(shard, "w", ())

    def stored(start, end):
        shard.take(records_of(log, start, end))
        blocks, _, tombstones = writer.take()
        changelog.update({**blocks, **tombstones})
        return b"".join(
            bytes(cramjam.lz4.decompress_block(one)) for one in changelog.values() if one
        )

    hashed = hash_of_user("ada@example.com")[0].to_bytes(8, "little")
    before = stored(0, 4)
    assert hashed in before
    assert b"ada@" not in before
    assert hashed not in stored(4, 5)
    assert counts(shard.engine) == (1, 1, 0, 0)
