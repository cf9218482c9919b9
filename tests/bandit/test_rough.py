"""The cheap table, beside the exact one."""

import numpy as np
import pytest

from stream_ts.choice.chances import chances_of_best
from stream_ts.choice.layout import POSTERIOR
from stream_ts.choice.rough import rough_table
from stream_ts.choice.table import REPORT_STEP, tabulate


def posteriors_of(alpha, beta, scale=1.0):
    posteriors = np.ones(len(alpha), POSTERIOR)
    posteriors["alpha"], posteriors["beta"], posteriors["scale"] = alpha, beta, scale
    return posteriors


@pytest.mark.parametrize("count", [2, 10, 60])
@pytest.mark.parametrize(("odds", "least_bid"), [(0.001, 0.5), (0.02, 0.5), (1, 1), (50, 1)])
def test_rivals_of_any_widths_have_the_exact_tables_chances(count, odds, least_bid):
    random, arms = np.random.default_rng(count), np.arange(count)
    for whole in (False, True) * 5:
        alpha = max(odds, 1) * 10 ** random.uniform(1, 3, count)
        bids = random.uniform(least_bid, 1, count)
        beta = alpha / odds * bids * np.exp(random.standard_normal(count) / alpha**0.5)
        posteriors = posteriors_of(alpha, beta, bids)
        table = rough_table(posteriors, 0.5, 1.0, whole)
        assert (np.diff(table) >= 0).all()
        assert (table[:, -1] == 1).all()
        assert (table[:, 0] == 0).sum() >= (count if whole else 1)
        exact = chances_of_best(tabulate(posteriors, 0.5, 1.0, REPORT_STEP, False)[1], arms)
        assert chances_of_best(table, arms) == pytest.approx(exact, abs=0.01)


@pytest.mark.parametrize(
    "posteriors",
    [
        posteriors_of([1, 50], [50, 50]),
        posteriors_of([1e18, 50], [1e18, 50]),
        posteriors_of([90, 50], [10, 50], [1, 2]),
        posteriors_of(np.linspace(1e9, 9e9, 100), 1e10),
    ],
    ids=["skewed", "too narrow", "a high rate scaled down", "too many nodes"],
)
def test_it_leaves_hard_cases_to_the_exact_table(posteriors):
    assert len(rough_table(posteriors, 1.0, 0.0, True)) == 0
