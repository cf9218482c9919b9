"""Learn what neighbours' signals are worth, and which fields make requests similar.

The blend is one small logistic regression for all arms, with a full covariance. Neighbours are
consulted only while it predicts better than the main regression alone, and than the overall rate.
"""

import math

import numpy as np

from stream_ts.compiled import Array, Record, kernel
from stream_ts.learners.contextual.layout import AXES, SIGNALS
from stream_ts.learners.contextual.neighbours import (
    LOSSES,
    ODDS,
    OTHERS,
    SHARPNESS,
    SOFTNESS,
    WINS,
    blended,
)
from stream_ts.learners.contextual.regression import damping, rate_of, slope_and_bend

_WIDTH, _WANDER = 0.4, 1e-4
# Neighbours come into use at this gain in log likelihood over the last thousand or so lessons.
_GAIN, _RECENT = 3.0, 0.999
_BOOST_RATE, _MOST_STEP, _MOST_BOOST = 0.3, 0.3, 6.0
_FEWEST_NEIGHBOURS = 8


@kernel
def _log_likelihood(odds: float, tries: float, reward: float) -> float:
    rate = rate_of(odds)
    return reward * math.log(rate) + (tries - reward) * math.log(1 - rate)


@kernel
def train_blend(
    kept: Record, memory: Record, signals: Array, outcome: tuple[float, float], usual_odds: float
) -> float:
    """Returns the error: how far the reward was above what the blend expected."""
    tries, reward = outcome
    covariance, moves, variance = kept.covariance, np.zeros(SIGNALS), 0.0
    for row in range(SIGNALS):
        covariance[row, row] += _WANDER if covariance[row, row] else _WIDTH
        for column in range(SIGNALS):
            moves[row] += covariance[row, column] * signals[column]
        variance += moves[row] * signals[row]
    odds = blended(memory, signals)
    gain = _log_likelihood(damping(variance) * odds, tries, reward)
    for at, rival in enumerate((signals[ODDS], usual_odds)):
        kept.gains[at] = _RECENT * kept.gains[at] + gain - _log_likelihood(rival, tries, reward)
    memory.in_use = min(kept.gains[0], kept.gains[1]) > _GAIN
    slope, bend = slope_and_bend(odds, variance, tries, reward)
    for row in range(SIGNALS):
        memory.blend[row] += moves[row] * slope
        for column in range(SIGNALS):
            covariance[row, column] -= moves[row] * moves[column] * bend
    return slope


@kernel
def _pulls(memory: Record, found: Array, arm_id: int, signals: Array) -> Array:
    """How much the blend would rise if each neighbour were nearer."""
    pulls, parts = np.zeros(len(found)), np.empty(len(found))
    worth = np.empty(SIGNALS)
    for at in range(WINS, SIGNALS):
        worth[at] = memory.blend[at] * math.exp(-signals[at]) / SOFTNESS
    for level in range(len(SHARPNESS)):
        won, lost, other = worth[WINS + 3 * level], worth[LOSSES + 3 * level], OTHERS + 3 * level
        total = mass = 0.0
        for at in range(len(found)):
            past, weight = memory.outcomes[found[at].example], found[at].weights[level]
            own = past.reward * won + (past.tries - past.reward) * lost
            parts[at] = weight * (own if past.arm == arm_id else past.reward * worth[other])
            total, mass = total + parts[at], mass + weight
        for at in range(len(found)):
            usual = total * found[at].weights[level] / mass
            pulls[at] += (parts[at] - usual) * SHARPNESS[level] / found[at].reach
    return pulls


@kernel
def train_scales(
    kept: Record, memory: Record, seen: tuple[Array, Array, Array], arm_id: int, error: float
) -> None:
    """A gradient step on each axis's log scale. `seen` is the point, its neighbours and signals."""
    point, found, signals = seen
    if len(found) < _FEWEST_NEIGHBOURS:
        return
    pulls = _pulls(memory, found, arm_id, signals)
    for axis in range(AXES):
        if memory.scales[axis] > 0:
            gradient = 0.0
            for at in range(len(found)):
                gap = abs(float(memory.points[axis, found[at].example]) - float(point[axis])) / 256
                gradient -= pulls[at] * (gap if memory.is_number[axis] else gap > 0)
            step = _BOOST_RATE * error * gradient * memory.scales[axis]
            boost = kept.boosts[axis] + min(max(step, -_MOST_STEP), _MOST_STEP)
            boost = min(max(boost, -_MOST_BOOST), _MOST_BOOST)
            memory.scales[axis] *= math.exp(boost - kept.boosts[axis])
            kept.boosts[axis] = boost
