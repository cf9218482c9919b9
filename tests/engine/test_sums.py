"""Amounts that add up, refunds, and goals."""

import itertools

import pytest

from stream_ts import limits
from tests.engine.logs import counts, engine_with, event, figures, reasons


def paid(*rewards, **settings):
    engine = engine_with(**{"reward": "amount"} | settings)
    outputs = engine.process(
        [event("decision", id=1, arm="a"), *(event("reward", id=1, **one) for one in rewards)]
    )
    assert outputs == []
    return engine


@pytest.mark.parametrize(
    ("values", "total"),
    [([10, 500], 510), ([10, 10], 10), ([40, -15], 25), ([10, -20, 30], 30), ([0.1, 0.2, -0.3], 0)],
)
def test_amounts_add_up_and_a_refund_stops_at_zero(values, total):
    engine = paid(*({"value": value, "ts": at} for at, value in enumerate(values)))
    assert figures(engine)["reward_total"] == pytest.approx(total, abs=1e-12)
    assert counts(engine) == (1, total > 0, 0, total == 0)


def test_a_repeat_has_the_same_reward_id_whatever_its_value():
    engine = paid(*({"value": value, "reward_id": id} for id, value in [(1, 5), (2, 5), (1, 7)]))
    assert (figures(engine)["reward_total"], engine.ledger()["duplicate"]) == (10, 1)


def test_the_sum_follows_the_rewards_times_and_not_the_order_they_came_in():
    log = [event("decision", id=1, arm="a", ts=1)]
    log += [
        event("reward", id=1, value=value, ts=at) for at, value in enumerate([10, -20, 30, 10], 2)
    ]
    for order in itertools.permutations(log):
        engine = engine_with(in_order=False, reward="amount")
        engine.process(order)
        assert figures(engine)["reward_total"] == 30


def test_a_refunded_decision_closes_as_a_loss():
    engine = paid({"value": 40}, {"value": -40})
    engine.process([{"type": "tick", "ts": 9999}])
    assert counts(engine) == (1, 0, 1, 0)


def test_no_number_of_orders_is_too_many():
    orders = 3 * limits.PAYMENTS
    engine = paid(*({"value": 2, "reward_id": id} for id in range(orders)))
    assert figures(engine)["reward_total"] == 2 * orders


def test_other_goals_are_counted_and_never_learned_from():
    rewards = {"goal": "click"}, {"goal": "click"}, {"goal": "basket", "value": 12.5}
    engine = paid(*rewards, reward="binary", goals=["buy", "click", "basket"], learner="textbook")
    assert figures(engine)["goals"] == {
        "buy": {"wins": 0, "total": 0},
        "click": {"wins": 1, "total": 1},
        "basket": {"wins": 1, "total": 12.5},
    }
    assert (figures(engine)["wins"], figures(engine)["alpha"]) == (0, 1)
    assert reasons(engine.process([event("reward", id=1, goal="like")])) == ["unknown_goal"]


def test_a_binary_goal_wins_while_its_sum_is_above_zero():
    engine = paid({"goal": "buy", "value": 59.9}, reward="binary", goals=["buy"])
    assert figures(engine)["goals"]["buy"] == {"wins": 1, "total": 1}
    engine.process([event("reward", id=1, goal="buy", value=-59.9)])
    assert counts(engine) == (1, 0, 0, 1)


def test_without_goals_a_rewards_goal_is_ignored():
    assert counts(paid({"goal": "like"}, reward="binary")) == (1, 1, 0, 0)
