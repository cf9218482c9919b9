"""Amounts bear heavy tails and refunds, under every learner."""

import numpy as np
import pytest

from stream_ts.events.settings import LEARNERS
from tests.bandit.helpers import event, trial
from tests.bandit.site import Site

pytestmark = pytest.mark.parametrize("learner", LEARNERS[:3])


def sold(learner, settings=(), **orders):
    """Each arm has a thousand tries, in random order, and these orders."""
    tries = [(arm, value) for arm, made in orders.items() for value in (made + [0] * 1000)[:1000]]
    site = Site(list(orders), learner=learner, reward="amount", window="1h", **dict(settings))
    for id in np.random.default_rng(0).permutation(len(tries)).tolist():
        site.now += 1
        site.send(*trial(id, tries[id][0], site.now, tries[id][1]))
    site.sent = len(tries)
    return site


@pytest.mark.parametrize("large", [5000, 5e6])
def test_one_large_order_does_nothing_for_an_arm_that_never_sold(learner, large):
    site = sold(learner, A=[50] * 50, B=[50] * 25 + [large], C=[])
    mean, share = site.of("mean"), site.of("share")
    assert mean["C"] < mean["A"] / 3
    assert mean["A"] == pytest.approx(2.5, rel=0.35)
    assert share["C"] < 0.005
    assert site.of("p_best")["C"] <= site.of("p_best")["A"]


def shop(learner, first_orders, **settings):
    """After a thousand tries of each arm, a sells twice as often as b, and c never."""
    site = sold(learner, settings, a=[45] * 50, b=[45] * 25 + first_orders, c=[])
    return site, site.visit({"a": 0.05, "b": 0.025}, 120, value=45)


@pytest.mark.parametrize(("freak", "settings"), [(5e4, {}), (5e9, {}), (5e4, {"half_life": "2h"})])
def test_one_freak_order_does_not_hold_the_traffic(learner, freak, settings):
    site, shown = shop(learner, [freak], **settings)
    assert shown["a"] > 0.7
    assert shown["c"] < 0.025
    assert site.of("reward_total")["b"] == freak + 45 * (site.of("wins")["b"] - 1)


def test_the_cap_grows_only_as_far_as_the_other_arms_orders_vary(learner):
    even, uneven = (
        sold(learner, A=others * 100, B=[50] * 400 + [5e6]).of("mean")["B"]
        for others in ([50] * 4, [1, 1, 1, 197])
    )
    assert even < 0.96 * uneven


def test_a_faded_freak_order_leaves_its_arms_other_orders_their_worth(learner):
    site = sold(learner, {"half_life": "1h"}, A=[50] * 200, B=[5e6] + [200] * 200)
    assert site.of("mean")["B"] == pytest.approx(40, rel=0.3)


def test_a_freak_order_in_one_segment_does_not_decide_any(learner):
    site = Site(["a", "b"], learner=learner, reward="amount", floor=0.5)
    for _ in range(30):
        site.visit({"a": 0.2, "b": 0.05}, 1, value=45, segment="x")
        site.visit({"a": 0.1, "b": 0.2}, 1, value=45, segment="y")
    site.send(*trial("freak", "b", site.now, 5e4, segment="x"))
    assert site.of("p_best", "x")["a"] > 0.9 < site.of("p_best", "y")["b"]


@pytest.mark.parametrize("large", [[2000] * 2, [500] * 8, [900, 3000, 50_000]])
def test_rare_large_orders_win_once_they_recur(learner, large):
    site = sold(learner, A=[45] * 50, B=[45] * 25 + large)
    assert site.of("share")["B"] > 0.8


def test_an_arm_whose_every_order_is_huge_is_believed_from_its_second(learner):
    assert sold(learner, A=[45] * 50, B=[50_000] * 2).of("share")["B"] > 0.9


def test_fewer_but_larger_orders_win_in_any_currency(learner):
    dollars, cents = (sold(learner, A=[10 * unit] * 90, B=[40 * unit] * 50) for unit in (1, 100))
    assert dollars.of("p_best")["B"] > 0.99
    assert dollars.of("mean") == pytest.approx({"A": 0.9, "B": 2.0}, rel=0.2)
    assert cents.of("alpha") == pytest.approx(dollars.of("alpha"))


@pytest.mark.parametrize("refund", [100, 90])
def test_an_arm_whose_orders_are_refunded_late_falls_behind(learner, refund):
    site = sold(learner, A=[100] * 200, B=[100] * 100)
    assert site.of("p_best")["A"] > 0.99
    site.send(*(event("reward", id=id, value=-refund) for id in range(200)))
    assert site.of("p_best")["B"] > 0.99
