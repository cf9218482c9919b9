"""Find the decision that an id or a user leads to. Its rows go in `store.found`, by position.

What is found depends on the event's time and the rows' times, never on whether rows past their
window are still there. So a run that closes windows later finds the same.
"""

import numpy as np

from stream_ts.arrays import NEVER, NONE
from stream_ts.compiled import Record, kernel
from stream_ts.join.layout import ALIAS, DECISION, VISIT, rows_of
from stream_ts.join.notes import note_of
from stream_ts.join.rows import end_of, first_with, is_near, next_alike, start_of


@kernel
def find_own(store: Record, experiment: int, key: np.uint64, check: int, time: int) -> int:
    """How many rows the decision made for this id has. Of two that are near, the earlier."""
    rows, count, earliest = rows_of(store), 0, NEVER
    at = first_with(store, experiment, key, check)
    while at != NONE:
        row = rows[at]
        if row.kind == DECISION and row.time <= earliest and is_near(store, at, time):
            if row.time < earliest:
                count, earliest = 0, row.time
            store.found[row.position] = at
            count += 1
        at = next_alike(store, at)
    return count


@kernel
def find_linked(store: Record, at: int) -> int:
    """How many rows the decision has that a visit or an alias leads to."""
    rows, link, count = rows_of(store), note_of(store, at), 0
    time = rows[at].time
    other = first_with(store, rows[at].experiment, link.key, link.check)
    while other != NONE:
        row = rows[other]
        # A visit has its decision's time, and an alias one within its decision's life.
        if row.kind == DECISION and start_of(store, other) <= time <= row.time:
            store.found[row.position] = other
            count += 1
        other = next_alike(store, other)
    return count


@kernel
def find_decision(store: Record, event: Record) -> tuple[int, bool]:
    """How many rows the event's decision has, and whether its id is a returning user's."""
    at = first_with(store, event.experiment, event.key, event.check)
    if at == NONE:
        return 0, False
    count = find_own(store, event.experiment, event.key, event.check, event.time)
    while count == 0 and at != NONE:
        if rows_of(store)[at].kind == ALIAS and is_near(store, at, event.time):
            return find_linked(store, at), True
        at = next_alike(store, at)
    return count, False


@kernel
def latest_visit(
    store: Record, experiment: int, key: np.uint64, check: int, time: int, pays: bool
) -> int:
    """A user's latest visit whose window is open at this time, or NONE.

    If it `pays`, only those count whose decision was a try by then.
    """
    rows, latest, rank = rows_of(store), NONE, (-1, 0.0)
    at = first_with(store, experiment, key, check)
    while at != NONE:
        if rows[at].kind == VISIT and time < end_of(store, at):
            start = note_of(store, at).start if pays else 0
            if start <= time and (start, rows[at].number) > rank:
                latest, rank = at, (start, rows[at].number)
        at = next_alike(store, at)
    return latest
