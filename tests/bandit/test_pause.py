"""When rewards stop, the default learner tells an outage from a quiet night and from a dead arm."""

import pytest

from tests.bandit.site import Site, times

RATES = {"a": 0.10, "b": 0.06, "c": 0.05}


def pauses(site, rates, steps, **how):
    """Whether it is paused after any of these steps."""
    states = []
    for _ in range(steps):
        site.visit(rates, 1, **how)
        states.append(site.report()["learning"])
    return "paused" in states


@pytest.mark.parametrize("lag", [0, 3])
def test_an_outage_pauses_learning_teaches_nothing_and_ends_alone(lag):
    site = Site(list(RATES), holdout={"arm": "c", "share": 0.1})
    site.visit(RATES, 100, lag=lag)
    means, lift = site.of("mean"), site.report()["lift"]["bandit"]["mean"]
    shown = site.visit({}, 200, lag=lag)
    assert site.report()["learning"] == "paused"
    assert [warning["code"] for warning in site.report()["warnings"]] == ["rewards_stopped"]
    assert site.of("mean") == pytest.approx(means, rel=0.1)
    assert shown["a"] > 0.7

    assert site.visit(RATES, 20, lag=lag)["a"] > 0.7
    report = site.report()
    assert (report["learning"], report["warnings"]) == ("on", [])
    assert site.of("mean") == pytest.approx(means, rel=0.15)
    assert report["lift"]["bandit"]["mean"] == pytest.approx(lift, rel=0.1)
    site.visit({}, lag + 1)
    assert site.of("wins") == site.clicks
    assert sum(site.of("selections").values()) == site.sent


@pytest.mark.parametrize(("factor", "batch"), [(1, 1), (0.25, 20)])
def test_a_quiet_night_is_no_outage(factor, batch):
    site = Site(list(RATES), step=300)
    site.visit(RATES, 60)
    assert not pauses(site, times(factor, RATES), 150, batch=batch)


@pytest.mark.parametrize("seed", range(3))
def test_a_dead_leader_loses_its_traffic_and_pauses_nothing(seed):
    site, dead = Site(list(RATES), seed), RATES | {"a": 0}
    site.visit(RATES, 100)
    assert not pauses(site, dead, 20)
    assert site.visit(dead, 20)["a"] < 0.05


def test_large_batches_that_are_paid_at_once_are_no_outage():
    assert not pauses(Site(list(RATES)), times(5, RATES), 10, batch=2000)


def test_a_lasting_collapse_of_all_rates_is_learned_in_the_end():
    site = Site(list(RATES))
    site.visit(times(5, RATES), 20)
    site.visit(times(0.03, RATES), 100, batch=200)
    assert site.report()["learning"] == "on"
    assert max(site.of("mean").values()) < 0.02


def test_the_textbook_learner_never_pauses():
    site = Site(list(RATES), learner="textbook")
    site.visit(RATES, 20)
    assert not pauses(site, {}, 20)
