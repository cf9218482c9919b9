"""How much a segment's posteriors borrow from the other segments."""

import math

import numpy as np

from stream_ts.compiled import Array, Record, kernel
from stream_ts.trial import AMOUNT

# An arm's amounts are taken to resemble the experiment's, with the weight of this many wins, and
# to be this much more spread out, which leaves room for a large one that is yet to come.
_AMOUNT_PRIOR = 8.0
_AMOUNT_SPREAD = 2.0
# The chance that a segment is unlike the others, however alike those are, and how many wins their
# evidence is then worth to it.
_ODD_CHANCE = 0.02
_ODD_WINS = 2.0


@kernel
def units(experiment: Record, overall: Array) -> Array:
    """What one success of each arm stands for when segments are compared. It is 1 but for amounts.

    Amounts are treated as all-or-nothing rewards of size sum(x^2) / sum(x), which have the same
    mean and variance. That size changes with the currency, and alpha and beta do not.
    """
    unit = np.ones(len(overall))
    wins = total = squares = 0.0
    for one in overall:
        wins, total, squares = wins + one.wins, total + one.total, squares + one.squares
    if experiment.reward == AMOUNT and min(wins, total, squares) > 0:
        for arm in range(len(overall)):
            one = overall[arm]
            unit[arm] = (one.squares + _AMOUNT_PRIOR * _AMOUNT_SPREAD * squares / wins) / (
                one.total + _AMOUNT_PRIOR * total / wins
            )
            if one.tries > 0:
                unit[arm] = max(unit[arm], one.total / one.tries)
    return unit


@kernel
def in_units(found: Record, unit: float) -> float:
    """An arm's successes."""
    return float(min(found.total / unit, found.tries))


@kernel
def _borrowed(own: Record, overall: Record, unit: float, pooling: float) -> tuple[float, float]:
    """The successes and failures that a segment's arm takes from the other segments."""
    tries = overall.tries - own.tries
    if tries <= 0:
        return 0.0, 0.0
    wins = min(max(in_units(overall, unit) - in_units(own, unit), 0.0), tries)
    share = pooling / (pooling + tries)
    return share * wins, share * (tries - wins)


@kernel
def log_beta(alpha: float, beta: float) -> float:
    return math.lgamma(alpha) + math.lgamma(beta) - math.lgamma(alpha + beta)


@kernel
def _log_likelihood(arms: Array, own: Array, overall: Array, unit: Array, pooling: float) -> float:
    """Of a segment's own evidence, if it borrows this much."""
    total = 0.0
    for arm in range(len(own)):
        if 0 < own[arm].tries < overall[arm].tries:
            alpha, beta = _borrowed(own[arm], overall[arm], unit[arm], pooling)
            alpha, beta = alpha + arms[arm].prior[0], beta + arms[arm].prior[1]
            wins = in_units(own[arm], unit[arm])
            total += log_beta(alpha + wins, beta + own[arm].tries - wins) - log_beta(alpha, beta)
    return total


@kernel
def _own_pooling(usual: float, arms: Array, own: Array, overall: Array, unit: Array) -> float:
    """How many tries one segment may borrow: fewer, the likelier that it is an odd one out."""
    wins, tries = 1.0, 2.0
    for arm in range(len(overall)):
        wins, tries = wins + in_units(overall[arm], unit[arm]), tries + overall[arm].tries
    odd = _ODD_WINS * tries / max(min(wins, tries - wins), 1.0)
    if usual <= odd:
        return usual
    support = _log_likelihood(arms, own, overall, unit, usual)
    support -= _log_likelihood(arms, own, overall, unit, odd)
    chance = _ODD_CHANCE / (_ODD_CHANCE + (1 - _ODD_CHANCE) * math.exp(min(support, 700.0)))
    return 1 / (chance / odd + (1 - chance) / usual)


@kernel
def borrowed_shares(experiment: Record, arms: Array, own: Array, overall: Array) -> Array:
    """How much of the other segments' evidence on each arm a segment takes as its own."""
    pooling = _own_pooling(experiment.pooling, arms, own, overall, units(experiment, overall))
    shares = np.empty(len(own))
    for arm in range(len(own)):
        shares[arm] = pooling / (pooling + max(0.0, overall[arm].tries - own[arm].tries))
    return shares
