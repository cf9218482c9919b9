"""Amounts bear heavy tails and refunds, under every learner."""

import numpy as np
import pytest

from stream_ts.events.settings import LEARNERS
from tests.bandit.helpers import event, trial
from tests.bandit.site import Site

pytestmark = pytest.mark.parametrize("learner", LEARNERS[:3])


def sold(learner, **orders):
    """Each arm has a thousand tries, in random order, and these orders."""
    tries = [(arm, value) for arm, made in orders.items() for value in (made + [0] * 1000)[:1000]]
    site = Site(list(orders), learner=learner, reward="amount", window="1h")
    for id in np.random.default_rng(0).permutation(len(tries)).tolist():
        site.now += 1
        site.send(*trial(id, tries[id][0], site.now, tries[id][1]))
    return site


@pytest.mark.parametrize("large", [5000, 5e6])
def test_one_large_order_does_nothing_for_an_arm_that_never_sold(learner, large):
    site = sold(learner, A=[50] * 50, B=[50] * 25 + [large], C=[])
    mean, share = site.of("mean"), site.of("share")
    assert mean["C"] < mean["A"] / 3
    assert mean["A"] == pytest.approx(2.5, rel=0.35)
    assert share["C"] < 0.005
    assert site.of("p_best")["C"] <= site.of("p_best")["A"]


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
