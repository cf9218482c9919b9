"""The pool of open rows: a hash table by id, and a queue for each length of window."""

import numpy as np

from stream_ts.compiled import Array, Record, kernel
from stream_ts.engine.layout import CHANGED, KIND, SAVED, Book
from stream_ts.learners.layout import NONE


@kernel
def bucket_of(buckets: Array, key: np.uint64, check: np.uint32) -> int:
    return int((key + np.uint64(check) * np.uint64(0x9E3779B1)) & np.uint64(len(buckets) - 1))


@kernel
def next_with(rows: Array, at: int, key: np.uint64, check: np.uint32) -> int:
    """The first row with this id in the chain that starts at `at`, or NONE."""
    while at != NONE and (rows[at].key != key or rows[at].check != check):
        at = rows[at].chain
    return at


@kernel
def open_row(
    rows: Array, buckets: Array, lanes: Array, totals: Record, number: int, subject: Record
) -> int:
    """Add a copy of `subject` to the end of a lane. There must be room."""
    at = totals.free
    if at == NONE:
        at = totals.touched
        totals.touched += 1
    else:
        totals.free = rows[at].next
    totals.rows += 1
    rows[at] = subject
    row, lane = rows[at], lanes[number]
    bucket = bucket_of(buckets, row.key, row.check)
    row.lane, row.next, row.chain, buckets[bucket] = number, NONE, buckets[bucket], at
    if lane.head == NONE:
        lane.head = at
        totals.due = min(totals.due, row.time + lane.window)
    else:
        rows[lane.tail].next = at
    if lane.unsaved == NONE:
        lane.unsaved = at
    lane.tail = at
    lane.opened += 1
    return int(at)


@kernel
def drop_first(rows: Array, buckets: Array, lane: Record, totals: Record) -> None:
    """Free a lane's oldest row."""
    at = lane.head
    row = rows[at]
    bucket = bucket_of(buckets, row.key, row.check)
    if buckets[bucket] == at:
        buckets[bucket] = row.chain
    else:
        before = buckets[bucket]
        while rows[before].chain != at:
            before = rows[before].chain
        rows[before].chain = row.chain
    if lane.unsaved == at:
        lane.unsaved = row.next
    lane.head = row.next
    lane.closed += 1
    row.flags, row.next, totals.free = 0, totals.free, at
    totals.rows -= 1


@kernel
def mark(book: Book, at: int, flags: int) -> None:
    """Set flags on a row, and see that the next checkpoint has them."""
    row, totals = book.rows[at], book.totals[0]
    if row.flags & SAVED and not row.flags & CHANGED:
        book.changes[totals.changes] = at
        totals.changes += 1
        row.flags |= CHANGED
    row.flags |= flags


@kernel
def rehash(book: Book) -> None:
    """Put every row into the buckets, which must be empty."""
    rows, buckets = book.rows, book.buckets
    for lane in book.lanes[: book.totals[0].lanes]:
        at = lane.head
        while at != NONE:
            bucket = bucket_of(buckets, rows[at].key, rows[at].check)
            rows[at].chain, buckets[bucket] = buckets[bucket], at
            at = rows[at].next


@kernel
def take_unsaved(book: Book, number: int, taken: Array) -> int:
    """Copy out as many of a lane's unsaved rows as fit in `taken`, and mark them saved."""
    rows, lane = book.rows, book.lanes[number]
    count = 0
    while lane.unsaved != NONE and count < len(taken):
        row = rows[lane.unsaved]
        taken[count] = row
        taken[count].next = taken[count].chain = 0
        row.flags |= SAVED
        lane.unsaved = row.next
        count += 1
    return count


@kernel
def take_changed(book: Book, taken: Array) -> int:
    """Copy out the saved rows that have changed since. The copies keep the CHANGED flag."""
    count = 0
    for at in book.changes[: book.totals[0].changes]:
        row = book.rows[at]
        if row.flags & CHANGED:
            taken[count] = row
            row.flags &= ~CHANGED
            count += 1
    book.totals[0].changes = 0
    return count


@kernel
def put_back(book: Book, number: int, saved: Array, closed: int) -> None:
    """Reopen a lane's saved rows, but for the first `closed`, and apply the saved changes."""
    rows, buckets = book.rows, book.buckets
    for row in saved:
        if row.flags & CHANGED:
            first = buckets[bucket_of(buckets, row.key, row.check)]
            at = next_with(rows, first, row.key, row.check)
            while at != NONE:
                same = rows[at].time == row.time and rows[at].arm == row.arm
                if same and rows[at].flags & KIND == row.flags & KIND:
                    rows[at].flags = row.flags & ~(SAVED | CHANGED)
                at = next_with(rows, rows[at].chain, row.key, row.check)
        elif closed > 0:
            closed -= 1
        else:
            open_row(rows, buckets, book.lanes, book.totals[0], number, row)
