"""The chance that an arm's draw has a given rank, integrated as in `chances.py`.

The chances of every arm in every position take a few times as long as those of one slate. So a
table that serves many slates keeps them in spare rows below its arms', for each length of slate.
"""

import numpy as np

from stream_ts.choice.chances import HIGH, LOW
from stream_ts.compiled import Array, Record, kernel

_KEPT_LENGTH, _KEPT_ARMS = 10, 1000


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
            for place in (LOW, HIGH):
                stretches[count], places[count] = at, (piece + place) / pieces
                weights[count] = 0.5 / pieces
                count += 1
    return stretches[:count], places[:count], weights[:count]


@kernel
def _integrand(table: Array, arms: Array, length: int) -> tuple[Array, Array, Array]:
    """Each point's stretch and weight, and the chance that each of `arms` draws below it."""
    stretches, places, weights = _points(table, arms, length)
    # Padded, so that the loops over points end on a whole vector.
    below = np.zeros((len(arms), -(-len(places) // 8) * 8), np.float32)
    for row in range(len(arms)):
        arm = np.uint64(arms[row])
        for pair in range(np.uint64(len(places) // 2)):  # Each piece has two points.
            low, high = np.uint64(2) * pair, np.uint64(2) * pair + np.uint64(1)
            start = table[arm, stretches[low]]
            mass = table[arm, stretches[low] + np.uint64(1)] - start
            below[row, low] = start + places[low] * mass
            below[row, high] = start + places[high] * mass
    return stretches, weights, below


@kernel
def _integral(cdf: Array, stretches: Array, weights: Array, values: Array) -> float:
    """The mean of `values` at an arm's draw."""
    total = 0.0
    for point in range(len(weights)):
        mass = cdf[stretches[point] + np.uint64(1)] - cdf[stretches[point]]
        total += weights[point] * mass * values[point]
    return total


@kernel
def chances_of_ranks(table: Array, arms: Array, ranking: Array) -> Array:
    """For each arm of `ranking`, the chance that its draw has that rank among those of `arms`."""
    length = len(ranking)
    stretches, weights, below = _integrand(table, arms, length)
    ranks = np.full(len(table), length)
    for rank in range(length):
        ranks[ranking[rank]] = rank
    ranked, unranked, count = np.empty(length, np.int64), np.empty(len(arms), np.int64), 0
    for row in range(len(arms)):
        if ranks[arms[row]] < length:
            ranked[ranks[arms[row]]] = row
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
        chances[rank] = _integral(table[ranking[rank]], stretches, weights, others[rank])
    return chances


@kernel
def _fill(table: Array, arms: Array, chances: Array) -> None:
    """Set `chances[rank, arm]`. An arm's rivals are those before it and those after it."""
    length, rows = len(chances), np.arange(len(arms))
    stretches, weights, below = _integrand(table, arms, length)
    points = below.shape[1]
    after = np.zeros((len(arms), length, points), np.float32)
    after[-1, 0] = 1
    for row in range(len(arms) - 1, 0, -1):
        source, copy = after[row].reshape(-1), after[row - 1].reshape(-1)
        for at in range(len(copy)):
            copy[at] = source[at]
        _add_rivals(after[row - 1], below, rows[row : row + 1])
    before, both = after[-1].copy(), np.empty(points, np.float32)
    for row in range(len(arms)):
        for rank in range(length):
            both[:] = 0
            for earlier in range(rank + 1):
                some, others = before[earlier], after[row, rank - earlier]
                for point in range(points):
                    both[point] += some[point] * others[point]
            chances[rank, arms[row]] = _integral(table[arms[row]], stretches, weights, both)
        _add_rivals(before, below, rows[row : row + 1])


@kernel
def _place(length: int, arms: int) -> int:
    """Where the chances for this length begin. Before them, a cell says if they are filled in."""
    return (length * (length - 1) // 2 - 1) * arms + length


@kernel
def spare_rows(policy: Record, arms: int, nodes: int) -> int:
    """None for the textbook learner, whose logged propensities replay to their last digit."""
    if not policy.rough or arms > _KEPT_ARMS:
        return 0
    return _place(min(arms, _KEPT_LENGTH) + 1, arms) // nodes + 1


@kernel
def slate_chances(table: Array, arm_count: int, arms: Array, ranking: Array) -> Array:
    """`chances_of_ranks`. If the table has spare rows, `arms` must be the same in every call."""
    length = len(ranking)
    if len(table) == arm_count or not 2 <= length <= _KEPT_LENGTH:
        return chances_of_ranks(table, arms, ranking)
    spare, start = table[arm_count:].reshape(-1), _place(length, arm_count)
    kept = spare[start : start + length * arm_count].reshape(length, arm_count)
    if not spare[start - 1]:
        _fill(table, arms, kept)
        spare[start - 1] = 1
    chances = np.empty(length)
    for rank in range(length):
        chances[rank] = kept[rank, ranking[rank]]
    return chances
