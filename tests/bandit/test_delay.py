import numpy as np
import pytest

from stream_ts.offline.simulation.world import DELAYS
from tests.bandit.helpers import column, engine_with, event, trial

START, WINDOW, MEAN_DELAY = 1_700_000_000, 10_800, 1800


def engine_after(seconds, shape, rates, joins=(0, 0), tries=40_000, **settings):
    """Two arms get tries evenly from when they join. Only the clicks so far have been sent."""
    random = np.random.default_rng(0)
    ages = np.linspace(0.01, WINDOW - 1, 5000)
    curve = DELAYS[shape](ages / MEAN_DELAY)
    events = []
    for arm, (rate, joined) in enumerate(zip(rates, joins, strict=True)):
        times = np.linspace(joined, seconds, tries // 2)
        delays = np.interp(random.random(len(times)) * curve[-1], curve, ages)
        won = (random.random(len(times)) < rate) & (times + delays <= seconds)
        for id, row in enumerate(zip(times.tolist(), won.tolist(), delays.tolist(), strict=True)):
            events += trial(f"{arm}-{id}", arm, START + row[0], int(row[1]), row[2])
    engine = engine_with(arms=[0, 1], window=WINDOW, **settings)
    assert engine.process(sorted(events, key=lambda one: one["ts"])) == []
    return engine


@pytest.mark.parametrize("shape", DELAYS)
@pytest.mark.parametrize("rate", [0.2, 0.7])
def test_rates_are_right_while_many_clicks_are_still_to_come(shape, rate):
    engine = engine_after(WINDOW, shape, [rate, rate], joins=(0, WINDOW - 1500))
    assert column(engine, "mean") == pytest.approx([rate, rate], rel=0.08)


@pytest.mark.parametrize("shape", ["exponential", "long-tailed", "two-humped"])
def test_a_new_arm_is_compared_fairly_before_long_delays_can_have_been_seen(shape):
    engine = engine_after(3000, shape, [0.3, 0.3], joins=(0, 2500))
    old, new = column(engine, "mean")
    assert new / old == pytest.approx(1, abs=0.1)
    assert column(engine, "wins")[1] < 0.7 * column(engine, "wins")[0]


@pytest.mark.parametrize("half_life", [600, 3600])
def test_delay_is_corrected_under_a_half_life_too(half_life):
    engine = engine_after(2 * WINDOW, "exponential", [0.3, 0.3], (0, 20_000), half_life=half_life)
    assert column(engine, "mean") == pytest.approx([0.3, 0.3], rel=0.15)


def test_once_windows_close_the_posterior_is_the_plain_count():
    engine = engine_after(3000, "long-tailed", [0.3, 0.1], tries=2000, learner="textbook")
    engine.process([event("tick", ts=START + 3000 + WINDOW)])
    assert column(engine, "beta").tolist() == (1 + column(engine, "losses")).tolist()
    assert column(engine, "alpha").tolist() == (1 + column(engine, "wins")).tolist()


@pytest.mark.parametrize(("learner", "most"), [("textbook", 500), ("adaptive", 2500)])
def test_a_new_arm_does_not_take_all_traffic_before_its_first_clicks_can_come(learner, most):
    engine = engine_after(WINDOW, "exponential", [0.04, 0.05], learner=learner)
    engine.process([event("experiment", arms=[0, 1, "new"], window=WINDOW, learner=learner)])
    assert engine.report()["experiments"]["e"]["arms"]["new"]["share"] > 1 / 3
    chosen = [one["arm"] for one in engine.process(event("request", id=id) for id in range(5000))]
    assert 100 < chosen.count("new") < most
