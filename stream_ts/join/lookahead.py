"""Have the processor fetch the rows that coming events will look for, while it works on this one.

Looking an id up is otherwise two or three waits for memory, and they cost more than the choice.
"""

import numpy as np

from stream_ts.arrays import NONE, prefetch
from stream_ts.compiled import Array, Record, kernel
from stream_ts.join.layout import ROW, buckets_of, rows_of
from stream_ts.join.rows import bucket_of

# How many events ahead of its use each step is taken: the bucket, its first row, and its second.
_BUCKET, _FIRST, _SECOND = 9, 6, 3
_ROW_BYTES = ROW.itemsize


@kernel
def _fetch_row(store: Record, at: int) -> None:
    if at != NONE:
        prefetch(store.rows[0] + _ROW_BYTES * at)
        prefetch(store.rows[0] + _ROW_BYTES * (at + 1) - 1)


@kernel
def fetch_bucket(store: Record, experiment: int, key: np.uint64) -> None:
    prefetch(store.buckets[0] + 4 * bucket_of(store, experiment, key))


@kernel
def _bucket(store: Record, events: Array, hashes: Array, index: int) -> int:
    return bucket_of(store, events[index].experiment, hashes[index].key)


@kernel
def look_ahead(store: Record, events: Array, hashes: Array, index: int) -> None:
    """`hashes` has the hash of each event's id, and `index` is that of the event in hand."""
    if index + _BUCKET < len(events):
        buckets = buckets_of(store)
        fetch_bucket(store, events[index + _BUCKET].experiment, hashes[index + _BUCKET].key)
        _fetch_row(store, buckets[_bucket(store, events, hashes, index + _FIRST)])
        first = buckets[_bucket(store, events, hashes, index + _SECOND)]
        if first != NONE:
            _fetch_row(store, rows_of(store)[first].chain)
