import numpy as np
import pytest

from tests.bandit.helpers import column, engine_with, event, trial

RATES = np.array([0.02, 0.04, 0.08])


def engine_of(rates, tries):
    """A segment for each row of rates. The experiment has refreshed since its counts came."""
    wins = np.random.default_rng(0).binomial(tries, rates)
    counts = {str(n): row for n, row in enumerate(np.stack([wins, tries - wins], axis=2))}
    engine = engine_with(counts, trial="impression")
    engine.process([event("request", id="first", segment="new")])
    return engine


def test_a_new_segment_starts_from_what_the_experiment_knows():
    engine = engine_of([RATES] * 20, 2000)
    assert column(engine, "mean", "new") == pytest.approx(RATES, rel=0.15)
    assert column(engine, "share", "new")[2] > 0.95


def test_a_new_segment_stays_open_minded_where_segments_differ():
    engine = engine_of([np.roll(RATES, n) for n in range(21)], 2000)
    assert column(engine, "share", "new") == pytest.approx([1 / 3] * 3, abs=0.1)
    assert [column(engine, "p_best", str(n)).argmax() for n in range(3)] == [2, 0, 1]


def test_thin_segments_that_are_alike_find_the_best_arm_together():
    engine = engine_of([RATES] * 50, 40)
    assert np.mean([column(engine, "p_best", str(n))[2] for n in range(50)]) > 0.7


def test_one_odd_segment_among_many_alike_follows_its_own_evidence():
    engine = engine_of([RATES[::-1]] + [RATES] * 200, np.array([[400]] + [[2000]] * 200))
    assert column(engine, "p_best", "0")[0] > 0.9
    assert column(engine, "p_best", "1")[2] > 0.99


def test_segments_pool_when_every_choice_is_made_elsewhere():
    random, engine = np.random.default_rng(0), engine_with(arms=[0, 1, 2])
    events = []
    for id, won in enumerate(random.random(15_000) < np.resize(RATES, 15_000)):
        events += trial(id, id % 3, value=int(won), segment=id % 50)
    engine.process(events)
    assert engine.model("e").report("new")["arms"]["2"]["share"] > 0.9
