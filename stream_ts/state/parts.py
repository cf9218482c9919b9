"""An engine taken apart into experiments that stand alone, to be put into any other engine."""

from collections.abc import Iterator, Mapping

import cramjam
import msgspec
import numpy as np

from stream_ts.engine.engine import Engine
from stream_ts.engine.parked import ParkedEvent
from stream_ts.errors import check_version
from stream_ts.join.layout import EARLY_IMPRESSION, EARLY_REWARD, OUTCOMES, WAITING
from stream_ts.join.saving import Saved

VERSION = 1


class _Versioned(msgspec.Struct):
    version: int


class _Part(_Versioned):
    """`windows` has the length of each queue that its rows name. `parked` is JSON."""

    name: str
    buffers: list[bytes]  # There are none if events wait for an experiment that is not there.
    windows: dict[int, int]
    row_count: int
    rows: bytes
    parked: bytes


def take_apart(engine: Engine) -> Iterator[tuple[str, bytes]]:
    """Each experiment's name, and its settings, counts, learner, open rows and parked events."""
    engine.store.compact()
    every = Saved.joined(list(engine.store.all_chunks())).sorted_by("experiment")
    numbers, ends = every.rows["experiment"].copy(), np.cumsum([0, *every.rows["next"].tolist()])
    windows = engine.store.arrays["queues"]["window"].tolist()
    for name in engine.experiments.entries | engine.parked.events:
        entry = engine.experiments.entries.get(name)
        first, last = (
            np.searchsorted(numbers, [entry.number, entry.number + 1]) if entry else (0, 0)
        )
        own = Saved(every.rows[first:last], every.notes[ends[first] : ends[last]])
        part = _Part(
            version=VERSION,
            name=name,
            buffers=list(map(bytes, engine.experiments.buffers(entry))) if entry else [],
            windows={queue: windows[queue] for queue in np.unique(own.rows["queue"]).tolist()},
            row_count=len(own.rows),
            rows=own.to_bytes(),
            parked=msgspec.json.encode(engine.parked.events.get(name, [])),
        )
        yield name, bytes(cramjam.zstd.compress(msgspec.msgpack.encode(part)))


def put_in(engine: Engine, *parts: bytes) -> None:
    """Give an engine all its parts in one call, so that their windows close in order.

    What waits in them joins its ledger. `carry_over` brings the other entries.
    """
    store, saved = engine.store, []
    for packed in parts:
        content = cramjam.zstd.decompress(packed)
        check_version(
            "an experiment's backup",
            msgspec.msgpack.decode(content, type=_Versioned).version,
            VERSION,
        )
        part = msgspec.msgpack.decode(content, type=_Part)
        for event in msgspec.json.decode(part.parked, type=list[ParkedEvent]):
            engine.read += engine.parked.add(part.name, event)
        if part.buffers:
            own = Saved.from_bytes(part.rows, part.row_count)
            own.rows["experiment"], old = (
                engine.experiments.load(part.buffers).number,
                own.rows["queue"].copy(),
            )
            for queue, window in part.windows.items():
                own.rows["queue"][old == queue] = store.queue(window)
            saved.append(own)
    every = Saved.joined(saved).sorted_by("time")
    store.put_back(every)
    waiting = int(np.isin(every.rows["kind"], (EARLY_REWARD, EARLY_IMPRESSION)).sum())
    store.fields["ledger"][WAITING] += waiting
    engine.read += waiting


def carry_over(engine: Engine, ledger: Mapping[str, int], watermark: int) -> None:
    """Add the events that other engines have done with to the ledger, and go on from their time."""
    for outcome, name in enumerate(OUTCOMES):
        if outcome != WAITING:
            engine.store.fields["ledger"][outcome] += ledger.get(name, 0)
            engine.read += ledger.get(name, 0)
    engine.advance(watermark)
