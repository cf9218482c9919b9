"""Join a reward or an impression to its decision. Each function returns the event's outcome."""

import numpy as np

from stream_ts.arrays import NEVER, NONE
from stream_ts.compiled import Record, kernel
from stream_ts.join.emit import emit, take_place
from stream_ts.join.finding import find_decision, find_linked, latest_visit
from stream_ts.join.layout import (
    APPLIED,
    DUPLICATE,
    EARLY_IMPRESSION,
    EARLY_REWARD,
    RECEIPT,
    UNCOUNTED,
    WAITING,
    joins_of,
    rows_of,
)
from stream_ts.join.rows import first_with, is_near, next_alike, open_row
from stream_ts.join.users import claim_once_tried, open_for_user
from stream_ts.join.waiting import pay_found, show_found, wait


@kernel
def _take_in(store: Record, event: Record) -> Record:
    payment = store.payment
    payment.time, payment.value, payment.tag = event.time, event.value, event.tag
    payment.goal, payment.adds, payment.by_user = event.goal, event.adds, event.has_user
    store.tried_at = NEVER
    return payment


@kernel
def join_impression(store: Record, event: Record) -> int:
    _take_in(store, event)
    count = find_decision(store, event)[0]
    if count == 0:
        return wait(store, EARLY_IMPRESSION, event, event.key, event.check)
    outcome = show_found(store, count, event.arm, event.time)
    claim_once_tried(store)
    return outcome


@kernel
def join_reward(store: Record, event: Record) -> int:
    payment, count = _take_in(store, event), find_decision(store, event)[0]
    if count == 0:
        return wait(store, EARLY_REWARD, event, event.key, event.check)
    outcome = pay_found(store, count, event.arm, payment)
    claim_once_tried(store)
    return outcome


@kernel
def _has_receipt(
    store: Record, event: Record, key: np.uint64, check: int, arm: int, number: float
) -> bool:
    """Whether a receipt is near, with this number, and for this arm unless that is NONE."""
    at = first_with(store, event.experiment, key, check)
    while at != NONE:
        row = rows_of(store)[at]
        is_alike = row.kind == RECEIPT and row.number == number and arm in (NONE, np.int64(row.arm))
        if is_alike and is_near(store, at, event.time):
            return True
        at = next_alike(store, at)
    return False


@kernel
def join_user_reward(store: Record, event: Record) -> int:
    """A retry with the same `reward_id` counts once, even if the user has a newer decision."""
    payment, key, check = _take_in(store, event), event.user_key, event.user_check
    if event.receipt and _has_receipt(store, event, key, check, NONE, event.receipt):
        return DUPLICATE
    visit = latest_visit(store, event.experiment, key, check, event.time, True)
    if visit == NONE:
        outcome = wait(store, EARLY_REWARD, event, key, check)
    else:
        outcome = pay_found(store, find_linked(store, visit), event.arm, payment)
    if event.receipt and outcome in (APPLIED, WAITING):
        open_for_user(store, RECEIPT, event, event.receipt)
    return outcome


@kernel
def join_outcome(store: Record, event: Record) -> int:
    """Count a reward that is a try by itself. A decision with its id lends it its context."""
    rows, decision = rows_of(store), NONE
    if event.has_id:
        count = find_decision(store, event)[0]
        for at in store.found[:count]:
            if rows[at].arm == event.arm:
                decision = at
        arm = event.arm if decision != NONE and count > 1 else NONE
        if _has_receipt(store, event, event.key, event.check, arm, 0.0):
            return DUPLICATE
        receipt = open_row(store, RECEIPT, event.experiment, event.key, event.check, event.time)
        rows[receipt].arm = event.arm
    counted = not joins_of(store)[event.experiment].concluded
    if decision != NONE:
        counted = not rows[decision].flags & UNCOUNTED
    trial = emit(store, event.experiment, event.time, counted)
    trial.segment, trial.arm, trial.key = event.segment, event.arm, event.key
    if decision != NONE:
        take_place(trial, rows[decision])
        trial.row = decision
    trial.tries, trial.wins, trial.losses = 1, event.value > 0, event.value == 0
    trial.value, trial.total, trial.squares = event.value, event.value, event.value * event.value
    trial.settled = True
    return APPLIED
