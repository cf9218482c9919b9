"""Start a trial for the join's caller to read. The caller of each fills in what has changed."""

import numpy as np

from stream_ts.arrays import NONE, clear
from stream_ts.compiled import Record, kernel
from stream_ts.join.layout import COMPARED, HOLDOUT, TRIED, UNCOUNTED, rows_of, trials_of
from stream_ts.join.rows import mark, start_of


@kernel
def emit(store: Record, experiment: int, time: int, counted: bool) -> Record:
    """A trial that is not `counted` is overwritten by the next."""
    trial = trials_of(store)[store.trial_count]
    clear(trial)
    trial.experiment, trial.time, trial.row = experiment, time, NONE
    store.trial_count += counted
    return trial


@kernel
def emit_incident(store: Record, experiment: int, time: int, incident: int) -> None:
    emit(store, experiment, time, True).incident = incident


@kernel
def take_place(trial: Record, row: Record) -> None:
    """Make a trial be about the same arm, segment and position as a decision's row."""
    trial.segment, trial.arm, trial.position = row.segment, row.arm, row.position
    trial.key = row.key + np.uint64(row.position)
    trial.compared, trial.holdout = row.flags & COMPARED > 0, row.flags & HOLDOUT > 0


@kernel
def emit_for(store: Record, at: int) -> Record:
    row = rows_of(store)[at]
    trial = emit(store, row.experiment, start_of(store, at), not row.flags & UNCOUNTED)
    take_place(trial, row)
    trial.row = at
    return trial


@kernel
def make_tried(store: Record, at: int, time: int) -> None:
    """An impression or a reward at this time shows that a decision's row is a try."""
    if not rows_of(store)[at].flags & TRIED:
        mark(store, at, TRIED)
        emit_for(store, at).tries = 1
        store.tried_at = min(store.tried_at, time)
