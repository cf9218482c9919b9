"""The queue in which tries wait for their rewards, grouped by the time of the decision.

Arms are compared within an epoch, where they have met the same trend and waited equally long.
"""

import math

from stream_ts.arrays import clear
from stream_ts.compiled import Array, Record, kernel
from stream_ts.learners.adaptive.beliefs import as_beta, as_log_odds
from stream_ts.learners.adaptive.layout import EPOCHS, FILTERS
from stream_ts.learners.delay import delay_bin

# An epoch holds this many wins at first, and more as the experiment ages or has many arms.
_LEAST_WINS, _MOST_WINS = 4.0, 64.0
_EPOCHS_A_HALF_LIFE = 8
# In merging, ages under this share of the queue's are alike: such epochs have few of their wins.
_YOUNG = 0.1
# Sums that are added this close together are taken to be about the same time.
_SAME_SUMS_MS = 10_000
# The delay curve's bins are this wide, and it tells nothing finer.
BIN = math.sqrt(2)


@kernel
def remove(state: Record, arms: Array, index: int) -> None:
    state.queued -= 1
    for at in range(index, state.queued):
        state.epochs[at] = state.epochs[at + 1]
    for arm in arms:
        for at in range(index, state.queued):
            arm.tries[at], arm.wins[at] = arm.tries[at + 1], arm.wins[at + 1]
        arm.tries[state.queued] = arm.wins[state.queued] = 0.0


@kernel
def _merge_narrowest(state: Record, arms: Array, time: int) -> None:
    """Make one epoch of the two neighbours that are narrowest for their age."""
    first, least, young = 0, math.inf, (time - state.epochs[0].start) * _YOUNG
    for at in range(EPOCHS - 1):
        older, newer = state.epochs[at], state.epochs[at + 1]
        width = (newer.end - older.start) / (time - older.start + young)
        width += older.silent != newer.silent
        if width < least:
            first, least = at, width
    older, newer = state.epochs[first], state.epochs[first + 1]
    older.tries += newer.tries
    older.middle += (newer.middle - older.middle) * newer.tries / older.tries
    older.wins += newer.wins
    older.settled += newer.settled
    older.end, older.silent = newer.end, older.silent or newer.silent
    older.after_launch = older.after_launch or newer.after_launch
    for arm in arms:
        arm.tries[first] += arm.tries[first + 1]
        arm.wins[first] += arm.wins[first + 1]
    remove(state, arms, first + 1)


@kernel
def _needs_epoch(experiment: Record, state: Record, time: int, tries: float) -> bool:
    if state.queued == 0:
        return True
    last = state.epochs[state.queued - 1]
    if time <= last.end:
        return False
    if state.sealed or 0 < experiment.half_life < (time - last.start) * _EPOCHS_A_HALF_LIFE:
        return True
    wins = max(last.wins, last.tries * state.rate)
    if wins < _LEAST_WINS or experiment.paused or (tries > 1 and time < last.start + _SAME_SUMS_MS):
        return False
    return bool(wins >= max(experiment.arms / 4, min(math.sqrt(state.wins) / 4, _MOST_WINS)))


@kernel
def _epoch_at(state: Record, time: int) -> int:
    index: int = state.queued - 1
    while index > 0 and state.epochs[index].start > time:
        index -= 1
    return index


@kernel
def add_tries(
    experiment: Record, state: Record, arms: Array, arm: int, time: int, tries: float, settled: bool
) -> None:
    if _needs_epoch(experiment, state, time, tries):
        if state.queued == EPOCHS:
            _merge_narrowest(state, arms, time)
        new = state.epochs[state.queued]
        clear(new)
        new.start, new.end, new.silent = time, time, experiment.paused
        new.after_launch = state.launched
        state.queued, state.sealed, state.launched = state.queued + 1, False, False
    index = _epoch_at(state, time)
    epoch = state.epochs[index]
    epoch.end = max(epoch.end, time)
    epoch.tries += tries
    epoch.settled += tries * settled
    epoch.middle += (time - epoch.middle) * tries / epoch.tries
    arms[arm].tries[index] += tries
    state.moved += tries * state.rate


@kernel
def _credit(arm: Record, wins: float) -> None:
    """Turn losses that the stored beliefs have taken into wins."""
    for index in range(FILTERS if arm.first_variance > 0 else 0):
        one = arm.beliefs[index]
        alpha, beta = as_beta(one.mean, one.variance)
        one.mean, one.variance = as_log_odds(alpha + wins, max(beta - wins, beta / 2))


@kernel
def add_wins(state: Record, arm: Record, time: int, delay: int, wins: float) -> None:
    """A win that comes after its epoch has left the queue goes straight to the stored beliefs.

    In a later epoch it would favour the arms that were shown most before. There are many such wins
    in the first window if rewards come in two waves.
    """
    if state.queued == 0:
        return
    if time < state.epochs[0].start and 0 < state.waited <= delay:
        _credit(arm, wins)
    else:
        index = _epoch_at(state, time)
        state.epochs[index].wins += wins
        arm.wins[index] += wins
    state.moved += wins
    state.wins += wins


@kernel
def arrived(experiment: Record, curve: Array, age: float) -> float:
    """The share of a try's rewards that have come by this age."""
    if len(curve) == 0 or age >= experiment.window:
        return 1.0
    position = delay_bin(age / experiment.tick)
    whole = int(position)
    come = curve[whole]
    if whole > 0:
        come -= (whole + 1 - position) * (curve[whole] - curve[whole - 1])
    return float(come / curve[-1])


@kernel
def maturity(
    experiment: Record, epoch: Record, curve: Array, now: int, heard_to: int
) -> tuple[float, float, float]:
    """The least, the likeliest and the largest share of an epoch's rewards that can be in.

    Perhaps none has been reported since `heard_to`.
    """
    age, settled = now - epoch.middle, epoch.settled / epoch.tries
    least = 1.0 if age >= experiment.window else 0.0
    if heard_to >= epoch.start and not least:
        least = arrived(experiment, curve, (heard_to - epoch.middle) / BIN)
    likely, most = arrived(experiment, curve, age), arrived(experiment, curve, age * BIN)
    return (
        least + (1 - least) * settled,
        likely + (1 - likely) * settled,
        most + (1 - most) * settled,
    )
