import numpy as np
import pytest
from scipy import special, stats

from tests.bandit.helpers import column, engine_with, event

_MIDDLES = (np.arange(4000) + 0.5) / 4000


def engine_of(shapes, values=None):
    values = values or [1] * len(shapes)
    pairs = enumerate(zip(shapes, values, strict=True))
    return engine_with(
        arms={str(n): {"prior": list(map(float, shape)), "value": v} for n, (shape, v) in pairs}
    )


def logit_draws(shapes, count):
    """Drawn as logarithms of gammas, because Beta(0.01, 0.01) itself rounds to 0 or 1."""
    random, shapes = np.random.default_rng(1), np.array(shapes, float)
    size = (count, *shapes.shape)
    logs = np.log(random.standard_gamma(shapes + 1, size)) + np.log(random.random(size)) / shapes
    return logs[..., 0] - logs[..., 1]


@pytest.mark.parametrize(
    ("first", "second", "values"),
    [
        ((1, 1), (2, 1), (1, 1)),
        ((4, 8), (2, 9), (1, 1)),
        ((0.5, 0.5), (3, 40), (1, 1)),
        ((1, 1), (3e10, 7e10), (1, 1)),
        ((1, 1e6), (3, 1e6), (1, 1)),
        ((4e9, 9.6e10), (4e9 + 5e4, 9.6e10), (1, 1)),
        ((1e11, 2), (1e11, 3), (1, 1)),
        ((40, 960), (20, 980), (1, 2.2)),
        ((1, 1), (1, 1), (1, 3)),
        ((1, 1), (5e3, 1e9), (0.001, 100)),
    ],
)
def test_two_arms_match_scipy(first, second, values):
    engine = engine_of([first, second], values)
    scores = stats.beta.ppf(_MIDDLES, *first) * values[0] / values[1]
    first_best = stats.beta.cdf(scores, *second).mean()
    assert column(engine, "p_best") == pytest.approx([first_best, 1 - first_best], abs=3e-4)
    assert column(engine, "share") == pytest.approx([first_best, 1 - first_best], abs=3e-3)


@pytest.mark.parametrize(
    "shapes",
    [
        [(0.01, 0.01), (0.01, 0.01), (1, 1)],
        [(0.01, 0.01), (0.01, 1), (1, 0.01), (5, 5)],
        [(0.01, 5), (0.01, 500), (0.02, 1e11)],
        [(1, 1), (1, 1), (9e10, 1e10), (90, 10)],
    ],
)
def test_extreme_priors_match_monte_carlo(shapes):
    best = logit_draws(shapes, 400_000).argmax(axis=1)
    expected = np.bincount(best, minlength=len(shapes)) / len(best)
    assert column(engine_of(shapes), "p_best") == pytest.approx(expected, abs=3e-3)


def test_a_thousand_overlapping_arms_match_scipy():
    wins = np.random.default_rng(0).binomial(500, 0.04, 1000) + 1
    shapes = np.column_stack([wins, 502 - wins])
    below = special.betainc(*shapes.T[:, :, None], np.linspace(0.03, 0.2, 700))
    middle = (below[:, 1:] + below[:, :-1]) / 2
    expected = (np.diff(below) * middle.prod(axis=0) / middle).sum(axis=1)
    engine = engine_of(shapes)
    assert column(engine, "p_best") == pytest.approx(expected, abs=3e-4)
    assert column(engine, "share") == pytest.approx(expected, abs=6e-3)


@pytest.mark.parametrize("arms", [1000, 3000])
def test_among_many_arms_that_do_not_overlap_the_better_wins(arms):
    rates = np.linspace(0.01, 0.9, arms)
    engine = engine_of(np.column_stack([rates, 1 - rates]) * 1e11)
    assert column(engine, "p_best")[-1] == pytest.approx(1)
    pairs = [(arm, arm + arms // 200) for arm in range(0, arms - arms // 200, 37)]
    decisions = engine.process(
        event("request", id=low, eligible=[low, high]) for low, high in pairs
    )
    assert [(int(one["arm"]), one["propensity"]) for one in decisions] == [
        (high, 1) for _, high in pairs
    ]


@pytest.mark.parametrize(
    ("shapes", "values"),
    [
        ([(4, 8), (2, 9), (1, 1)], [1, 1, 1]),
        ([(400, 9600), (410, 9590), (3, 97)], [1, 1, 1]),
        ([(40, 960), (20, 980), (1, 300)], [1, 2.2, 5]),
        ([(3e10, 7e10), (1, 1), (0.05, 0.05)], [1, 1, 1]),
        ([(4e9, 9.6e10), (4e9 + 5e4, 9.6e10)], [1, 1]),
    ],
)
def test_expected_loss_matches_monte_carlo(shapes, values):
    scores = special.expit(logit_draws(shapes, 200_000)) * values
    expected = (scores.max(axis=1, keepdims=True) - scores).mean(axis=0)
    assert column(engine_of(shapes, values), "expected_loss") == pytest.approx(expected, rel=0.02)


def test_credible_intervals_hold_95_percent_of_rates_drawn_from_the_prior():
    random = np.random.default_rng(0)
    rates = random.beta(2, 30, 2000)
    wins = random.binomial(80, rates)
    engine = engine_with({None: np.column_stack([wins, 80 - wins])}, prior=[2, 30])
    low, high = column(engine, "low"), column(engine, "high")
    assert (rates < low).mean() == pytest.approx(0.025, abs=0.012)
    assert (rates > high).mean() == pytest.approx(0.025, abs=0.012)
    assert high == pytest.approx(stats.beta.isf(0.025, 2 + wins, 110 - wins))
