"""Carry events to their experiment's partition, exactly once.

Events from a wrong partition, or from a source topic, are packed into routed records, which are
written to the right partition of the events topic. So that partition's log alone fixes the order in
which its engine sees events. A routed record says where its events came from, so that a second copy
is dropped, and which offset was sent before them, so that none is taken out of turn.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import msgspec
from xxhash import xxh32_intdigest

from stream_ts import limits
from stream_ts.engine.batch import Batch
from stream_ts.errors import Refused
from stream_ts.events.codec import UNREADABLE, decode_all, encode
from stream_ts.events.translation import OVERHEAD_BYTES, Envelope, Translator

VERSION = 1
PREFIX = b'{"type":"routed"'
# The origin of the routed records with which `restore` starts an events topic.
BACKUP = "(backup)"
# Ends the message of a refusal whose record was too long to carry whole.
CUT_SHORT = " (only the start of the record is kept here)"
# In base64, this and the most that one more offset can add stay under Kafka's default of 1 MB.
_FULL_BYTES = 192 * 1024
_MESSAGE_CHARS = 450


class Records(NamedTuple):
    """Consecutive records of one partition. The next fetch starts at `end`."""

    offsets: Sequence[int]
    times: Sequence[int]
    values: Sequence[bytes | None]
    end: int

    def split(self, offset: int) -> tuple["Records", "Records"]:
        """Those before an offset, and the rest."""
        (offsets, times, values, end), at = self, bisect_left(self.offsets, offset)
        before = Records(offsets[:at], times[:at], values[:at], min(offset, end))
        return before, Records(offsets[at:], times[at:], values[at:], end)

    def checksum(self, index: int) -> int:
        """Of one record's value and time, to know it again."""
        return xxh32_intdigest(self.values[index] or b"", self.times[index] & 0xFFFFFFFF)

    def without(self, skipped: Collection[int]) -> "Records":
        offsets, times, values, end = self
        kept = [at for at, offset in enumerate(offsets) if offset not in skipped]
        return Records(
            [offsets[at] for at in kept],
            [times[at] for at in kept],
            [values[at] for at in kept],
            end,
        )


class Routed(msgspec.Struct, tag_field="type", tag="routed"):
    """`after` is the last offset that was sent the same way before, or -1."""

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


_decode = msgspec.json.Decoder(Routed).decode


@lru_cache(maxsize=1 << 17)
def home_of(experiment: str, partitions: int) -> int:
    """Where Java's default partitioner puts a record keyed by the experiment's name."""
    from aiokafka.partitioner import murmur2  # `Engine` alone needs no Kafka library.

    return int(murmur2(experiment.encode()) & 0x7FFFFFFF) % partitions


def input_name(topic: str, partition: int) -> str:
    return f"{topic}:{partition}"


