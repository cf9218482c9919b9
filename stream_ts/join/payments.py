"""What a reward does to one row of a decision.

A plain win sets a flag. Rewards that add up, or that name only a user, are kept as payments in the
row's note, in order of time. What the row has earned is worked out from them, so it does not depend
on the order in which they came.
"""

from stream_ts import limits
from stream_ts.compiled import Array, Record, kernel
from stream_ts.join.emit import emit_for, make_tried
from stream_ts.join.layout import (
    APPLIED,
    DUPLICATE,
    FINAL,
    PAYMENT_WORDS,
    WON,
    joins_of,
    rows_of,
)
from stream_ts.join.notes import ensure_note, note_of, payments_of, resize_note
from stream_ts.join.rows import mark, start_of
from stream_ts.trial import AMOUNT, BINARY, MAIN_GOAL


@kernel
def has_alike(payments: Array, payment: Record) -> bool:
    for other in payments:  # noqa: SIM110 (Numba has no generator expressions)
        if other.tag == payment.tag and other.goal == payment.goal:
            return True
    return False


@kernel
def earned(store: Record, at: int, goal: int) -> float:
    """What a row's payments for one goal come to. No refund takes the sum below 0."""
    payments, total = payments_of(store, at), 0.0
    for index in range(len(payments)):
        payment = payments[index]
        if payment.goal == goal and not has_alike(payments[:index], payment):
            left = total + payment.value
            # A refund in parts must leave nothing, though 0.1 + 0.2 - 0.3 is not 0.
            total = left if left > 1e-12 * total else 0.0
    reward = joins_of(store)[rows_of(store)[at].experiment].reward
    if goal != MAIN_GOAL or reward == AMOUNT:
        return total
    return (1.0 if total > 0 else 0.0) if reward == BINARY else min(total, 1.0)


@kernel
def _emit_change(store: Record, at: int, goal: int, before: float, after: float, time: int) -> None:
    trial = emit_for(store, at)
    trial.goal, trial.value, trial.delay = goal, after, max(0, time - start_of(store, at))
    trial.wins = int(after > 0) - int(before > 0)
    trial.total, trial.squares = after - before, after * after - before * before
    if goal == MAIN_GOAL:
        rows_of(store)[at].flags &= ~WON
        mark(store, at, WON if after > 0 else 0)


@kernel
def settle(store: Record, at: int, goal: int, before: float, time: int) -> None:
    """Report how a row's earnings for a goal have changed, now that its payments have."""
    mark(store, at, 0)
    after = earned(store, at, goal)
    if after != before and not (goal == MAIN_GOAL and rows_of(store)[at].flags & FINAL):
        _emit_change(store, at, goal, before, after, time)


@kernel
def remove_payment(store: Record, at: int, index: int) -> None:
    payments = payments_of(store, at)
    for later in range(index + 1, len(payments)):
        payments[later - 1] = payments[later]
    resize_note(store, at, note_of(store, at).length - PAYMENT_WORDS)


@kernel
def _make_space(store: Record, at: int) -> None:
    """Merge the oldest two payments for one goal. The sum stays, but the second's tag is lost."""
    payments = payments_of(store, at)
    for second in range(1, len(payments)):
        for first in range(second):
            older, newer = payments[first], payments[second]
            if older.goal == newer.goal:
                if older.tag != newer.tag:
                    older.value, older.by_user = max(0.0, older.value) + newer.value, False
                remove_payment(store, at, second)
                return


@kernel
def add_payment(store: Record, at: int, payment: Record) -> None:
    """At one time, an order goes before a refund."""
    if len(payments_of(store, at)) >= limits.PAYMENTS:
        _make_space(store, at)
    resize_note(store, at, ensure_note(store, at).length + PAYMENT_WORDS)
    payments = payments_of(store, at)
    index = len(payments) - 1
    while index > 0 and (
        payments[index - 1].time > payment.time
        or (payments[index - 1].time == payment.time and payments[index - 1].value < 0)
    ):
        payments[index] = payments[index - 1]
        index -= 1
    payments[index] = payment


@kernel
def _replaces(store: Record, at: int, payment: Record) -> bool:
    """Of a reward and its repeats by id, the earliest is kept. Drops the one that was, if later."""
    for index, other in enumerate(payments_of(store, at)):
        if other.tag == payment.tag and other.goal == payment.goal and not other.by_user:
            if other.time <= payment.time:
                return False
            remove_payment(store, at, index)
            break
    return True


@kernel
def pay_row(store: Record, at: int, payment: Record) -> int:
    """Returns the reward's outcome."""
    flags, is_plain = rows_of(store)[at].flags, not (payment.adds or payment.by_user)
    if payment.goal == MAIN_GOAL and flags & (WON if is_plain else FINAL):
        if is_plain and payment.value > 0:
            mark(store, at, FINAL)
        return DUPLICATE
    make_tried(store, at, payment.time)
    if payment.value == 0:
        return APPLIED
    if is_plain:
        _emit_change(store, at, MAIN_GOAL, 0.0, payment.value, payment.time)
        mark(store, at, FINAL)
        return APPLIED
    before, is_repeat = earned(store, at, payment.goal), has_alike(payments_of(store, at), payment)
    # A user's repeat is kept, since a decision that comes late may show that it was none.
    if is_repeat and not payment.by_user and not _replaces(store, at, payment):
        return DUPLICATE
    add_payment(store, at, payment)
    settle(store, at, payment.goal, before, payment.time)
    return DUPLICATE if is_repeat else APPLIED
