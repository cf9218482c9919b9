"""Have the processor fetch what coming events will need, while it works on this one.

Looking an id up is otherwise two or three waits for memory, and they cost more than the choice.
"""

from stream_ts.arrays import NONE, prefetch, view
from stream_ts.choice.layout import POSTERIOR
from stream_ts.compiled import Array, Record, kernel
from stream_ts.engine.layout import PLACE, SKIP
from stream_ts.join.layout import ROW, buckets_of, rows_of
from stream_ts.join.rows import bucket_of, fetch_bucket
from stream_ts.learners.layout import EXPERIMENT, PERIOD, SEGMENT

# Each step needs what the one before it fetched. They are taken this many events ahead.
_FIRST, _SECOND, _THIRD = 9, 6, 3
_FEW_EXPERIMENTS = 128  # These stay in the processor's cache.
_LINE_BYTES, _MOST_ARMS = 64, 16
_ROW_BYTES, _EXPERIMENT_BYTES = ROW.itemsize, EXPERIMENT.itemsize
_SEGMENT_BYTES, _POSTERIOR_BYTES = SEGMENT.itemsize, POSTERIOR.itemsize
_PERIOD_BYTES = PERIOD.itemsize


@kernel
def _fetch(address: int, length: int) -> None:
    for line in range(address & -_LINE_BYTES, address + length, _LINE_BYTES):
        prefetch(line)


@kernel
def _fetch_row(store: Record, at: int) -> None:
    if at != NONE:
        prefetch(store.rows[0] + _ROW_BYTES * at)
        prefetch(store.rows[0] + _ROW_BYTES * (at + 1) - 1)


@kernel
def _fetch_rows(store: Record, events: Array, hashes: Array) -> None:
    """A bucket, then its first row, and then its second."""
    buckets = buckets_of(store)
    fetch_bucket(store, events[_FIRST].experiment, hashes[_FIRST].key)
    _fetch_row(store, buckets[bucket_of(store, events[_SECOND].experiment, hashes[_SECOND].key)])
    first = buckets[bucket_of(store, events[_THIRD].experiment, hashes[_THIRD].key)]
    if first != NONE:
        _fetch_row(store, rows_of(store)[first].chain)


@kernel
def _fetch_experiments(places: Array, events: Array) -> None:
    """An experiment's record, and then the arrays that it leads to."""
    _fetch(places[events[_SECOND].experiment].address, _EXPERIMENT_BYTES)
    if events[_THIRD].kind != SKIP:
        experiment = view(places[events[_THIRD].experiment].address, 1, EXPERIMENT)[0]
        _fetch(experiment.segments, _SEGMENT_BYTES)
        _fetch(experiment.frozen, _POSTERIOR_BYTES * min(experiment.arms, _MOST_ARMS))
        _fetch(experiment.periods + _PERIOD_BYTES * (experiment.period_count - 1), _LINE_BYTES)


@kernel
def look_ahead(machine: Record, store: Record, events: Array, hashes: Array) -> None:
    """`events` begin with the one in hand, and `hashes` are those of their ids."""
    if len(events) > _FIRST:
        _fetch_rows(store, events, hashes)
        if machine.places[1] > _FEW_EXPERIMENTS:
            _fetch_experiments(view(machine.places[0], machine.places[1], PLACE), events)
