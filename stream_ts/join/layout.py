"""The join's arrays. ROW, NOTE and PAYMENT are stored as they are laid out here.

A *row* is one thing that the join remembers for a window. Rows with the same id share a hash
bucket, and rows with the same length of window wait in one *queue* to close. A row that needs more
than its 48 bytes has a *note*.
"""

import numpy as np

from stream_ts import limits
from stream_ts.arrays import record, view
from stream_ts.compiled import Array, Record, kernel
from stream_ts.trial import TRIAL

# What a row is. The first two, and RECEIPT, may be filed under a user in place of an id.
EARLY_REWARD = 0  # Waits for its decision.
EARLY_IMPRESSION = 1
DECISION = 2  # One position of an open decision.
RECEIPT = 3  # Removes repeats of a reward.
VISIT = 4  # Leads from a user to a decision.
ALIAS = 5  # Leads from a returning user's request to the decision that they keep.

# A row's flags.
TRIED = 1
SHOWN = 2
WON = 4
FINAL = 8  # Its win cannot be added to or taken back.
SLATE = 16
HOLDOUT = 32
COMPARED = 64  # It counts toward lift.
UNCOUNTED = 128  # Its experiment is concluded, or its arm or segment has been folded away.
RENEWED = 256  # A sticky user came back: `time` is of the last request, the note has the first.
HAS_USER = 512
NOTED = 1024
SPENT = 2048  # It is out of its bucket, and only waits for its turn to leave the queue.
SAVED = 4096  # It is in a checkpoint...
CHANGED = 8192  # ...and has changed since.

ROW = record(
    key="<u8",  # With `check`, 96 bits of the hash of an id or a user.
    time="<i8",
    number="<f8",  # A decision's propensity (or 0), a reward's value, or a visit's serial number.
    check="<u4",
    experiment="<u2",
    segment="<u2",
    next="<i4",  # In its queue, or among the free rows. In a saved row, its note's length.
    chain="<i4",  # In its bucket.
    arm="<i2",
    queue="<u2",
    flags="<u2",
    position="u1",
    kind="u1",
)

# A note is a run of 8-byte words: this header, the request's features, the arm's, then payments.
NOTE = record(
    length="<u4",
    features="<u4",
    own_features="<u4",
    check="<u4",  # With `key`: a decision's user, or the decision of a visit or an alias.
    key="<u8",
    start="<i8",  # When a decision was made, or from when a visit takes its user's rewards.
)
PAYMENT = record(
    time="<i8",
    value="<f8",
    tag="<u8",  # The same for a reward and its repeats.
    goal="<i4",
    adds="?",  # Whether it adds to a sum.
    by_user="?",
)
NOTE_WORDS, PAYMENT_WORDS = NOTE.itemsize // 8, PAYMENT.itemsize // 8
NOTE_SIZES = 40

QUEUE = record(window="<i8", opened="<i8", closed="<i8", head="<i4", tail="<i4", unsaved="<i8")

# What the join knows of an experiment.
JOIN = record(
    queue="<i8",
    trial="<i8",
    reward="<i8",
    sticky="?",
    concluded="?",
    deleted="?",  # Its number is free again once `rows` is 0.
    rows="<i8",
    # The rest is stored.
    clock="<i8",
    period="<i8",  # The window-long stretch of time that `waiting` counts in.
    waiting="<i8",
    visits="<i8",
)

# What became of an event: an entry of the ledger...
OUTCOMES = ("applied", "duplicate", "unmatched", "rejected", "waiting")
APPLIED, DUPLICATE, UNMATCHED, REJECTED, WAITING = range(5)
# ...or a reason to reject it.
REFUSALS = NO_ARM, WRONG_ARM, WHICH_ARM, TOO_MANY_WAITING = 5, 6, 7, 8

STORE = record(
    ledger=("<i8", len(OUTCOMES)),
    clock="<i8",  # The latest time of any event.
    watermark="<i8",  # The latest time up to which windows have been closed.
    due="<i8",  # No window ends before this.
    recording="?",  # Whether every close is a trial, and not only a loss.
    rewrite="?",  # Saved rows are out of date, so the next checkpoint writes all of them.
    open_rows="<i8",
    touched_rows="<i8",
    free_row="<i8",
    change_count="<i8",
    trial_count="<i8",
    note_words="<i8",  # How many have ever been used.
    longest_note="<i8",
    free_notes=("<i8", NOTE_SIZES),
    # For the event in hand: its decision's rows by position, and when one first became a try.
    found=("<i8", limits.SLATE_LENGTH),
    tried_at="<i8",
    payment=PAYMENT,
    # The address and length of each array.
    rows=("<i8", 2),
    buckets=("<i8", 2),
    queues=("<i8", 2),
    joins=("<i8", 2),
    changes=("<i8", 2),  # The saved rows that have changed.
    notes=("<i8", 2),
    note_places=("<i8", 2),  # For each NOTED row, where its note starts, in pairs of words.
    trials=("<i8", 2),
)

# The most rows and trials that one event can add.
MOST_ROWS = 2 * limits.SLATE_LENGTH + limits.WAITING_PER_ID + 4
MOST_TRIALS = 4 * limits.SLATE_LENGTH + 4 * limits.WAITING_PER_ID


@kernel
def rows_of(store: Record) -> Array:
    return view(store.rows[0], store.rows[1], ROW)


@kernel
def buckets_of(store: Record) -> Array:
    return view(store.buckets[0], store.buckets[1], np.int32)


@kernel
def queues_of(store: Record) -> Array:
    return view(store.queues[0], store.queues[1], QUEUE)


@kernel
def joins_of(store: Record) -> Array:
    return view(store.joins[0], store.joins[1], JOIN)


@kernel
def trials_of(store: Record) -> Array:
    return view(store.trials[0], store.trials[1], TRIAL)
