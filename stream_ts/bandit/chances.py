"""The chance that an arm's draw is the largest, or has a given rank, from a table of posteriors.

Between two nodes a distribution function is a straight line, and each stretch is integrated at its
two Gauss points.
"""

import numpy as np

from stream_ts.bandit.compiled import Array, kernel

_LOW, _HIGH = 0.5 - 0.5 / 3**0.5, 0.5 + 0.5 / 3**0.5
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
            all_below_low *= below + _LOW * mass
            all_below_high *= below + _HIGH * mass
        if all_below_high < _NEGLIGIBLE and total > 0:
            break
        for index in range(len(arms)):
            below = float(table[arms[index], node - 1])
            mass = table[arms[index], node] - below
            if mass > 0:
                low, high = below + _LOW * mass, below + _HIGH * mass
                chance = mass * (all_below_low * high + all_below_high * low) / (low * high)
                chances[index] += chance
                total += chance
    for index in range(len(arms)):
        chances[index] = chances[index] / total if total > 0 else 1 / len(arms)
    return chances


@kernel
def _add_rival(above: Array, cdf: Array, below: Array) -> None:
    """Take one more arm into `above[k, point]`, the chance that k draws lie above each point."""
    stretches = len(cdf) - 1
    for at in range(stretches):
        mass = cdf[at + 1] - cdf[at]
        below[at] = cdf[at] + _LOW * mass
        below[stretches + at] = cdf[at] + _HIGH * mass
    for rank in range(len(above) - 1, 0, -1):
        same, fewer = above[rank], above[rank - 1]
        for point in range(len(below)):
            same[point] = fewer[point] + below[point] * (same[point] - fewer[point])
    none = above[0]
    for point in range(len(below)):
        none[point] *= below[point]


@kernel
def _for_ranks(table: Array, arms: Array, length: int) -> Array:
    """The part of a table that the first `length` ranks need, with a row for each of `arms`.

    The draw of rank k lies among about sqrt(k) others, so a stretch that holds more is cut up.
    """
    last = table.shape[1] - 1
    pieces = np.empty(last, np.int64)
    first, nodes, above = last, 1, 0.0
    # Scores that far more arms than the slate holds are expected to beat cannot make it in.
    while first > 0 and above <= 2 * length + 16:
        first -= 1
        inside = 0.0
        for arm in arms:
            inside += table[arm, first + 1] - table[arm, first]
        pieces[first] = 1 + int(inside / (1 + above) ** 0.5)
        nodes, above = nodes + pieces[first], above + inside
    cut = np.empty((len(arms), nodes), np.float32)
    for row in range(len(arms)):
        cdf, node = table[arms[row]], 0
        for at in range(first, last):
            cut[row, node] = cdf[at]
            for piece in range(1, pieces[at]):
                cut[row, node + piece] = cdf[at] + (cdf[at + 1] - cdf[at]) * piece / pieces[at]
            node += pieces[at]
        cut[row, node] = cdf[last]
    return cut


@kernel
def chances_of_ranks(table: Array, arms: Array, ranking: Array) -> Array:
    """For each arm of `ranking`, the chance that its draw has that rank among those of `arms`."""
    length = len(ranking)
    cut = _for_ranks(table, arms, length)
    stretches = cut.shape[1] - 1
    below = np.empty(2 * stretches)
    above = np.zeros((length, 2 * stretches))
    above[0] = 1
    ranked = np.zeros(len(table), np.bool_)
    for arm in ranking:
        ranked[arm] = True
    rows = np.empty(len(table), np.int64)
    for row in range(len(arms)):
        rows[arms[row]] = row
        if not ranked[arms[row]]:
            _add_rival(above, cut[row], below)

    chances = np.zeros(length)
    for rank in range(length):
        others = above[: rank + 1].copy()
        for arm in ranking:
            if arm != ranking[rank]:
                _add_rival(others, cut[rows[arm]], below)
        cdf = cut[rows[ranking[rank]]]
        for at in range(stretches):
            mass = cdf[at + 1] - cdf[at]
            chances[rank] += mass * (others[rank, at] + others[rank, stretches + at]) / 2
    return chances
