"""Allow for an arm whose rewards come sooner or later than the others'.

All arms share the experiment's delay curve until one's wins plainly do not fit it. That arm then
gets a curve of its own. Otherwise a slow arm would seem to get worse whenever it was shown more.
"""

import math

import numpy as np

from stream_ts.compiled import Array, Record, kernel
from stream_ts.learners.adaptive.layout import ARM_STATE, STATE
from stream_ts.learners.delay import delay_bin
from stream_ts.learners.layout import DELAY_BINS, arm_states_of, state_of

# In standard deviations of the mean delay's logarithm: an arm may differ, and it plainly does.
SUSPECT, _PLAIN = 2.5, 5.0
# A bin's wins are drawn toward the trend of the bin before it, with the weight of this many.
_SMOOTHING_WINS = 1.0
_AGES = np.array([0.5] + [2 ** (at / 2 - 0.25) for at in range(1, DELAY_BINS)])  # In ticks.


@kernel
def note_delay(experiment: Record, arm: Record, tries: float, delay: int, won: bool) -> None:
    """Of a try that waits for its reward, or of its win."""
    if arm.tick != experiment.tick:  # The window has changed.
        arm.tick, arm.awaiting, arm.timed = experiment.tick, 0.0, 0
        arm.delays[:] = 0
    arm.awaiting += tries
    if won and arm.awaiting > 0:
        arm.delays[int(delay_bin(delay / experiment.tick))] += 1
        arm.timed += 1


@kernel
def _too_young(experiment: Record, now: int) -> Array:
    """For each queued epoch, the share of its tries that have not reached each bin."""
    state = state_of(experiment, STATE)
    shares = np.empty((state.queued, DELAY_BINS))
    for index in range(state.queued):
        epoch = state.epochs[index]
        inverse, waiting = 1 / (epoch.end - epoch.start + 1), 1 - epoch.settled / epoch.tries
        for at in range(DELAY_BINS):
            young = (epoch.end - now + _AGES[at] * experiment.tick) * inverse
            shares[index, at] = min(max(young, 0.0), 1.0) * waiting
    return shares


@kernel
def _misfit(arm: Record, curve: Array, young: Array, expected: Array) -> float:
    """How far its wins' mean bin is from the curve's. Fills in the wins that bins should have."""
    expected[:] = arm.awaiting
    for index in range(len(young)):
        for at in range(DELAY_BINS):
            expected[at] -= arm.tries[index] * young[index, at]
    total = mean = square = found = 0.0
    for at in range(DELAY_BINS):
        rate = curve[at] - curve[at - 1] if at else curve[0]
        expected[at] = max(expected[at], 0.0) * rate
        total, found = total + expected[at], found + at * arm.delays[at] / arm.timed
        mean, square = mean + at * expected[at], square + at * at * expected[at]
    if total <= 0:
        return 0.0
    for at in range(DELAY_BINS):
        expected[at] *= arm.timed / total
    # A gap of one bin is too small to matter.
    gap, variance = abs(found - mean / total) - 1, square / total - (mean / total) ** 2
    return float(max(gap, 0.0) * math.sqrt(arm.timed / max(variance, 1.0)))


@kernel
def own_curves(experiment: Record, curve: Array, now: int) -> tuple[Array, Array, float]:
    """The arms that plainly differ, their delay curves, and the largest misfit of any arm."""
    arms, young = arm_states_of(experiment, ARM_STATE), _too_young(experiment, now)
    odd, curves = np.empty(len(arms), np.int64), np.empty((len(arms), DELAY_BINS))
    count, worst, expected = 0, 0.0, np.empty(DELAY_BINS)
    for number in range(len(arms) if len(curve) else 0):
        arm = arms[number]
        if not (arm.timed and arm.playing and arm.tick == experiment.tick):
            continue
        misfit = _misfit(arm, curve, young, expected)
        worst = max(worst, misfit)
        if misfit > _PLAIN:
            ratio, total = 1.0, 0.0
            for at in range(DELAY_BINS):
                ratio = (arm.delays[at] + _SMOOTHING_WINS * ratio) / (
                    expected[at] + _SMOOTHING_WINS
                )
                total += ratio * (curve[at] - curve[at - 1] if at else curve[0])
                curves[count, at] = total
            odd[count], count = number, count + 1
    return odd[:count], curves[:count], worst