class Router:
    """Packs what one input partition has for others. `sent` has the last offset for each."""

    def __init__(self, topic: str, partition: int, partitions: int) -> None:
        self.topic, self.partition, self.partitions = topic, partition, partitions
        self.sent = [-1] * partitions
        self.counted: list[list[int]] = []  # As in `Progress`.
        self._open: dict[int, Routed] = {}
        self._bytes = [0] * partitions
        self._sealed: list[tuple[int, bytes]] = []

    def add(self, home: int, offset: int, time: int, raw: bytes) -> Routed:
        """The events of one offset stay together."""
        routed = self._open.get(home)
        if routed is None or (self._bytes[home] > _FULL_BYTES and offset != self.sent[home]):
            if routed is not None:
                self._sealed.append((home, encode(routed)))
            routed = Routed(VERSION, self.topic, self.partition, self.sent[home])
            self._open[home], self._bytes[home] = routed, 0
        routed.offsets.append(offset)
        routed.times.append(time)
        routed.events.append(raw)
        self.sent[home] = offset
        self._bytes[home] += len(raw) + OVERHEAD_BYTES
        return routed

    def refuse(
        self, offset: int, time: int, raw: bytes | None, why: Refused, used: int = 0
    ) -> None:
        """Have a record counted and published as a reject. Its events take `used` bytes."""
        home, kept = self.partition % self.partitions, (raw or b"")[: limits.EVENT_BYTES - used]
        message = why.message[:_MESSAGE_CHARS] + CUT_SHORT * (len(kept) < len(raw or b""))
        routed = self.add(home, offset, time, kept)
        routed.refused[len(routed.events) - 1] = why.reason, message
        self._bytes[home] += len(encode(message)) + OVERHEAD_BYTES

    def add_source(
        self, translator: Translator, records: Records, envelopes: Mapping[int, Envelope]
    ) -> None:
        """Add the events that a source topic's records stand for. `envelopes` are by offset."""
        add, translate, partitions = self.add, translator.translate, self.partitions
        counted_to = max(map(max, self.counted), default=-1)
        for offset, time, raw in zip(records.offsets, records.times, records.values, strict=True):
            events, refusal = translate(raw, time, envelopes.get(offset))
            if offset <= counted_to:
                events = [one for one in events if not self._is_counted(offset, one[0])]
                refusal = None if self._is_counted(offset, None) else refusal
            for experiment, event in events:
                add(home_of(experiment, partitions), offset, time, event)
            if refusal:
                used = sum(len(event) + OVERHEAD_BYTES for _, event in events)
                self.refuse(offset, time, raw, refusal, min(used, limits.EVENT_BYTES))

    def _is_counted(self, offset: int, experiment: str | None) -> bool:
        """Whether an install that was backed up had this event, or for None, this reject."""
        for last in self.counted:
            count = len(last)
            home = self.partition % count if experiment is None else home_of(experiment, count)
            if offset <= last[home]:
                return True
        return False

    def rewind(self, offset: int, home: int, after: int) -> None:
        """Get ready to route again from an offset, because `home` has nothing past `after`."""
        self.sent = [min(last, offset - 1) for last in self.sent]
        self.sent[home] = after

    def take(self) -> list[tuple[int, bytes]]:
        """The records packed so far, in order, each with the partition that it goes to."""
        sealed = self._sealed + [(home, encode(routed)) for home, routed in self._open.items()]
        self._sealed, self._open = [], {}
        return sealed


def receive(raw: bytes, landed: int, received: dict[str, int]) -> Routed | Refused:
    """A routed record with only its new events. `received` has the last offset of each input."""
    try:
        routed = _decode(raw)
    except UNREADABLE as error:
        return Refused("bad_event", f'the type "routed" is for workers\' own use: {error}')
    if routed.version > VERSION:
        return Refused("bad_event", "a later release routed these events: upgrade every worker")
    name = input_name(routed.topic, routed.partition)
    last = received.get(name, -1)
    # If an earlier record is missing, both will be sent again: see `watermark.Gap`.
    seen = len(routed.offsets) if routed.after > last else bisect_right(routed.offsets, last)
    del routed.offsets[:seen], routed.times[:seen], routed.events[:seen]
    kept = range(seen, seen + len(routed.offsets))
    routed.refused = {index - seen: why for index, why in routed.refused.items() if index in kept}
    if routed.offsets:
        received[name] = routed.offsets[-1]
        if not 0 <= min(routed.times) <= max(routed.times) <= landed:
            routed.times = [time if 0 <= time < landed else landed for time in routed.times]
    return routed


def open_routed(raw: bytes, landed: int, received: dict[str, int]) -> Batch | Refused:
    """A routed record's new events, decoded."""
    if isinstance(routed := receive(raw, landed, received), Refused):
        return routed
    raws, offsets, refused = routed.events, routed.offsets, routed.refused
    events = decode_all(
        [b"" if i in refused else r for i, r in enumerate(raws)] if refused else raws
    )
    for index, why in refused.items():
        events[index] = Refused(*why)
    place = {"topic": routed.topic, "partition": routed.partition}
    return Batch(raws, events, lambda at: place | {"offset": offsets[at]}, routed.times)
