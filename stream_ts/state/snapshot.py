"""A shard's state as bytes, and back. `checkpoint.py` cuts these up and stores them."""

from collections.abc import Iterable, Iterator
from itertools import accumulate, pairwise
from typing import Any

import msgspec
import numpy as np

from stream_ts.engine.parked import Parked, ParkedEvent
from stream_ts.engine.shard import Shard
from stream_ts.join.layout import CHANGED
from stream_ts.join.saving import Saved

# Experiments are saved in groups, by number. A group is looked at only if one of them has changed.
_GROUP = 64
_PARKED = "parked"

# A chunk as it is stored: its queue, how many rows that had opened by its end, its rows, its bytes.
StoredChunk = tuple[int, int, int, bytes]


class Summary(msgspec.Struct):
    """The small part of the state. `queues` has each one's window and count of closed rows.

    The fields that have defaults are absent from version 1.
    """

    partitions: int
    position: int
    watermark: int
    clock: int
    read: int
    ledger: list[int]
    received: dict[str, int] = msgspec.field(name="marks")
    queues: list[tuple[int, int]] = msgspec.field(name="lanes")
    numbers: int = 0  # How many experiments have been given.
    rules: int = 1
    rules_from: int | None = None
    extra: dict[str, int] = {}


def summary_of(shard: Shard) -> Summary:
    engine, store = shard.engine, shard.engine.store
    return Summary(
        partitions=shard.router.partitions,
        position=shard.position,
        watermark=engine.watermark,
        clock=int(store.fields["clock"]),
        read=engine.read,
        ledger=store.fields["ledger"].tolist(),
        received=dict(shard.received),
        queues=store.arrays["queues"][["window", "closed"]].tolist(),
        numbers=len(engine.experiments.numbered),
        rules=engine.rules,
        rules_from=shard.rules_from,
        extra=dict(shard.extra),
    )


class Sections:
    """All but the summary and the rows: the parked events, and each group of experiments."""

    def __init__(self, shard: Shard) -> None:
        self._engine, self._parked = shard.engine, -1
        shard.engine.experiments.places["unsaved"] = True

    def changed(self) -> Iterator[tuple[str, list[Any]]]:
        """Each section that may have changed since the last call. An emptied one has no buffers."""
        experiments, parked = self._engine.experiments, self._engine.parked
        if self._parked != parked.revision:
            self._parked = parked.revision
            yield _PARKED, [msgspec.json.encode(parked.events)]
        unsaved = experiments.places["unsaved"][: len(experiments.numbered)]
        groups = np.unique(np.flatnonzero(unsaved) // _GROUP).tolist()
        unsaved[:] = False
        for group in groups:
            entries = filter(None, experiments.numbered[group * _GROUP : (group + 1) * _GROUP])
            own = {entry.number: experiments.buffers(entry) for entry in entries}
            # A line that gives the length of each experiment's buffers, and then the buffers.
            index = msgspec.json.encode({key: list(map(len, own[key])) for key in own}) + b"\n"
            yield (
                str(group),
                [index, *(one for some in own.values() for one in some)] if own else [],
            )


def new_rows(shard: Shard) -> Iterator[tuple[int, int, Saved]]:
    """Rows added or changed since the last call, in chunks.

    Each comes with its queue, and with how many rows that queue had opened by the chunk's end.
    """
    store = shard.engine.store
    changed, queues = list(store.changed_chunks()), store.arrays["queues"]
    with_changes = {queue for saved in changed for queue in np.unique(saved.rows["queue"]).tolist()}
    for queue in sorted({*np.flatnonzero(queues["unsaved"] >= 0).tolist(), *with_changes}):
        chunks = list(store.unsaved_chunks(queue))
        end = int(queues[queue]["opened"]) - sum(len(saved.rows) for saved in chunks)
        for saved in changed:
            if len((own := saved.only(saved.rows["queue"] == queue)).rows):
                yield queue, end, own
        for saved in chunks:
            end += len(saved.rows)
            yield queue, end, saved


def restore_summary(shard: Shard, summary: Summary) -> None:
    engine = shard.engine
    shard.position, shard.received, shard.extra = summary.position, summary.received, summary.extra
    shard.rules_from = summary.position if summary.rules_from is None else summary.rules_from
    engine.read, engine.experiments.rules = summary.read, summary.rules
    for field in ("watermark", "clock", "ledger"):
        engine.store.fields[field] = getattr(summary, field)
    for window, _ in summary.queues:
        engine.store.queue(window)


def restore_chunk(shard: Shard, summary: Summary, queue: int, end: int, saved: Saved) -> None:
    first = end - np.count_nonzero(saved.rows["flags"] & CHANGED == 0)
    shard.engine.store.put_back(saved, int(summary.queues[queue][1] - first))


def restore(
    shard: Shard,
    summary: Summary,
    sections: dict[str, bytes],
    chunks: Iterable[StoredChunk],
    rows: int,
) -> None:
    """Fill a new shard. The chunks hold at most `rows` open rows."""
    engine = shard.engine
    restore_summary(shard, summary)
    engine.parked = Parked(
        msgspec.json.decode(sections.pop(_PARKED), type=dict[str, list[ParkedEvent]])
    )
    for name in sorted(sections, key=int):
        content = sections.pop(name)
        start, whole = content.index(b"\n") + 1, memoryview(content)
        for number, lengths in msgspec.json.decode(
            whole[:start], type=dict[int, list[int]]
        ).items():
            ends = list(accumulate(lengths, initial=start))
            engine.experiments.load([whole[first:last] for first, last in pairwise(ends)], number)
            start = ends[-1]
    engine.experiments.reserve(summary.numbers)
    engine.store.make_room(rows)
    for queue, end, count, content in chunks:
        restore_chunk(shard, summary, queue, end, Saved.from_bytes(content, count))
