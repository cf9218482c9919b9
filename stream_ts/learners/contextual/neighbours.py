"""Correct the regression by what happened to the most similar past requests.

That finds interactions of any order. A request is a point with a byte for each leading field. Its
neighbours give each arm a few *signals*: its wins and losses among them, and other arms' wins, both
close by and further out. `blending.py` learns what those are worth.
"""

import math

import numpy as np

from stream_ts.arrays import record
from stream_ts.compiled import Array, Record, kernel
from stream_ts.learners.contextual.layout import AXES, EXAMPLES

# The examples are dealt into this many hands, and the nearest of each is a neighbour.
_HANDS = 64
_FAR = 0x7F000000
# How fast a neighbour's weight falls, from the least distance to the mean: wide, then close.
SHARPNESS = (2.0, 8.0)
# A count's signal is log(1 + count / SOFTNESS).
SOFTNESS = 0.05
_RESIDUAL_PRIOR = 0.5
# The signals: three of these, and then the next three for each sharpness.
ODDS, CONSTANT, RESIDUAL, WINS, LOSSES, OTHERS = range(6)

NEIGHBOUR = record(example="<i8", reach="<f8", weights=("<f8", len(SHARPNESS)))


@kernel
def locate(weights: Record, readings: Array) -> Array:
    """0 stands for a missing value. The members of a set add up."""
    point = np.zeros(AXES, np.uint8)
    for reading in readings:
        axis = weights.fields[reading.slot].axis
        if axis:
            if reading.place >= 0:
                point[axis - 1] = int(reading.place * 254) + 1
            else:
                point[axis - 1] += np.uint8(reading.value % 255 + 1)
    return point


@kernel
def remember(memory: Record, point: Array) -> int:
    """Put a point in place of the oldest, and return where."""
    at: int = memory.seen % EXAMPLES
    memory.seen += 1
    for axis in range(AXES):
        if memory.scales[axis] > 0:
            memory.points[axis, at] = point[axis]
    return at


@kernel
def _distances(memory: Record, point: Array, count: int) -> Array:
    """To each example, padded to whole hands. It is all float32, so it vectorises."""
    distances = np.zeros(-(-count // _HANDS) * _HANDS, np.float32)
    for axis in range(AXES):
        scale, row, own = memory.scales[axis], memory.points[axis], np.float32(point[axis])
        if scale > 0 and memory.is_number[axis]:
            scale = np.float32(scale / 256)
            for at in range(len(distances)):
                distances[at] += scale * abs(np.float32(row[at]) - own)
        elif scale > 0:
            for at in range(len(distances)):
                distances[at] += scale * np.float32(np.float32(row[at]) != own)
    for at in range(count, len(distances)):
        distances[at] = 1e30
    return distances


@kernel
def nearest(memory: Record, point: Array) -> Array:
    count = min(memory.seen, EXAMPLES)
    distances = _distances(memory, point, count)
    # Positive floats sort as their bits do, and the lowest bits are given over to the index.
    bits, best = distances.view(np.int32), np.full(_HANDS, _FAR, np.int32)
    for start in range(0, len(bits), _HANDS):
        dealt, first = bits[start : start + _HANDS], np.int32(start)
        for hand in range(len(dealt)):
            marked = np.int32(dealt[hand] & np.int32(-EXAMPLES) | np.int32(first + hand))
            best[hand] = min(best[hand], marked)
    found, least, mean = np.empty(min(count, _HANDS), NEIGHBOUR), math.inf, 0.0
    for hand in range(len(found)):
        found[hand].example = best[hand] % EXAMPLES
        least = min(least, distances[found[hand].example])
        mean += distances[found[hand].example] / len(found)
    for one in found:
        one.reach = max(mean - least, 1e-9)
        wide = math.exp(-SHARPNESS[0] * (distances[one.example] - least) / one.reach)
        one.weights[0], one.weights[1] = wide, wide * wide * wide * wide
    return found


@kernel
def _soft_log(count: float) -> float:
    return math.log(1 + count / SOFTNESS) if count > 0 else 0.0


@kernel
def set_signals(memory: Record, found: Array, arm_id: int, odds: float, signals: Array) -> None:
    signals.fill(0)
    surplus = variance = 0.0
    outcomes = memory.outcomes
    for one in found:
        past, wide, close = outcomes[np.uint64(one.example)], one.weights[0], one.weights[1]
        kind = WINS if past.arm == arm_id else OTHERS
        if past.reward:
            signals[kind] += wide * past.reward
            signals[kind + 3] += close * past.reward
        if kind == WINS:
            signals[LOSSES] += wide * (past.tries - past.reward)
            signals[LOSSES + 3] += close * (past.tries - past.reward)
            surplus += wide * (past.reward - past.tries * past.expected)
            variance += wide * past.tries * past.expected * (1 - past.expected)
    for at in range(WINS, len(signals)):
        signals[at] = _soft_log(signals[at])
    signals[ODDS], signals[CONSTANT] = odds, 1.0
    signals[RESIDUAL] = surplus / (variance + _RESIDUAL_PRIOR)


@kernel
def blended(memory: Record, signals: Array) -> float:
    """The corrected log odds."""
    odds: float = signals[ODDS]
    for at in range(len(signals)):
        odds += memory.blend[at] * signals[at]
    return odds
