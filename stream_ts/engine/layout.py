"""The arrays that hold open decisions and the ledger, and those passed to and from the join."""

from typing import NamedTuple

import numpy as np

from stream_ts.compiled import Array
from stream_ts.learners.layout import record

NEVER = 2**62

# One position of an open decision, a reward or impression that waits, or a receipt that removes
# repeats of a reward. `key` and `check` are 96 bits of the id's hash.
ROW = record(
    key="<u8",
    time="<i8",
    number="<f8",  # A decision's propensity (0 if not given), or a reward's value.
    check="<u4",
    segment="<i4",
    next="<i4",  # In its lane, or among the free rows.
    chain="<i4",  # In its hash bucket.
    arm="<i2",
    lane="<u2",
    flags="<u2",
    position="<u2",
)
DECISION, EARLY_REWARD, EARLY_IMPRESSION, RECEIPT = range(4)
KIND = 3
TRIED, SHOWN, WON, USED, SLATE, HELD, DRAWN, SAVED, CHANGED = (4 << bit for bit in range(9))

# Rows with the same length of window queue in one lane, and close in the order they came.
LANE = record(window="<i8", opened="<i8", closed="<i8", head="<i4", tail="<i4", unsaved="<i8")

# The join's own figures for each experiment.
ACCOUNT = record(
    lane="<i8",
    period="<i8",  # The window-long stretch of time that `waiting` counts in.
    waiting="<i8",
    issued="<i8",  # Numbers the decisions that `choose_on_reward` makes.
    changed="<i8",  # Since its model was last taken.
)

OUTCOMES = ("applied", "duplicate", "unmatched", "rejected", "waiting")
APPLIED, DUPLICATE, UNMATCHED, REJECTED, WAITING = range(5)
# Further outcomes of an operation, each counted as rejected.
NO_ARM, WRONG_ARM, WHICH_ARM, TOO_MANY_WAITING = range(5, 9)

TOTALS = record(
    ledger=("<i8", len(OUTCOMES)),
    clock="<i8",  # The latest time of any event.
    watermark="<i8",  # The latest time up to which windows have been closed.
    due="<i8",  # No window ends before this.
    lanes="<i8",
    rows="<i8",  # How many are in use.
    touched="<i8",  # How many have ever been.
    free="<i8",
    changes="<i8",
)


class Book(NamedTuple):
    """`totals` has one element. `changes` lists the saved rows that have changed since."""

    rows: Array
    buckets: Array
    lanes: Array
    changes: Array
    accounts: Array
    totals: Array


# An operation is a code, which is its kind plus its segment's number times OPERATIONS, and some
# operands. FOLLOW belongs to the same event as the reward before it.
SKIP, PLAIN, REQUEST, FOLLOW, RECORD, IMPRESSION, REWARD, TRIAL = range(8)
OPERATIONS = 8

# How far a program has run.
CURSOR = record(operation="<i8", event="<i8", operand="<i8", answers="<i8", outcome="<i8")

# One position of a decision to publish, or a refusal if `outcome` is not APPLIED.
ANSWER = record(
    operation="<i4",
    event="<i4",
    outcome="<i4",
    segment="<i4",
    arm="<i4",
    flags="<i4",
    propensity="<f8",
)


def grown(array: Array, length: int) -> Array:
    """`array`, or a longer copy if it is shorter than `length`. Unused pages take no memory."""
    if length <= len(array):
        return array
    longer = np.zeros(max(length, 2 * len(array)), array.dtype)
    longer.view(np.uint8)[: array.nbytes] = array.view(np.uint8)
    return longer
