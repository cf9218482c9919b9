"""Settle the rows whose windows have ended: silence is a loss, and waiting was in vain."""

from stream_ts.arrays import NEVER, NONE
from stream_ts.compiled import Record, kernel
from stream_ts.join.emit import emit_for, emit_incident
from stream_ts.join.layout import (
    DECISION,
    EARLY_REWARD,
    NOTED,
    SPENT,
    TRIED,
    UNMATCHED,
    WAITING,
    WON,
    joins_of,
    queues_of,
    rows_of,
)
from stream_ts.join.notes import payments_of
from stream_ts.join.rows import drop_first
from stream_ts.join.waiting import is_waiting
from stream_ts.trial import UNMATCHED_REWARD


@kernel
def _close(store: Record, at: int) -> None:
    row = rows_of(store)[at]
    is_live = not joins_of(store)[row.experiment].deleted
    if is_waiting(row):
        store.ledger[WAITING] -= 1
        store.ledger[UNMATCHED] += 1
        # Most buyers may never have met the experiment, so their rewards are no sign of trouble.
        by_user = row.flags & NOTED > 0 and payments_of(store, at)[0].by_user
        if is_live and row.kind == EARLY_REWARD and not by_user:
            emit_incident(store, row.experiment, row.time, UNMATCHED_REWARD)
    elif is_live and row.kind == DECISION:
        is_lost = row.flags & (TRIED | WON) == TRIED
        if is_lost or store.recording:
            trial = emit_for(store, at)
            trial.losses, trial.closed, trial.row = is_lost, True, NONE


@kernel
def close_windows(store: Record, watermark: int) -> bool:
    """False if it stopped because there is no room for more trials."""
    rows, due = rows_of(store), NEVER
    for queue in queues_of(store):
        while queue.head != NONE and rows[queue.head].time + queue.window <= watermark:
            if store.trial_count == store.trials[1]:
                return False
            if not rows[queue.head].flags & SPENT:
                _close(store, queue.head)
            drop_first(store, queue)
        if queue.head != NONE:
            due = min(due, rows[queue.head].time + queue.window)
    store.due = due
    return True
