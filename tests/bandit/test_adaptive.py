"""The default learner: trends, drift, new arms, and the settings that it obeys."""

import json

import numpy as np
import pytest

from tests.bandit.helpers import column, engine_with, event
from tests.bandit.site import Site, times

DAY = 86_400
RATES = {"a": 0.10, "b": 0.07, "c": 0.05}


def two_days(**settings):
    site = Site(["A", "B"], **settings)
    site.add(A=(200, 1000), B=(220, 1000))
    site.now += DAY
    site.add(A=(2, 100), B=(57, 1900))
    return site


def test_an_arm_that_leads_on_both_days_is_best_whatever_the_totals_say():
    assert two_days(learner="textbook").of("p_best")["A"] > 0.999
    site = two_days()
    assert site.of("p_best")["B"] > 0.6
    assert site.of("mean")["B"] == pytest.approx(0.03, rel=0.15)


def test_a_switch_of_learner_allows_for_the_trend_in_the_history():
    site = two_days(learner="textbook")
    site.now += DAY
    site.offer(["A", "B"], learner="adaptive")
    assert site.of("p_best")["B"] > 0.6


def test_counts_and_open_tries_are_adopted():
    site = Site(["a", "b"], learner="textbook", window="1h", floor=0.5)
    site.visit({"a": 0.2, "b": 0.1}, 40, lag=5)
    before = site.of("mean")
    site.offer(["a", "b"], learner="adaptive")
    assert site.of("mean") == pytest.approx(before, rel=0.1)
    site.visit({"a": 0.2, "b": 0.1}, 10, lag=5)
    assert site.of("mean") == pytest.approx({"a": 0.2, "b": 0.1}, rel=0.2)


def test_a_restart_among_open_tries_keeps_their_evidence_once_they_close():
    site = Site(["a", "b"], step=1, window="10s", floor=0.5)
    site.visit({"a": 0.35, "b": 0.1}, 3)
    site.send(event("adjust", id="repair", changes=[{"arm": "b", "wins": -1}]))
    site.engine.advance(1000 * (site.now + 60))
    assert site.of("alpha")["a"] > 0.7 * site.of("wins")["a"]
    assert site.of("mean")["a"] == pytest.approx(site.of("wins")["a"] / 150, rel=0.2)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("lag", [0, 4])
def test_a_poor_arm_launched_with_a_sale_does_not_keep_the_traffic(seed, lag):
    site, rates = Site(list(RATES), seed), RATES | {"new": 0.06}
    site.visit(RATES, 80, lag=lag)
    site.offer(list(rates))
    site.visit(times(2.5, rates), 80, lag=lag)
    assert site.visit(rates, 80, lag=lag)["new"] < 0.1
    assert site.of("p_best")["new"] < 0.2


def just_launched(seed):
    site = Site(["a", "b"], seed)
    site.visit({"a": 0.05, "b": 0.04}, 100)
    site.offer(["a", "b", "new"])
    return site


@pytest.mark.parametrize("seed", range(4))
def test_an_arm_shown_alone_since_its_launch_leaves_room_for_a_large_sale(seed):
    site = just_launched(seed)
    site.visit({"new": 0.12}, 20, eligible=["new"])
    assert site.of("p_best")["new"] < 0.9


@pytest.mark.parametrize("step", [2, 60, DAY])
def test_it_follows_arms_that_change_places_on_any_time_scale(step):
    site, swapped = Site(list(RATES), step=step), {"a": 0.04, "b": 0.07, "c": 0.12}
    assert site.visit(RATES, 150)["a"] > 0.7
    site.visit(swapped, 50)
    assert site.visit(swapped, 50)["c"] > 0.8


def test_it_keeps_most_of_its_evidence_while_nothing_changes():
    site = Site(["a", "b"], floor=0.5)
    site.visit({"a": 0.1, "b": 0.08}, 200)
    for arm, wins in site.of("wins").items():
        assert 0.6 * wins < site.of("alpha")[arm] < 1.1 * wins


def test_new_arms_among_many_get_a_trial_and_a_good_one_is_found():
    random = np.random.default_rng(0)
    rates = {f"old {number}": rate for number, rate in enumerate(random.beta(8, 392, 300))}
    site = Site(list(rates))
    site.add(**{arm: (int(random.binomial(3000, rate)), 3000) for arm, rate in rates.items()})
    rates |= {"x": 0.02, "y": 0.02, "z": 0.1}
    site.now += 60
    site.offer(list(rates))
    assert site.of("mean")["x"] == pytest.approx(0.02, rel=0.2)
    shown = site.visit(rates, 10, batch=300)
    assert 0.001 < shown["x"] + shown["y"] < 0.2
    site.visit(rates, 100, batch=300)
    assert site.of("share")["z"] > 0.8


@pytest.mark.parametrize(("learner", "least", "most"), [("textbook", 0.7, 1), ("adaptive", 0, 0.4)])
def test_a_mail_scanners_three_opens_do_not_decide_the_next_batch(learner, least, most):
    site = Site(["a", "b", "c"], window="2d", learner=learner)
    sent = site.send(*(event("request", id=f"m{number}") for number in range(3000)))
    site.now += 2
    site.send(*[event("reward", id=one["id"]) for one in sent if one["arm"] == "a"][:3])
    site.now += 600
    assert least < site.visit({}, 1, batch=3000)["a"] < most


