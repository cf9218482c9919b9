import numpy as np
import pytest

from stream_ts.model.report import lift_report
from tests.bandit.helpers import engine_with, event

LOOKS = np.diff(np.geomspace(20, 1e7, 300).astype(int), prepend=0)


@pytest.mark.parametrize(("rate", "held_rate"), [(0.04, 0.04), (0.5, 0.3), (0.002, 0.02)])
@pytest.mark.parametrize("share", [0.02, 0.5])
def test_the_interval_keeps_its_coverage_when_watched_continuously(rate, held_rate, share):
    random, runs, wrong = np.random.default_rng(0), 200, 0
    for _ in range(runs):
        held = random.binomial(LOOKS, share)
        tries = np.column_stack([LOOKS - held, held])
        wins = random.binomial(tries, [rate, held_rate])
        looks = map(lift_report, np.stack([tries, wins, wins], axis=2).cumsum(axis=0).tolist())
        intervals = [(look["low"], look["high"]) for look in looks if look["low"] is not None]
        wrong += any(not low <= rate - held_rate <= high for low, high in intervals)
        assert intervals[-1][1] - intervals[-1][0] < 0.2 * held_rate
    assert wrong / runs <= 0.05


def test_lift_is_measured_against_the_holdout_in_a_closed_loop():
    random, rates = np.random.default_rng(0), {"old": 0.1, "new": 0.3}
    engine = engine_with(arms=list(rates), holdout={"arm": "old", "share": 0.2})
    for step in range(100):
        decisions = engine.process(event("request", id=f"{step}-{n}") for n in range(100))
        engine.process(
            event("click", id=one["id"]) for one in decisions if random.random() < rates[one["arm"]]
        )
    lift = engine.report()["experiments"]["e"]["lift"]
    assert 0.1 < lift["low"] < 0.2 < lift["high"] < 0.3
    assert lift["holdout"]["tries"] == pytest.approx(2000, rel=0.1)
