"""From evidence to each arm's posterior."""

import numpy as np

from stream_ts.bandit.compiled import Array, Record, kernel
from stream_ts.bandit.layout import AMOUNT

# An arm's amounts are taken to resemble the experiment's, with the weight of this many wins, and
# to be this much more spread out, which leaves room for a large one that is yet to come.
_AMOUNT_PRIOR = 8.0
_AMOUNT_SPREAD = 2.0


@kernel
def units(experiment: Record, overall: Array) -> Array:
    """What one success of each arm stands for. It is 1 unless rewards are amounts.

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
def set_posteriors(
    experiment: Record, arms: Array, own: Array, overall: Array, posteriors: Array
) -> None:
    """Add a segment's own evidence, and some of the others', to the priors in the root's cells."""
    unit = units(experiment, overall)
    for arm in range(len(posteriors)):
        wins, tries = in_units(own[arm], unit[arm]), own[arm].tries
        other_tries = overall[arm].tries - tries
        if other_tries > 0:
            other_wins = in_units(overall[arm], unit[arm]) - wins
            borrowed = experiment.pooling / (experiment.pooling + other_tries)
            wins += borrowed * min(max(other_wins, 0.0), other_tries)
            tries += borrowed * other_tries
        one = posteriors[arm]
        one.alpha = arms[arm].prior[0] + wins
        one.beta = arms[arm].prior[1] + max(tries - wins, 0.0)
        one.unit = unit[arm]
        one.scale = unit[arm] * arms[arm].value * arms[arm].playing
