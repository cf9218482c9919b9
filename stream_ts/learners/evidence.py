"""Record tries and wins.

Nothing here knows whether a window has been closed: a try is a whole loss once it is a window old
by the experiment's own clock. So when the worker gets round to closing changes no choice.
"""

from stream_ts.compiled import Record, kernel
from stream_ts.learners.delay import age, count_recent, delay_bin
from stream_ts.learners.fitting import refit
from stream_ts.learners.layout import (
    POSITIONS,
    ROOT,
    cells_of,
    group_of,
    segments_of,
    with_root,
)
from stream_ts.learners.weighing import age_cell, fading, weight
from stream_ts.trial import TRIAL_REWARD

# How far an open try moves a posterior, where a settled outcome moves it by 1.
OPEN_TRY = 0.125
_REBASE_HALF_LIVES = 32


@kernel
def rebase(experiment: Record, index: int) -> None:
    """Move a segment's landmark to the experiment's clock."""
    segment = segments_of(experiment)[index]
    factor = fading(experiment, segment, experiment.clock)
    segment.landmark = experiment.clock
    for cell in cells_of(experiment, index):
        for position in range(POSITIONS):
            cell.tries[position] *= factor
            cell.hits[position] *= factor
        cell.total *= factor
        cell.squares *= factor


@kernel
def touch(experiment: Record, index: int) -> None:
    """Bring a segment and its root up to the experiment's clock, before either is changed."""
    tick, segments = experiment.clock // experiment.tick, segments_of(experiment)
    root, segment = segments[ROOT], segments[index]
    if not segment.seen:
        segment.seen, segment.next, root.next = 1, root.next, index
        experiment.seen_segments += 1
    if root.tick != tick:
        age(experiment.recent, root.tick, tick)
    for one in (ROOT, index):
        if segments[one].tick != tick or 0 < experiment.half_life < experiment.tick:
            segments[one].tick = tick
            since_landmark = experiment.clock - segments[one].landmark
            if 0 < _REBASE_HALF_LIVES * experiment.half_life < since_landmark:
                rebase(experiment, one)


@kernel
def add_try(experiment: Record, trial: Record) -> None:
    """It stays open, unless rewards are their own trials."""
    touch(experiment, trial.segment)
    segments = segments_of(experiment)
    # Not left to the next choice, because all choices may be made elsewhere.
    if segments[ROOT].moved >= experiment.refit_due:
        refit(experiment)
    is_open = experiment.trial != TRIAL_REWARD
    tick, now = trial.time // experiment.tick, segments[ROOT].tick
    if is_open:
        experiment.tried += 1
        count_recent(experiment.recent, now, tick, 1)
    if trial.position > 0:
        experiment.slate_tries[int(trial.segment != ROOT)] += 1
    for index in with_root(trial.segment):
        segment, cell = segments[index], cells_of(experiment, index)[trial.arm]
        cell.tries[group_of(trial.position)] += weight(experiment, segment, trial.time)
        segment.moved += OPEN_TRY if is_open else 1
        if is_open:
            age_cell(cell, now)
            count_recent(cell.unpaid, now, tick, 1)


@kernel
def add_earnings(experiment: Record, trial: Record) -> None:
    """Change what a try that `add_try` has counted is worth."""
    touch(experiment, trial.segment)
    is_open, group = experiment.trial != TRIAL_REWARD, group_of(trial.position)
    if is_open and trial.wins > 0:
        experiment.delays[int(delay_bin(trial.delay / experiment.tick))] += 1
    for index in with_root(trial.segment):
        segment, cell = segments_of(experiment)[index], cells_of(experiment, index)[trial.arm]
        worth = weight(experiment, segment, trial.time)
        cell.hits[group] = max(0.0, cell.hits[group] + worth * trial.wins)
        cell.total = max(0.0, cell.total + worth * trial.total)
        cell.squares = max(0.0, cell.squares + worth * trial.squares)
        if 2 * worth * trial.value**2 > cell.squares:
            cell.peak_at = trial.time
        if is_open:
            segment.moved += 1
            age_cell(cell, segment.tick)
            count_recent(cell.unpaid, segment.tick, trial.time // experiment.tick, -int(trial.wins))
