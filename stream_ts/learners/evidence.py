"""Record tries and wins.

Nothing here knows whether a window has been closed: a try is a whole loss once it is a window old
by the experiment's own clock. So when the worker gets round to closing changes no choice.
"""

from stream_ts.compiled import Array, Record, kernel
from stream_ts.learners.delay import age, count_recent, delay_bin
from stream_ts.learners.fitting import refit
from stream_ts.learners.layout import POSITION_GROUP, POSITIONS, TRIAL_REWARD
from stream_ts.learners.weighing import fading, weight

# How far an open try moves a posterior, where a settled outcome moves it by 1.
_OPEN_TRY = 0.125
_REBASE_HALF_LIVES = 32


@kernel
def cells_of(experiment: Record, segment: Record, cells: Array) -> Array:
    return cells[segment.first_cell : segment.first_cell + experiment.arms]


@kernel
def rebase(experiment: Record, segment: Record, cells: Array) -> None:
    """Move the landmark to the experiment's clock."""
    factor = fading(experiment, segment, experiment.clock)
    segment.landmark = experiment.clock
    for cell in cells_of(experiment, segment, cells):
        for position in range(POSITIONS):
            cell.tries[position] *= factor
            cell.hits[position] *= factor
        cell.total *= factor
        cell.squares *= factor


@kernel
def _catch_up(experiment: Record, segment: Record, cells: Array, tick: int) -> None:
    for cell in cells_of(experiment, segment, cells):
        age(cell.unpaid, segment.tick, tick)
    segment.tick = tick
    if 0 < _REBASE_HALF_LIVES * experiment.half_life < experiment.clock - segment.landmark:
        rebase(experiment, segment, cells)


@kernel
def touch(experiment: Record, segments: Array, cells: Array, index: int) -> None:
    """Bring a segment and its root up to the experiment's clock, before either is changed."""
    tick = experiment.clock // experiment.tick
    root, segment = segments[experiment.root], segments[index]
    if not segment.seen:
        segment.seen, segment.next, root.next = 1, root.next, index
        experiment.segments += 1
    if root.tick != tick:
        age(experiment.recent, root.tick, tick)
    for one in (root, segment):
        if one.tick != tick or (experiment.half_life and experiment.half_life < experiment.tick):
            _catch_up(experiment, one, cells, tick)


@kernel
def add_try(
    experiment: Record, segments: Array, cells: Array, index: int, arm: int, at: int, time: int
) -> None:
    """Count a try at slate position `at`. It stays open, unless rewards are their own trials."""
    touch(experiment, segments, cells, index)
    # Not left to the next choice, because all choices may be made elsewhere.
    if segments[experiment.root].moved >= experiment.refit_due:
        refit(experiment, segments, cells)
    is_open = experiment.trial != TRIAL_REWARD
    tick, now = time // experiment.tick, segments[index].tick
    if is_open:
        experiment.tried += 1
        count_recent(experiment.recent, now, tick, 1)
    if at > 0:
        experiment.slate_tries[int(index != experiment.root)] += 1
    while True:
        segment = segments[index]
        cell = cells[segment.first_cell + arm]
        cell.tries[_group(at)] += weight(experiment, segment, time)
        segment.moved += _OPEN_TRY if is_open else 1
        if is_open:
            count_recent(cell.unpaid, now, tick, 1)
        if index == experiment.root:
            return
        index = experiment.root


@kernel
def add_win(
    experiment: Record,
    segments: Array,
    cells: Array,
    index: int,
    arm: int,
    at: int,
    time: int,
    value: float,
    delay: int,
) -> None:
    """Turn the try that `add_try` counted at `time` into a win."""
    touch(experiment, segments, cells, index)
    is_open = experiment.trial != TRIAL_REWARD
    if is_open:
        experiment.delays[int(delay_bin(delay / experiment.tick))] += 1
    while True:
        segment = segments[index]
        cell = cells[segment.first_cell + arm]
        worth = weight(experiment, segment, time)
        cell.hits[_group(at)] += worth
        cell.total += worth * value
        cell.squares += worth * value * value
        if is_open:
            segment.moved += 1
            count_recent(cell.unpaid, segment.tick, time // experiment.tick, -1)
        if index == experiment.root:
            return
        index = experiment.root


@kernel
def _group(position: int) -> int:
    return POSITION_GROUP[min(position, len(POSITION_GROUP) - 1)]