def test_segments_learn_their_own_best_arms_through_a_sale():
    site = Site(["a", "b"])
    for factor in 1, 3, 1:
        for _ in range(40):
            site.visit(times(factor, {"a": 0.1, "b": 0.05}), 1, segment="x")
            site.visit(times(factor, {"a": 0.05, "b": 0.1}), 1, segment="y")
    assert site.of("share", "x")["a"] > 0.8 < site.of("share", "y")["b"]
    assert site.of("mean", "x")["a"] == pytest.approx(0.1, rel=0.25)


def test_a_users_prior_is_obeyed_and_can_be_changed():
    site = Site({"a": {"prior": [30, 70]}, "b": {}}, prior=[2, 8])
    assert (site.of("alpha"), site.of("beta")) == ({"a": 30, "b": 2}, {"a": 70, "b": 8})
    site.add(a=(5, 50), b=(150, 200))
    assert site.of("alpha") == pytest.approx({"a": 35, "b": 152})
    site.offer(["a", "b"], prior=[100, 100])
    assert site.of("beta") == pytest.approx({"a": 145, "b": 150})


def test_a_users_half_life_is_obeyed():
    site = Site(["a", "b"], prior=[1, 1], half_life="1h")
    site.add(a=(400, 1000), b=(200, 1000))
    site.engine.advance(1000 * (site.now + 7200))
    assert site.of("alpha") == pytest.approx({"a": 101, "b": 51}, rel=0.01)


def test_a_users_exploration_is_obeyed():
    engine = engine_with({None: [(1000, 9000), (1040, 8960)]}, exploration=1)
    assert column(engine, "share") == pytest.approx(column(engine, "p_best"), abs=0.005)


@pytest.mark.parametrize("seed", range(20))
def test_sums_from_the_edges_give_finite_figures_in_the_right_order(seed):
    random = np.random.default_rng(seed)
    extra = [{}, {"half_life": 0.001}, {"prior": [0.001, 1e13]}, {"reward": "amount"}][seed % 4]
    site = Site(["a", "b", "c"], **extra)
    for _ in range(25):
        tries = 10 ** random.integers(0, 12, 3)
        wins = (tries * random.choice([0, 1e-9, 0.5, 1], 3)).astype(int)
        arms = random.permutation(3)[: random.integers(1, 4)]
        site.add(**{"abc"[arm]: (int(wins[arm]), int(tries[arm])) for arm in arms})
        site.now += int(random.choice([0, 11, DAY]))
        json.dumps(site.report(), allow_nan=False)
        assert sum(site.of("share").values()) == pytest.approx(1)
    site.now += DAY
    site.add(a=(10**11, 10**12), b=(5 * 10**11, 10**12), c=(0, 10**12))
    assert site.of("p_best")["b"] > 0.99 or "prior" in extra


@pytest.mark.parametrize("reward", ["binary", "amount"])
@pytest.mark.parametrize("seed", range(3))
def test_an_arm_that_never_wins_is_not_reported_as_being_like_the_others(seed, reward):
    site = Site(["a", "b", "c"], seed, reward=reward)
    site.visit({"a": 0.05, "b": 0.025}, 200)
    assert site.of("low")["c"] < 0.001
    assert site.of("mean")["c"] < 0.01


def test_an_arm_of_which_little_is_known_takes_less_than_half_from_the_leader():
    assert two_days().of("share")["A"] == pytest.approx(0.38, abs=0.02)


def test_a_best_arm_that_had_a_bad_start_is_tried_again():
    site = Site(["a", "b"])
    site.add(a=(20_000, 50_000), b=(31, 100))
    assert site.visit({"a": 0.4, "b": 0.5}, 30)["b"] > 0.5


@pytest.mark.parametrize("seed", range(4))
def test_the_old_leader_is_tried_again_after_a_newcomer_had_a_sale_to_itself(seed):
    site = just_launched(seed)
    site.visit({"new": 0.09}, 10, eligible=["new"])
    assert site.visit({"a": 0.15, "b": 0.12, "new": 0.09}, 30)["new"] < 0.3


def test_the_leaders_interval_holds_its_rate_while_all_rates_rise():
    held = 0
    for seed in range(10):
        site = Site(["a", "b"], seed)
        site.visit({"a": 0.1, "b": 0.05}, 60)
        for step in range(11):
            site.visit(times(1 + step / 20, {"a": 0.1, "b": 0.05}), 5)
        held += site.of("low")["a"] < 0.15 < site.of("high")["a"]
    assert held >= 8


@pytest.mark.parametrize("seed", range(3))
def test_an_arm_that_never_wins_is_soon_left_alone(seed):
    site = Site(["a", "b", "c"], seed)
    site.visit({"a": 0.05, "b": 0.04}, 5)
    assert site.of("low")["c"] == 0
    site.visit({"a": 0.05, "b": 0.04}, 195)
    assert site.of("selections")["c"] < 350


def test_a_second_wave_of_rewards_counts_though_the_first_seemed_to_be_all():
    site = Site(["a", "b"], floor=0.5, window="3h")
    site.visit({"a": 0.2, "b": 0.2}, 20)
    before = site.of("mean")["b"]
    first = site.send(*(event("request", id=f"w{number}") for number in range(1000)))
    site.visit({"a": 0.2, "b": 0.2}, 20)
    site.send(*(event("reward", id=one["id"]) for one in first if one["arm"] == "b"))
    assert site.of("mean")["b"] > 1.3 * before
