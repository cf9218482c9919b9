"""Lead from users to their decisions.

A reward that names only a user pays the latest of their decisions that was a try by then. Events
from other partitions can come out of order, so a decision also takes over the rewards that an
earlier one got only because this one had not come yet.
"""

import numpy as np

from stream_ts import limits
from stream_ts.arrays import NEVER, NONE
from stream_ts.compiled import Array, Record, kernel
from stream_ts.join.finding import find_linked, latest_visit
from stream_ts.join.layout import (
    APPLIED,
    DUPLICATE,
    EARLY_REWARD,
    HAS_USER,
    UNMATCHED,
    VISIT,
    WAITING,
    joins_of,
    rows_of,
)
from stream_ts.join.notes import ensure_note, note_of, payments_of, set_features, words_of
from stream_ts.join.payments import earned, has_alike, remove_payment, settle
from stream_ts.join.rows import end_of, first_with, mark, next_alike, open_row, spend
from stream_ts.join.waiting import is_waiting, open_waiting, pay_waiting


@kernel
def _drop(store: Record, at: int) -> None:
    """Spend one of a user's rows. A visit's decision no longer names the user."""
    if rows_of(store)[at].kind == VISIT and find_linked(store, at):
        first = store.found[0]
        rows_of(store)[first].flags &= ~HAS_USER
        note_of(store, first).key, note_of(store, first).check = 0, 0
        mark(store, first, 0)
    spend(store, at)


@kernel
def open_for_user(store: Record, kind: int, event: Record, number: float) -> int:
    """Open a visit or a receipt. Past the limit, the user's oldest of that kind is dropped."""
    rows, count, oldest = rows_of(store), 0, NONE
    at = first_with(store, event.experiment, event.user_key, event.user_check)
    while at != NONE:
        if rows[at].kind == kind:
            count += 1
            if oldest == NONE or _age(rows[at]) < _age(rows[oldest]):
                oldest = at
        at = next_alike(store, at)
    if count >= limits.VISITS_PER_USER:
        _drop(store, oldest)
    at = open_row(store, kind, event.experiment, event.user_key, event.user_check, event.time)
    rows[at].number = number
    return at


@kernel
def _age(row: Record) -> tuple[int, float]:
    return row.time, row.number


@kernel
def open_visit(store: Record, event: Record) -> int:
    """Tie the event's user to the decision in `store.found`. The visit takes no rewards yet."""
    first, join = store.found[0], joins_of(store)[event.experiment]
    note = ensure_note(store, first)
    note.key, note.check = event.user_key, event.user_check
    rows_of(store)[first].flags |= HAS_USER
    join.visits += 1
    visit = open_for_user(store, VISIT, event, float(join.visits))
    note = ensure_note(store, visit)
    note.key, note.check, note.start = event.key, event.check, NEVER
    find_linked(store, visit)
    return visit


@kernel
def _take_back(store: Record, previous: int, since: int, until: int) -> None:
    """Make the user's rewards between two times, which paid an earlier visit, wait again."""
    rows, room = rows_of(store), limits.WAITING_PER_ID
    user, count = rows[previous], find_linked(store, previous)
    for at in store.found[:count]:
        for index in range(len(payments_of(store, at)) - 1, -1, -1):
            payment = payments_of(store, at)[index]
            if room and payment.by_user and since < payment.time < until:
                room -= 1
                arm, goal, time = rows[at].arm if count > 1 else NONE, payment.goal, payment.time
                before = earned(store, at, goal)
                open_waiting(
                    store, EARLY_REWARD, user.experiment, user.key, user.check, arm, payment
                )
                others = payments_of(store, at)
                is_repeat = has_alike(others[:index], payment)
                is_repeat |= has_alike(others[index + 1 :], payment)
                store.ledger[DUPLICATE if is_repeat else APPLIED] -= 1
                store.ledger[WAITING] += 1
                remove_payment(store, at, index)
                settle(store, at, goal, before, time)


@kernel
def claim(store: Record, visit: int, start: int) -> None:
    """Have a visit take its user's rewards from this time on, those that have come included."""
    user, end = rows_of(store)[visit], end_of(store, visit)
    previous = latest_visit(store, user.experiment, user.key, user.check, start, True)
    if previous != NONE and previous != visit:
        _take_back(store, previous, start, end)
    note_of(store, visit).start = start
    mark(store, visit, 0)
    pay_waiting(store, find_linked(store, visit), user.experiment, user.key, user.check, start, end)


@kernel
def claim_once_tried(store: Record) -> None:
    """If the event in hand made the decision in `store.found` a try, start its user's visit."""
    rows, first = rows_of(store), store.found[0]
    if store.tried_at == NEVER or not rows[first].flags & HAS_USER:
        return
    note = note_of(store, first)
    at = first_with(store, rows[first].experiment, note.key, note.check)
    while at != NONE:
        if rows[at].kind == VISIT and rows[at].time == rows[first].time:
            link = note_of(store, at)
            if link.key == rows[first].key and link.start > store.tried_at:
                claim(store, at, max(note.start, store.tried_at))
                return
        at = next_alike(store, at)


@kernel
def forget(stores: Array, experiment: int, key: np.uint64, check: int) -> None:
    """Drop a user's rows, and the features of their open decisions."""
    store = stores[0]
    while True:
        at = first_with(store, experiment, key, check)
        if at == NONE:
            return
        row = rows_of(store)[at]
        if is_waiting(row):
            store.ledger[WAITING] -= 1
            store.ledger[UNMATCHED] += 1
        elif row.kind == VISIT:
            for decision in store.found[: find_linked(store, at)]:
                nothing = words_of(store, decision)[:0]
                set_features(store, decision, nothing, nothing)
        _drop(store, at)
        store.rewrite = True
