"""Copy rows out of the pool with their notes, and put them back."""

from typing import NamedTuple

import numpy as np

from stream_ts.arrays import NONE, view
from stream_ts.compiled import Array, Record, kernel
from stream_ts.join.layout import CHANGED, NOTED, ROW, SAVED, SPENT, queues_of, rows_of
from stream_ts.join.notes import copy_words, free_note, resize_note, words_of
from stream_ts.join.rows import (
    enqueue,
    fetch_bucket,
    file_row,
    first_with,
    new_row,
    next_alike,
    unfile_row,
)

_AHEAD = 24  # A queue's rows mostly lie one after another.


class Saved(NamedTuple):
    """Rows, and their notes one after another. Each row's `next` is its note's length."""

    rows: Array
    notes: Array

    @classmethod
    def joined(cls, parts: "list[Saved]") -> "Saved":
        rows, notes = zip((np.zeros(0, ROW), np.zeros(0, np.uint64)), *parts, strict=True)
        return cls(np.concatenate(rows, dtype=ROW), np.concatenate(notes))

    @classmethod
    def from_bytes(cls, content: bytes | memoryview, rows: int) -> "Saved":
        words = np.frombuffer(bytearray(content), np.uint64)
        end = rows * ROW.itemsize // 8
        return cls(words[:end].view(ROW), words[end:])

    @property
    def size(self) -> int:
        return self.rows.nbytes + self.notes.nbytes

    def to_bytes(self) -> bytes:
        return b"".join([self.rows.view(np.uint8).data, self.notes.data])

    def only(self, kept: Array) -> "Saved":
        return Saved(self.rows[kept], self.notes[np.repeat(kept, self.rows["next"])])

    def sorted_by(self, field: str) -> "Saved":
        values = self.rows[field]
        of_words = np.repeat(values, self.rows["next"])
        return Saved(
            self.rows[values.argsort(stable=True)], self.notes[of_words.argsort(stable=True)]
        )


@kernel
def _copy_out(store: Record, at: int, rows: Array, notes: Array, count: int, words: int) -> int:
    """Returns how many words there are with this row's, or NONE if it does not fit.

    The rows and notes together take no more than `notes` could by itself.
    """
    note = words_of(store, at)
    if (count + 1) * rows.itemsize + 8 * (words + len(note)) > 8 * len(notes) or count == len(rows):
        return NONE
    rows[count] = rows_of(store)[at]
    rows[count].next, rows[count].chain = len(note), 0
    copy_words(note, notes[words:])
    return words + len(note)


@kernel
def copy_queue(
    stores: Array, at: int, saves: bool, rows: Array, notes: Array
) -> tuple[int, int, int]:
    """Copy rows from `at` on. Returns how many, their notes' words, and the row that comes next."""
    store, count, words = stores[0], 0, 0
    while at != NONE:
        more = _copy_out(store, at, rows, notes, count, words)
        if more == NONE:
            break
        rows[count].flags &= ~(SAVED | CHANGED)
        row = rows_of(store)[at]
        if saves:
            row.flags = row.flags & ~CHANGED | SAVED
        at, count, words = row.next, count + 1, more
    return count, words, at


@kernel
def copy_changed(stores: Array, rows: Array, notes: Array) -> tuple[int, int]:
    """Copy as many as fit of the saved rows that have changed. The copies are flagged CHANGED."""
    store, count, words = stores[0], 0, 0
    changes = view(store.changes[0], store.changes[1], np.int32)
    while store.change_count:
        at = changes[store.change_count - 1]
        if rows_of(store)[at].flags & CHANGED:
            more = _copy_out(store, at, rows, notes, count, words)
            if more == NONE:
                break
            rows_of(store)[at].flags &= ~CHANGED
            count, words = count + 1, more
        store.change_count -= 1
    return count, words


@kernel
def _put_note(store: Record, at: int, note: Array) -> None:
    free_note(store, at)
    if len(note):
        resize_note(store, at, len(note))
        copy_words(note, words_of(store, at))


@kernel
def _apply_change(store: Record, saved: Record, note: Array) -> None:
    """Rows that are alike in all that is compared here always change together."""
    at = first_with(store, saved.experiment, saved.key, saved.check)
    while at != NONE:
        row, following = rows_of(store)[at], next_alike(store, at)
        is_alike = row.kind == saved.kind and row.time == saved.time and row.arm == saved.arm
        if is_alike and row.number == saved.number:
            _put_note(store, at, note)
            row.flags = saved.flags & ~(SAVED | CHANGED)
            if row.flags & SPENT:
                unfile_row(store, at)
        at = following


@kernel
def put_back(stores: Array, rows: Array, notes: Array, closed: int) -> None:
    """Reopen saved rows, but for the first `closed`, and apply saved changes."""
    store, words = stores[0], 0
    for saved in rows:
        note = notes[words : words + saved.next]
        words += saved.next
        if saved.flags & CHANGED:
            _apply_change(store, saved, note)
        elif closed > 0:
            closed -= 1
        else:
            at = new_row(store)
            rows_of(store)[at] = saved
            rows_of(store)[at].flags &= ~NOTED
            _put_note(store, at, note)
            enqueue(store, at, saved.queue)


@kernel
def refile(stores: Array) -> None:
    """Put every row into the buckets, which must be empty."""
    store = stores[0]
    for queue in queues_of(store):
        at = queue.head
        while at != NONE:
            soon = rows_of(store)[min(at + _AHEAD, store.touched_rows - 1)]
            fetch_bucket(store, soon.experiment, soon.key)
            if not rows_of(store)[at].flags & SPENT:
                file_row(store, at)
            at = rows_of(store)[at].next
