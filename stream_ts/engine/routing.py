"""Carry events to their experiment's partition, exactly once.

Events from a wrong partition, or from a source topic, are packed into parcels that are written to
the right partition of the events topic. So that partition's log alone fixes the order in which its
engine sees events. A parcel may be written twice, and says where its events came from so that the
second copy is dropped.
"""

from bisect import bisect_right
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import msgspec

from stream_ts import limits
from stream_ts.engine.batch import Batch
from stream_ts.errors import Refused
from stream_ts.events.codec import UNREADABLE, decode_all, encode
from stream_ts.events.sources import Source, translate

VERSION = 1
PREFIX = b'{"type":"routed"'
# In base64, this and one event of the largest size stay under Kafka's default limit of 1 MB.
_PARCEL_BYTES = 192 * 1024


class Records(NamedTuple):
    """Consecutive records of one partition. The next fetch starts at `end`."""

    offsets: Sequence[int]
    times: Sequence[int]
    values: Sequence[bytes | None]
    end: int


class Parcel(msgspec.Struct, tag_field="type", tag="routed"):
    """`after` is the last offset that this writer sent the same way before, or -1."""

    version: int
    topic: str
    partition: int
    after: int
    offsets: list[int] = []
    times: list[int] = []
    events: list[bytes] = []
    refused: dict[int, tuple[str, str]] = {}  # By index: a reason and a message.

    def __post_init__(self) -> None:
        if not len(self.offsets) == len(self.times) == len(self.events):
            raise ValueError("offsets, times and events must have the same length")


_decode = msgspec.json.Decoder(Parcel).decode


@lru_cache(maxsize=1 << 17)
def home_of(experiment: str, partitions: int) -> int:
    """Where Java's default partitioner puts a record keyed by the experiment's name."""
    from aiokafka.partitioner import murmur2  # `Engine` alone needs no Kafka library.

    return int(murmur2(experiment.encode()) & 0x7FFFFFFF) % partitions


class Router:
    """Packs what one input partition has for other partitions."""

    def __init__(self, topic: str, partition: int, partitions: int) -> None:
        self.topic, self.partition, self.partitions = topic, partition, partitions
        self._last = [-1] * partitions
        self._open: dict[int, Parcel] = {}
        self._bytes = [0] * partitions
        self._sealed: list[tuple[int, bytes]] = []

    def add(self, home: int, offset: int, time: int, raw: bytes) -> Parcel:
        parcel = self._open.get(home)
        if parcel is None or (self._bytes[home] > _PARCEL_BYTES and offset != self._last[home]):
            if parcel is not None:
                self._sealed.append((home, encode(parcel)))
            parcel = Parcel(VERSION, self.topic, self.partition, self._last[home])
            self._open[home], self._bytes[home] = parcel, 0
        parcel.offsets.append(offset)
        parcel.times.append(time)
        parcel.events.append(raw)
        self._last[home] = offset
        self._bytes[home] += len(raw) + 24
        return parcel

    def add_source(self, sources: list[Source], records: Records) -> None:
        """Add the events that a source topic's records stand for."""
        for offset, time, raw in zip(records.offsets, records.times, records.values, strict=True):
            for event in translate(sources, raw, time):
                if isinstance(event, Refused):
                    kept = (raw or b"")[: limits.EVENT_BYTES]
                    parcel = self.add(self.partition % self.partitions, offset, time, kept)
                    parcel.refused[len(parcel.events) - 1] = event.reason, event.message
                    self._bytes[self.partition % self.partitions] += 2 * len(event.message)
                else:
                    self.add(home_of(event[0], self.partitions), offset, time, event[1])

    def take(self) -> list[tuple[int, bytes]]:
        """The parcels packed so far, in order, each with the partition that it goes to."""
        sealed = self._sealed + [(home, encode(parcel)) for home, parcel in self._open.items()]
        self._sealed, self._open = [], {}
        return sealed


def open_parcel(raw: bytes, landed: int, marks: dict[str, int]) -> Batch | Refused:
    """A parcel's new events. `marks` has the last offset seen of each origin."""
    try:
        parcel = _decode(raw)
    except UNREADABLE as error:
        return Refused("bad_event", f'the type "routed" is for workers\' own use: {error}')
    if parcel.version > VERSION:
        return Refused("bad_event", "a later release routed these events: upgrade every worker")
    origin = f"{parcel.topic}:{parcel.partition}"
    mark = marks.get(origin, -1)
    # If an earlier parcel is missing, its writer has failed, and the next will send both again.
    seen = len(parcel.offsets) if parcel.after > mark else bisect_right(parcel.offsets, mark)
    offsets, raws = parcel.offsets[seen:], parcel.events[seen:]
    if offsets:
        marks[origin] = offsets[-1]
    events = decode_all(raws)
    for index, why in parcel.refused.items():
        if seen <= index < len(parcel.events):
            events[index - seen] = Refused(*why)
    place = {"topic": parcel.topic, "partition": parcel.partition}
    times = [time if 0 <= time < landed else landed for time in parcel.times[seen:]]
    return Batch(raws, events, lambda index: place | {"offset": offsets[index]}, times)
