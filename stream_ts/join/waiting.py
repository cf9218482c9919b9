"""Apply a reward or an impression to the decision in `store.found`, or keep it until that comes."""

import numpy as np

from stream_ts import limits
from stream_ts.arrays import NONE, clear
from stream_ts.compiled import Record, kernel
from stream_ts.join.emit import make_tried
from stream_ts.join.layout import (
    APPLIED,
    DUPLICATE,
    EARLY_IMPRESSION,
    EARLY_REWARD,
    NOTED,
    SHOWN,
    TOO_MANY_WAITING,
    UNMATCHED,
    WAITING,
    WHICH_ARM,
    WRONG_ARM,
    joins_of,
    queues_of,
    rows_of,
)
from stream_ts.join.notes import payments_of
from stream_ts.join.payments import add_payment, pay_row
from stream_ts.join.rows import first_with, is_near, mark, next_alike, open_row, spend
from stream_ts.trial import TRIAL_REWARD


@kernel
def pay_found(store: Record, count: int, arm: int, payment: Record) -> int:
    if arm == NONE and count > 1:
        return WHICH_ARM
    for at in store.found[:count]:
        if arm == NONE or arm == rows_of(store)[at].arm:
            return pay_row(store, at, payment)
    return WRONG_ARM


@kernel
def show_found(store: Record, count: int, arm: int, time: int) -> int:
    """The outcome is APPLIED if any position is shown for the first time."""
    rows, is_known, is_new = rows_of(store), False, False
    for at in store.found[:count]:
        if arm == NONE or arm == rows[at].arm:
            is_known = True
            if not rows[at].flags & SHOWN:
                is_new = True
                mark(store, at, SHOWN)
                if joins_of(store)[rows[at].experiment].trial != TRIAL_REWARD:
                    make_tried(store, at, time)
    return APPLIED if is_new else DUPLICATE if is_known else WRONG_ARM


@kernel
def is_waiting(row: Record) -> bool:
    return bool(row.kind == EARLY_REWARD or row.kind == EARLY_IMPRESSION)


@kernel
def open_waiting(
    store: Record, kind: int, experiment: int, key: np.uint64, check: int, arm: int, payment: Record
) -> None:
    at = open_row(store, kind, experiment, key, check, payment.time)
    row = rows_of(store)[at]
    row.arm, row.number = arm, payment.value
    if payment.adds or payment.by_user:
        add_payment(store, at, payment)


@kernel
def wait(store: Record, kind: int, event: Record, key: np.uint64, check: int) -> int:
    """Keep the event in hand, which `store.payment` describes, under an id or a user."""
    join = joins_of(store)[event.experiment]
    period = join.clock // queues_of(store)[join.queue].window
    if join.period != period:
        join.period, join.waiting = period, 0
    alike, at = 0, first_with(store, event.experiment, key, check)
    while at != NONE:
        alike += is_waiting(rows_of(store)[at]) and is_near(store, at, event.time)
        at = next_alike(store, at)
    if join.waiting >= limits.WAITING_PER_WINDOW or alike >= limits.WAITING_PER_ID:
        return TOO_MANY_WAITING
    join.waiting += 1
    open_waiting(store, kind, event.experiment, key, check, event.arm, store.payment)
    return WAITING


@kernel
def _order(store: Record, at: int) -> tuple[int, int, float, int, np.uint64]:
    row, payments = rows_of(store)[at], payments_of(store, at)
    tag = payments[0].tag + np.uint64(payments[0].goal) if len(payments) else np.uint64(0)
    return row.time, row.kind, row.number, row.arm, tag


@kernel
def _oldest_waiting(
    store: Record, experiment: int, key: np.uint64, check: int, since: int, until: int
) -> int:
    rows, oldest = rows_of(store), NONE
    at = first_with(store, experiment, key, check)
    while at != NONE:
        row = rows[at]
        fits = is_near(store, at, since) if until == NONE else since < row.time < until
        if is_waiting(row) and fits:  # noqa: SIM102
            if oldest == NONE or _order(store, at) < _order(store, oldest):
                oldest = at
        at = next_alike(store, at)
    return oldest


@kernel
def pay_waiting(
    store: Record, count: int, experiment: int, key: np.uint64, check: int, since: int, until: int
) -> None:
    """Apply what came ahead of a decision, oldest first.

    That is what lies between two times or, if `until` is NONE, within a window of the first.
    """
    join, payment = joins_of(store)[experiment], store.payment
    for _ in range(2 * limits.WAITING_PER_ID):
        at = _oldest_waiting(store, experiment, key, check, since, until)
        if at == NONE:
            return
        row = rows_of(store)[at]
        if row.kind == EARLY_IMPRESSION:
            outcome = show_found(store, count, row.arm, row.time)
        elif row.flags & NOTED:
            outcome = pay_found(store, count, row.arm, payments_of(store, at)[0])
        else:
            clear(payment)
            payment.time, payment.value = row.time, row.number
            outcome = pay_found(store, count, row.arm, payment)
        spend(store, at)
        store.ledger[WAITING] -= 1
        store.ledger[outcome if outcome in (APPLIED, DUPLICATE) else UNMATCHED] += 1
        join.waiting = max(0, join.waiting - 1)
