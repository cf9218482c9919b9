"""Notes: what a row needs beyond its 48 bytes. Freed ones are kept in a list for each size."""

import numpy as np

from stream_ts.arrays import NONE, clear, view
from stream_ts.compiled import Array, Record, kernel
from stream_ts.join.layout import NOTE, NOTE_WORDS, NOTED, PAYMENT, PAYMENT_WORDS, rows_of

# Up to this many words a note takes the next even number, and beyond it the next power of two.
_EXACT_WORDS = 32


@kernel
def _size(length: int) -> tuple[int, int]:
    """Which free list a note belongs to, and the words that it takes."""
    if length <= _EXACT_WORDS:
        return (length + 1) // 2, (length + 1) // 2 * 2
    size, words = _EXACT_WORDS // 2, _EXACT_WORDS
    while words < length:
        size, words = size + 1, 2 * words
    return size, words


@kernel
def _pool(store: Record) -> Array:
    return view(store.notes[0], store.notes[1], np.uint64)


@kernel
def _places(store: Record) -> Array:
    return view(store.note_places[0], store.note_places[1], np.uint32)


@kernel
def note_of(store: Record, at: int) -> Record:
    """The header of a NOTED row's note. It moves when the note is resized."""
    return view(store.notes[0] + 16 * np.int64(_places(store)[at]), 1, NOTE)[0]


@kernel
def words_of(store: Record, at: int) -> Array:
    """A row's whole note, or nothing."""
    if not rows_of(store)[at].flags & NOTED:
        return _pool(store)[:0]
    start = 2 * np.int64(_places(store)[at])
    return _pool(store)[start : start + note_of(store, at).length]


@kernel
def features_of(store: Record, at: int) -> tuple[Array, Array]:
    """The features of a decision's request, and those of its arm for that request."""
    if at == NONE or not rows_of(store)[at].flags & NOTED:
        return _pool(store)[:0], _pool(store)[:0]
    note, words = note_of(store, at), words_of(store, at)
    middle = NOTE_WORDS + note.features
    return words[NOTE_WORDS:middle], words[middle : middle + note.own_features]


@kernel
def payments_of(store: Record, at: int) -> Array:
    """In order of time."""
    if not rows_of(store)[at].flags & NOTED:
        return view(0, 0, PAYMENT)
    note = note_of(store, at)
    first = NOTE_WORDS + np.int64(note.features) + note.own_features
    start = 2 * np.int64(_places(store)[at]) + first
    return view(store.notes[0] + 8 * start, (note.length - first) // PAYMENT_WORDS, PAYMENT)


@kernel
def free_note(store: Record, at: int) -> None:
    row = rows_of(store)[at]
    if row.flags & NOTED:
        size, start = _size(note_of(store, at).length)[0], 2 * np.int64(_places(store)[at])
        view(store.notes[0], store.notes[1], np.int64)[start] = store.free_notes[size]
        store.free_notes[size] = start
        row.flags &= ~NOTED


@kernel
def resize_note(store: Record, at: int, length: int) -> Record:
    """Give a row a note of this length, with as much of its old one as fits. There must be room."""
    row, old = rows_of(store)[at], words_of(store, at)
    size, words = _size(length)
    if len(old) == 0 or _size(len(old))[0] != size:
        start = store.free_notes[size]
        if start == NONE:
            start = store.note_words
            store.note_words += words
            store.longest_note = max(store.longest_note, words)
        else:
            store.free_notes[size] = view(store.notes[0], store.notes[1], np.int64)[start]
        copy_words(old[:length], _pool(store)[start:])
        free_note(store, at)
        _places(store)[at] = start // 2
        row.flags |= NOTED
    note = note_of(store, at)
    if len(old) == 0:
        clear(note)
        note.start = row.time
    note.length = length
    return note


@kernel
def ensure_note(store: Record, at: int) -> Record:
    return resize_note(store, at, max(NOTE_WORDS, len(words_of(store, at))))


@kernel
def pass_note(store: Record, source: int, target: int) -> None:
    """Hand a note to a row that has none."""
    rows = rows_of(store)
    _places(store)[target] = _places(store)[source]
    rows[target].flags |= rows[source].flags & NOTED
    rows[source].flags &= ~NOTED


@kernel
def set_features(store: Record, at: int, features: Array, own_features: Array) -> None:
    """Replace the features in a row's note, and keep its payments."""
    words = words_of(store, at)
    payments = words[len(words) - len(payments_of(store, at)) * PAYMENT_WORDS :].copy()
    middle = NOTE_WORDS + len(features)
    end = middle + len(own_features)
    note = resize_note(store, at, end + len(payments))
    note.features, note.own_features = len(features), len(own_features)
    words = words_of(store, at)
    copy_words(features, words[NOTE_WORDS:])
    copy_words(own_features, words[middle:])
    copy_words(payments, words[end:])


@kernel
def copy_words(source: Array, target: Array) -> None:
    for index in range(len(source)):
        target[index] = source[index]
