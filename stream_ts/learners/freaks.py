"""Keep one freak order from deciding an experiment on amounts.

An arm's largest order is learned from only up to a cap, which rises with the arm's other orders and
with their number. So large orders count once they recur, and in the end any order counts in full.
Reported totals are never capped.

Only sums are stored. They are read as one large order among equal ones (Samuelson's bound), which
is nearly exact when one order makes up most of the squares, and otherwise takes away at most one
standard error.
"""

import math

import numpy as np

from stream_ts.arrays import NONE
from stream_ts.compiled import Array, Record, kernel
from stream_ts.learners.layout import ROOT, cells_of
from stream_ts.learners.weighing import evidence
from stream_ts.trial import AMOUNT

# The cap is this many ordinary orders, and more for the root of the arm's wins: a multiple of how
# far the other arms' orders vary (their standard deviation over their mean), up to the last figure.
_CAP, _CAP_GROWTH, _MOST_GROWTH = 12.0, 1.5, 2.0


@kernel
def _split(experiment: Record, found: Record, cell: Record, now: int) -> tuple[float, float, float]:
    """The largest order's weight and size, and the mean size of the others, or 0 if none."""
    weight = 1.0
    if experiment.half_life and cell.peak_at:
        weight = 2.0 ** (min(cell.peak_at - now, 0) / experiment.half_life)
    if min(found.wins, found.total, weight) <= 0:
        return 0.0, 0.0, 0.0
    mean, others = found.total / found.wins, found.wins - weight
    if others <= 1e-6 * weight:
        return found.wins, mean, 0.0
    deviation = math.sqrt(max(0.0, found.squares / found.wins - mean * mean))
    rest = max(0.0, mean - deviation * math.sqrt(weight / others))
    return weight, (found.total - others * rest) / weight, rest


@kernel
def _ordinary_size(experiment: Record, overall: Array, now: int) -> float:
    """The geometric mean over arms, without each one's largest order. It is 0 until one has two."""
    wins = log_size = 0.0
    for arm, cell in enumerate(cells_of(experiment, ROOT)):
        weight, _, rest = _split(experiment, overall[arm], cell, now)
        if rest > 0:
            wins += overall[arm].wins - weight
            log_size += (overall[arm].wins - weight) * math.log(rest)
    return math.exp(log_size / wins) if wins > 0 else 0.0


@kernel
def _growths(overall: Array) -> Array:
    """Of each arm's cap."""
    freedom, scatter = np.zeros(len(overall)), np.zeros(len(overall))
    for arm, one in enumerate(overall):
        if one.wins > 1 and one.total > 0:
            freedom[arm] = one.wins - 1
            scatter[arm] = one.wins * max(0.0, one.squares / one.total * one.wins / one.total - 1)
    growths, all_freedom, all_scatter = np.empty(len(overall)), freedom.sum(), scatter.sum()
    for arm in range(len(overall)):
        # Until the others have sold, their orders are taken to vary widely.
        variance = (all_scatter - scatter[arm] + 2) / (all_freedom - freedom[arm] + 1)
        growths[arm] = min(_CAP_GROWTH * math.sqrt(variance), _MOST_GROWTH)
    return growths


@kernel
def _cap(wins: float, rest: float, ordinary: float, growth: float) -> float:
    size = max(rest, ordinary)
    return size * (_CAP + growth * math.sqrt(wins)) if size > 0 else math.inf


@kernel
def largest_believed(experiment: Record, arm: int) -> float:
    """An arm's cap as it stands, for a learner that takes orders one at a time."""
    now, cell = experiment.clock, cells_of(experiment, ROOT)[arm]
    overall = evidence(experiment, ROOT, np.empty(0), now)[0]
    rest = _split(experiment, overall[arm], cell, now)[2]
    ordinary = _ordinary_size(experiment, overall, now)
    return _cap(overall[arm].wins, rest, ordinary, _growths(overall)[arm])


@kernel
def capped(experiment: Record, segment: int, own: Array, overall: Array, now: int) -> Array:
    """A segment's evidence, `own`, with each arm's largest order capped."""
    if experiment.reward != AMOUNT or segment == NONE:
        return own
    ordinary, found = _ordinary_size(experiment, overall, now), own.copy()
    growths = _growths(overall)
    for arm, cell in enumerate(cells_of(experiment, segment)):
        one = found[arm]
        weight, largest, rest = _split(experiment, one, cell, now)
        cap = _cap(one.wins, rest, ordinary, growths[arm])
        if cap < largest:
            others = one.wins - weight
            one.total = others * rest + weight * cap
            one.squares = others * rest * rest + weight * cap * cap
    return np.asarray(found)
