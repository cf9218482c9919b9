"""The chance that an arm's draw is the largest, or has a given rank, from a table of posteriors.

Between two nodes a distribution function is a straight line, and each stretch is integrated at its
two Gauss points.
"""

import numpy as np

from stream_ts.compiled import Array, kernel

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
def _add_rivals(above: Array, below: Array, rows: Array) -> None:
    """Take more arms into `above[k, point]`, the chance that k draws lie above each point."""
    for row in rows:
        rival = below[row]
        for rank in range(len(above) - 1, 0, -1):
            same, fewer = above[rank], above[rank - 1]
            for point in range(len(rival)):
                same[point] = fewer[point] + rival[point] * (same[point] - fewer[point])
        none = above[0]
        for point in range(len(rival)):
            none[point] *= rival[point]


@kernel
def _points(table: Array, arms: Array, length: int) -> tuple[Array, Array, Array]:
    """Where to integrate for the first `length` ranks: stretches, places in them, and weights.

    The draw of rank k lies among about sqrt(k) others, so a stretch that holds more is cut up.
    """
    beaten_by = np.zeros(table.shape[1], np.float32)
    for arm in arms:
        for node in range(table.shape[1]):
            beaten_by[node] += np.float32(1) - table[np.uint64(arm), node]
    room = 2 * (table.shape[1] + len(arms) + 1)
    stretches, places, weights = np.empty(room, np.uint64), np.empty(room), np.empty(room)
    count, at = 0, table.shape[1] - 1
    # Scores that far more arms than the slate holds are expected to beat cannot make it in.
    while at > 0 and beaten_by[at] <= 2 * length + 16:
        at -= 1
        pieces = 1 + int((beaten_by[at] - beaten_by[at + 1]) / (1 + beaten_by[at + 1]) ** 0.5)
        for piece in range(pieces):
            for place in (_LOW, _HIGH):
                stretches[count], places[count] = at, (piece + place) / pieces
                weights[count] = 0.5 / pieces
                count += 1
    return stretches[:count], places[:count], weights[:count]


@kernel
def chances_of_ranks(table: Array, arms: Array, ranking: Array) -> Array:
    """For each arm of `ranking`, the chance that its draw has that rank among those of `arms`."""
    length = len(ranking)
    stretches, places, weights = _points(table, arms, length)
    # Padded, so that the loops over points end on a whole vector.
    below = np.zeros((len(arms), -(-len(places) // 8) * 8), np.float32)
    ranks = np.full(len(table), length)
    for rank in range(length):
        ranks[ranking[rank]] = rank
    ranked, unranked, count = np.empty(length, np.int64), np.empty(len(arms), np.int64), 0
    for row in range(len(arms)):
        arm = np.uint64(arms[row])
        for pair in range(np.uint64(len(places) // 2)):  # Each piece has two points.
            low, high = np.uint64(2) * pair, np.uint64(2) * pair + np.uint64(1)
            start = table[arm, stretches[low]]
            mass = table[arm, stretches[low] + np.uint64(1)] - start
            below[row, low] = start + places[low] * mass
            below[row, high] = start + places[high] * mass
        if ranks[arm] < length:
            ranked[ranks[arm]] = row
        else:
            unranked[count] = row
            count += 1
    above = np.zeros((length, below.shape[1]), np.float32)
    above[0] = 1
    _add_rivals(above, below, unranked[:count])

    chances = np.zeros(length)
    for rank in range(length):
        others = above[: rank + 1].copy()
        _add_rivals(others, below, ranked[:rank])
        _add_rivals(others, below, ranked[rank + 1 :])
        cdf = table[ranking[rank]]
        for point in range(len(places)):
            mass = cdf[stretches[point] + np.uint64(1)] - cdf[stretches[point]]
            chances[rank] += weights[point] * mass * others[rank, point]
    return chances
