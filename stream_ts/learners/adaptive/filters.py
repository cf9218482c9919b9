"""A bank of filters, each sure of its own speeds of change, weighed by how well they predict.

The world may pass from one to another at any time, so before each epoch each filter takes in a
little of the others' beliefs (interacting multiple models; Blom and Bar-Shalom 1988). `bank` has a
row of beliefs for each filter.
"""

import math

import numpy as np

from stream_ts.compiled import Array, Record, kernel
from stream_ts.learners.adaptive.beliefs import blend, drift_apart, drift_together, observe
from stream_ts.learners.adaptive.layout import FILTERS

# For each win: the variance of the shared trend and of each arm's own drift, in log odds, and the
# chance that such a spell ends. Last, the chance that a new spell is of this kind.
_SHARED, _OWN, _ENDING, _CHANCE = np.array(
    [
        (0.0, 0.0, 0.0, 0.0840),  # Nothing changes.
        (8e-5, 0.0, 0.0, 0.8370),  # A slow trend,
        (3e-3, 1e-4, 3e-3, 0.0280),  # a fast one, which arms never quite share,
        (1e-1, 5e-3, 1e-1, 0.0042),  # and a jump in all arms.
        (1e-5, 3e-5, 0.0, 0.0280),  # Arms drift slowly,
        (3e-4, 1e-4, 3e-4, 0.0140),  # faster,
        (1e-4, 2e-3, 1e-2, 0.0034),  # fast,
        (1e-2, 5e-2, 1e-1, 0.0014),  # or jump.
    ]
).T.copy()
_JUMP = 3  # The row of a jump in all arms.
_LARGEST_SHARED = 4.0
# The longer an experiment has run, the longer any spell is expected to last.
_RESTLESSNESS, _SETTLING_WINS = 0.12, 300.0
# Even if nothing seems to change, evidence is worth (age then / age now) to this power. So an arm
# that fell behind is tried now and then, at a cost that grows about as the logarithm of the age.
_DOUBT, _DOUBT_WINS = 0.25, 100.0
# An arm that has been forgotten is at least this uncertain, and more so if arms change fast.
_LEAST_SPREAD, _SPREAD_WINS = 0.1, 100.0
_NEGLIGIBLE = 1e-9


@kernel
def set_first_weights(weights: Array) -> None:
    for index in range(FILTERS):
        weights[index] = _RESTLESSNESS * _CHANCE[index]
    weights[0] += 1 - _RESTLESSNESS


@kernel
def mixture(bank: Array, weights: Array) -> Array:
    top = weights.argmax()
    mixed, total = bank[top].copy(), weights[top]
    for index in range(FILTERS):
        if index != top and weights[index] > _NEGLIGIBLE * total:
            total += weights[index]
            blend(mixed, bank[index], weights[index] / total)
    return np.asarray(mixed)


@kernel
def expect_jump(bank: Array, weights: Array, chance: float, variance: float) -> None:
    """With this chance, all arms have just taken one step of this variance."""
    jumped = mixture(bank, weights)
    drift_together(jumped, variance)
    for index in range(FILTERS):
        weights[index] *= 1 - chance
    weights[_JUMP] += chance
    blend(bank[_JUMP], jumped, chance / weights[_JUMP])


@kernel
def _spell(index: int, elapsed: float) -> float:
    """How much of this time a filter's kind of change can last."""
    return elapsed if _ENDING[index] * elapsed < 1 else float(1 / _ENDING[index])


@kernel
def _switch(bank: Array, weights: Array, elapsed: float, age: float) -> None:
    leaving, total = np.empty(FILTERS), 0.0
    for index in range(FILTERS):
        hazard = _ENDING[index] + _RESTLESSNESS / (age + _SETTLING_WINS)
        leaving[index] = weights[index] * -math.expm1(-hazard * elapsed)
        total += leaving[index]
    changed = mixture(bank, leaving)
    for index in range(FILTERS):
        entering = total * _CHANCE[index]
        if entering > 0:
            weights[index] = weights[index] - leaving[index] + entering
            blend(bank[index], changed, entering / weights[index])


@kernel
def advance(
    bank: Array,
    progress: Record,
    elapsed: float,
    spread: float,
    outcomes: tuple[Array, Array, Array],
) -> None:
    """Let `elapsed` wins' worth of time pass, and learn from the arms tried, wins and losses.

    `spread` is the variance among the arms.
    """
    weights, fits = progress.weights, np.empty(FILTERS)
    _switch(bank, weights, elapsed, progress.age)
    kept = (1 + elapsed / (progress.age + _DOUBT_WINS)) ** -_DOUBT
    for index in range(FILTERS):
        forgotten = max(2 * spread, _LEAST_SPREAD) + _OWN[index] * _SPREAD_WINS
        drift_apart(bank[index], _OWN[index] * _spell(index, elapsed), kept, forgotten)
        if _SHARED[index] > 0:
            variance = min(_SHARED[index] * _spell(index, elapsed), _LARGEST_SHARED)
            drift_together(bank[index], variance)
        fits[index] = observe(bank[index], *outcomes)
    best, total = fits.max(), 0.0
    for index in range(FILTERS):
        weights[index] = weights[index] * math.exp(fits[index] - best) + 1e-200
        total += weights[index]
    for index in range(FILTERS):
        weights[index] /= total
        progress.drift += weights[index] * _OWN[index] * _spell(index, elapsed)
    progress.age += elapsed
