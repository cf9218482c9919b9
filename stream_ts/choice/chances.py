"""The chance that an arm's draw is the largest, from a table of posteriors.

Between two nodes a distribution function is a straight line, and each stretch is integrated at its
two Gauss points.
"""

import numpy as np

from stream_ts.compiled import Array, kernel

LOW, HIGH = 0.5 - 0.5 / 3**0.5, 0.5 + 0.5 / 3**0.5
_NEGLIGIBLE = 1e-9


@kernel
def playing(posteriors: Array) -> Array:
    """The arms that can be chosen."""
    arms = np.empty(len(posteriors), np.int64)
    count = 0
    for arm in range(len(posteriors)):
        arms[count] = arm
        count += posteriors[arm].scale > 0
    return arms[:count]


@kernel
def chances_of_best(table: Array, arms: Array) -> Array:
    """For each of `arms`, the chance that its draw is the largest of theirs."""
    chances = np.zeros(len(arms))
    total = 0.0
    for node in range(table.shape[1] - 1, 0, -1):
        all_below_low = all_below_high = 1.0
        for arm in arms:
            below = float(table[arm, node - 1])
            mass = table[arm, node] - below
            all_below_low *= below + LOW * mass
            all_below_high *= below + HIGH * mass
        if all_below_high < _NEGLIGIBLE and total > 0:
            break
        for index in range(len(arms)):
            below = float(table[arms[index], node - 1])
            mass = table[arms[index], node] - below
            if mass > 0:
                low, high = below + LOW * mass, below + HIGH * mass
                chance = mass * (all_below_low * high + all_below_high * low) / (low * high)
                chances[index] += chance
                total += chance
    for index in range(len(arms)):
        chances[index] = chances[index] / total if total > 0 else 1 / len(arms)
    return chances
