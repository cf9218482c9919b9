"""The verdict holds however often it is read, with or without a trend."""

import numpy as np
import pytest

from tests.bandit.site import Site

DAY = 86_400


def verdicts(seed, rates, steps, **settings):
    """After each hour's sums, while all rates and the split of traffic swing."""
    site, random = Site(["a", "b"], **settings), np.random.default_rng(seed)
    for step in range(steps):
        level, split = 1 + 0.6 * np.sin(step / 4), 0.5 + 0.4 * np.sin(step / 4)
        tries = [round(2000 * split), round(2000 * (1 - split))]
        wins = random.binomial(tries, level * np.array(rates)).tolist()
        site.add(a=(wins[0], tries[0]), b=(wins[1], tries[1]))
        site.now += 3600
        yield site.report()["verdict"]


@pytest.mark.parametrize("learner", ["adaptive", "textbook"])
def test_equal_arms_under_a_trend_seldom_get_a_winner(learner):
    runs = ["winner" in verdicts(seed, [0.05, 0.05], 100, learner=learner) for seed in range(20)]
    assert sum(runs) <= 1


def test_equal_arms_come_to_no_difference():
    said = list(verdicts(0, [0.2, 0.2], 100))
    assert (said[0], said[-1]) == ("collecting", "no_difference")


def test_a_better_arm_is_named_though_it_had_the_slump():
    assert list(verdicts(0, [0.05, 0.06], 50))[-1] == "winner"


def test_the_learners_own_traffic_proves_a_clear_winner():
    sites = [Site(["a", "b"], seed) for seed in range(8)]
    assert sites[0].report()["verdict"] == "collecting"
    for site in sites:
        site.visit({"a": 0.1, "b": 0.05}, 300)
    assert [site.report()["verdict"] for site in sites] == ["winner"] * 8


@pytest.mark.parametrize("reward", ["binary", "amount"])
def test_it_proves_a_clear_winner_among_five_and_then_stops_trying_the_others(reward):
    site, rates = Site(list("abcde"), reward=reward), dict.fromkeys("bcde", 0.05) | {"a": 0.12}
    site.visit(rates, 400, value=30 if reward == "amount" else 1)
    assert site.report()["verdict"] == "winner"
    assert site.of("share")["a"] > 0.9


def test_nothing_is_spent_on_proving_a_loser_while_another_rival_is_close():
    shares = {}
    for name, wins in ("close", 9900), ("far", 5000):
        site = Site(["a", "b", "c"])
        site.add(a=(10_000, 100_000), b=(wins, 100_000), c=(16, 320))
        site.visit({}, 1, batch=1)
        shares[name] = site.of("share")["c"]
    assert shares["close"] < 0.02 and shares["far"] > 0.08


@pytest.mark.parametrize(("bid", "verdict"), [(1, "winner"), (2, "no_difference"), (4, "winner")])
def test_bids_count(bid, verdict):
    site = Site({"a": {}, "b": {"value": bid}})
    site.add(a=(100_000, 1_000_000), b=(50_000, 1_000_000))
    assert site.report()["verdict"] == verdict


def test_a_winner_that_is_overtaken_is_one_no_longer():
    site = Site(["a", "b"])
    site.add(a=(2000, 10_000), b=(1000, 10_000))
    assert site.report()["verdict"] == "winner"
    site.now += DAY
    site.add(a=(200, 2000), b=(400, 2000))
    assert site.report()["verdict"] == "collecting"


def test_a_lead_shown_in_an_even_split_still_counts_once_its_period_is_merged():
    site = Site(list("abcde"))
    site.add(a=(100, 1000), **dict.fromkeys("bcde", (50, 1000)))
    site.now += 60
    site.add(a=(5000, 50_000))
    site.now += 3 * DAY
    site.add(a=(100, 1000))
    assert site.report()["verdict"] == "winner"
