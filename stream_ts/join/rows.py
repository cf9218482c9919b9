"""The pool of open rows: a hash table by id, and a queue for each length of window."""

import numpy as np

from stream_ts.arrays import NONE, clear, prefetch, view
from stream_ts.compiled import Record, kernel
from stream_ts.join.layout import (
    CHANGED,
    RENEWED,
    SAVED,
    SPENT,
    buckets_of,
    joins_of,
    queues_of,
    rows_of,
)
from stream_ts.join.notes import free_note, note_of, pass_note


@kernel
def bucket_of(store: Record, experiment: int, key: np.uint64) -> int:
    spread = np.uint64(experiment) * np.uint64(0x9E3779B1)
    return np.int64((key + spread) & np.uint64(store.buckets[1] - 1))  # type: ignore[return-value]


@kernel
def fetch_bucket(store: Record, experiment: int, key: np.uint64) -> None:
    prefetch(store.buckets[0] + 4 * bucket_of(store, experiment, key))


@kernel
def _search(store: Record, at: int, experiment: int, key: np.uint64, check: int) -> int:
    rows = rows_of(store)
    while at != NONE:
        row = rows[at]
        if row.key == key and row.check == check and row.experiment == experiment:
            break
        at = row.chain
    return at


@kernel
def first_with(store: Record, experiment: int, key: np.uint64, check: int) -> int:
    """A row that is filed under this id or user, or NONE. They come in no fixed order."""
    first = buckets_of(store)[bucket_of(store, experiment, key)]
    return _search(store, first, experiment, key, check)


@kernel
def next_alike(store: Record, at: int) -> int:
    row = rows_of(store)[at]
    return _search(store, row.chain, row.experiment, row.key, row.check)


@kernel
def start_of(store: Record, at: int) -> int:
    row = rows_of(store)[at]
    return int(note_of(store, at).start if row.flags & RENEWED else row.time)


@kernel
def end_of(store: Record, at: int) -> int:
    """When a row's window closes."""
    row = rows_of(store)[at]
    return int(row.time + queues_of(store)[row.queue].window)


@kernel
def is_near(store: Record, at: int, time: int) -> bool:
    """Whether a time is less than a window from a row, on either side."""
    window = queues_of(store)[rows_of(store)[at].queue].window
    return bool(start_of(store, at) - window < time < end_of(store, at))


@kernel
def file_row(store: Record, at: int) -> None:
    row, buckets = rows_of(store)[at], buckets_of(store)
    bucket = bucket_of(store, row.experiment, row.key)
    row.chain, buckets[bucket] = buckets[bucket], at


@kernel
def unfile_row(store: Record, at: int) -> None:
    rows, buckets = rows_of(store), buckets_of(store)
    bucket = bucket_of(store, rows[at].experiment, rows[at].key)
    if buckets[bucket] == at:
        buckets[bucket] = rows[at].chain
    else:
        before = buckets[bucket]
        while rows[before].chain != at:
            before = rows[before].chain
        rows[before].chain = rows[at].chain


@kernel
def new_row(store: Record) -> int:
    """A zeroed row, for `enqueue` once it is filled in. There must be room."""
    at = store.free_row
    if at == NONE:
        at = store.touched_rows
        store.touched_rows += 1
    else:
        store.free_row = rows_of(store)[at].next
    clear(rows_of(store)[at])
    return int(at)


@kernel
def enqueue(store: Record, at: int, number: int) -> None:
    rows, queue = rows_of(store), queues_of(store)[number]
    row = rows[at]
    row.queue, row.next = number, NONE
    if queue.head == NONE:
        queue.head = at
        store.due = min(store.due, row.time + queue.window)
    else:
        rows[queue.tail].next = at
    if queue.unsaved == NONE:
        queue.unsaved = at
    queue.tail = at
    queue.opened += 1
    store.open_rows += 1
    joins_of(store)[row.experiment].rows += 1
    if not row.flags & SPENT:
        file_row(store, at)


@kernel
def open_row(
    store: Record, kind: int, experiment: int, key: np.uint64, check: int, time: int
) -> int:
    at = new_row(store)
    row = rows_of(store)[at]
    row.kind, row.experiment, row.key, row.check, row.time = kind, experiment, key, check, time
    enqueue(store, at, joins_of(store)[experiment].queue)
    return at


@kernel
def drop_first(store: Record, queue: Record) -> None:
    """Free a queue's oldest row."""
    at = queue.head
    row = rows_of(store)[at]
    if not row.flags & SPENT:
        unfile_row(store, at)
    free_note(store, at)
    if queue.unsaved == at:
        queue.unsaved = row.next
    queue.head = row.next
    queue.closed += 1
    joins_of(store)[row.experiment].rows -= 1
    row.flags, row.next, store.free_row = SPENT, store.free_row, at
    store.open_rows -= 1


@kernel
def mark(store: Record, at: int, flags: int) -> None:
    """Set flags on a row, and see that the next checkpoint has it and its note as they then are."""
    row = rows_of(store)[at]
    if row.flags & SAVED and not row.flags & CHANGED:
        view(store.changes[0], store.changes[1], np.int32)[store.change_count] = at
        store.change_count += 1
        row.flags |= CHANGED
    row.flags |= flags


@kernel
def spend(store: Record, at: int) -> None:
    """Have done with a row before its window ends."""
    unfile_row(store, at)
    free_note(store, at)
    mark(store, at, SPENT)


@kernel
def renew(store: Record, old: int, time: int) -> int:
    """Start a NOTED row's window again. Returns the row that takes its place."""
    rows, at = rows_of(store), new_row(store)
    rows[at] = rows[old]
    rows[at].time, rows[at].flags = time, rows[old].flags & ~(SAVED | CHANGED) | RENEWED
    pass_note(store, old, at)
    spend(store, old)
    enqueue(store, at, joins_of(store)[rows[at].experiment].queue)
    return at
