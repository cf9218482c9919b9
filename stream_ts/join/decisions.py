"""Open a decision, or let a sticky user keep theirs.

`event` is the event in hand: its experiment, segment and time, and the hashes of its id and user.
"""

from stream_ts.arrays import NEVER, NONE
from stream_ts.compiled import Array, Record, kernel
from stream_ts.join.emit import emit_for
from stream_ts.join.finding import find_linked, latest_visit
from stream_ts.join.layout import ALIAS, DECISION, TRIED, UNCOUNTED, joins_of, rows_of
from stream_ts.join.notes import ensure_note, note_of
from stream_ts.join.rows import open_row, renew
from stream_ts.join.users import claim, claim_once_tried, open_visit
from stream_ts.join.waiting import pay_waiting
from stream_ts.trial import TRIAL_DECISION


@kernel
def open_decision(store: Record, event: Record, slots: Array, flags: int, checkable: bool) -> None:
    """Open a row for each slot, and put them in `store.found`. `join_decision` must follow."""
    join = joins_of(store)[event.experiment]
    is_try = join.trial == TRIAL_DECISION
    flags |= (TRIED if is_try else 0) | (UNCOUNTED if join.concluded else 0)
    for position in range(len(slots)):
        at = open_row(store, DECISION, event.experiment, event.key, event.check, event.time)
        store.found[position] = at
        row, slot = rows_of(store)[at], slots[position]
        row.segment, row.arm, row.number = event.segment, slot.arm, slot.propensity
        row.position, row.flags = position, flags
        trial = emit_for(store, at)
        trial.selections, trial.tries = 1, is_try
        trial.propensity, trial.checkable = slot.propensity, checkable and position == 0
    store.tried_at = event.time if is_try else NEVER


@kernel
def join_decision(store: Record, event: Record, count: int, is_awaited: bool) -> None:
    """Tie a new decision to its user, and to what came ahead of it."""
    if event.has_user:
        open_visit(store, event)
    if is_awaited:
        pay_waiting(store, count, event.experiment, event.key, event.check, event.time, NONE)
    claim_once_tried(store)


@kernel
def find_stay(store: Record, event: Record) -> tuple[int, int]:
    """The visit of the decision that a sticky user has, and how many rows that has."""
    join = joins_of(store)[event.experiment]
    if not (join.sticky and event.has_user) or join.concluded:
        return NONE, 0
    visit = latest_visit(
        store, event.experiment, event.user_key, event.user_check, event.time, False
    )
    return visit, 0 if visit == NONE else find_linked(store, visit)


@kernel
def stay_on(store: Record, event: Record, visit: int, count: int) -> None:
    """Make the event's id another name for the user's decision, and start its window again."""
    rows = rows_of(store)
    if event.time > rows[visit].time:
        for position in range(count):
            ensure_note(store, store.found[position])
            store.found[position] = renew(store, store.found[position], event.time)
        visit = renew(store, visit, event.time)
    emit_for(store, store.found[0])  # It changes no count, but shows that its segment is in use.
    alias = open_row(store, ALIAS, event.experiment, event.key, event.check, rows[visit].time)
    note = ensure_note(store, alias)
    note.key, note.check = rows[store.found[0]].key, rows[store.found[0]].check
    store.tried_at = NEVER
    pay_waiting(store, count, event.experiment, event.key, event.check, event.time, NONE)
    if note_of(store, visit).start == NEVER:
        claim_once_tried(store)
    else:
        claim(store, visit, note_of(store, visit).start)
