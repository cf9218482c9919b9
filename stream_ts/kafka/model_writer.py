"""Turns one partition's models into records of the models topic. `published.py` has the format."""

import asyncio
import logging
import secrets
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import count

import msgspec

from stream_ts.errors import StreamTsError
from stream_ts.kafka.connection import Connection
from stream_ts.kafka.follower import Follower
from stream_ts.kafka.published import (
    PARTITION_KEY,
    VERSION,
    Part,
    Partition,
    Published,
    is_in_bank,
    name_in,
    part_key,
)
from stream_ts.model.model import Model
from stream_ts.state.difference import Sections, difference, pack, sections_of
from stream_ts.state.thinning import is_large, thinned

# In base64 this stays under any topic's limit.
PART_BYTES = 512 * 1024
# A base no longer than this is sent each time, and nothing is kept to compare the next with.
_SMALL_BYTES = 1024
# What a record costs beside its data, with its tombstone.
_OVERHEAD_BYTES = 150
# Differences may outweigh their base this many times. More would slow a reader's start.
RUN_WEIGHT = 3

# In the order to write them. None is a tombstone.
KeyedValues = dict[bytes, bytes | None]

log = logging.getLogger(__name__)


@dataclass(slots=True)
class _Run:
    """`model` and `sections` are what readers have. `room` is the bytes left for differences."""

    name: str
    bank: int
    model: Model
    sections: Sections
    room: int
    parts: int = 0


class ModelWriter:
    """`stored` are the keys that the partition has. Make a new writer if anyone else writes there.

    The first call must be given every model, as it frees whatever else is stored.
    """

    def __init__(self, stored: Iterable[bytes]) -> None:
        self._keys: dict[bytes, set[bytes]] = defaultdict(set)
        for key in stored:
            self._keys[name_in(key)].add(key)
        self._inherited = set(self._keys) - {PARTITION_KEY}
        self._runs: dict[bytes, _Run] = {}

    def records(
        self, models: Iterable[Model], removed: Iterable[str], partition: Partition
    ) -> KeyedValues:
        """What publishes a checkpoint. A name that is both removed and a model's is live."""
        records: KeyedValues = {}
        gone, self._inherited = self._inherited | set(map(str.encode, removed)), set()
        for model in models:
            gone.discard(name := model.name.encode())
            records |= self._difference(name, model) or self._base(name, model)
        for name in sorted(gone):
            self._runs.pop(name, None)
            records |= dict.fromkeys(sorted({name, *self._keys.pop(name, ())}))
        records[PARTITION_KEY] = msgspec.json.encode(Published(VERSION, partition=partition))
        return records

    def _difference(self, name: bytes, model: Model) -> KeyedValues | None:
        """None if a base is due."""
        if (run := self._runs.get(name)) is None:
            return None
        if is_large(model):
            model = thinned(model, run.model)
        sections = sections_of(model)
        data = pack(difference(run.sections, sections))
        run.room -= len(data) + _OVERHEAD_BYTES
        if run.room < 0:
            return None
        run.model, run.sections = model, sections
        records = _parts(name, run, data)
        self._keys[name].update(records)
        return records

    def _base(self, name: bytes, model: Model) -> KeyedValues:
        sections, old_keys = sections_of(model), self._keys[name] - {name}
        data = pack(sections)
        bank = next(n for n in count() if not any(is_in_bank(key, n) for key in old_keys))
        run = self._runs[name] = _Run(
            secrets.token_hex(6), bank, model, sections, RUN_WEIGHT * len(data)
        )
        if len(data) <= _SMALL_BYTES and not is_large(model):
            del self._runs[name]
        records = _parts(name, run, data)
        records[name] = records.popitem()[1]
        self._keys[name] = set(records)
        return records | dict.fromkeys(sorted(old_keys))


def _parts(name: bytes, run: _Run, data: bytes) -> KeyedValues:
    records: KeyedValues = {}
    for start in range(0, len(data), PART_BYTES):
        end = start + PART_BYTES
        part = Part(run.name, run.parts, end < len(data), data[start:end])
        records[part_key(name, run.bank, run.parts)] = msgspec.json.encode(Published(VERSION, part))
        run.parts += 1
    return records


async def stored_keys(connection: Connection, partitions: Collection[int]) -> dict[int, set[bytes]]:
    """The keys that these partitions of the models topic have. Waits while Kafka is away."""
    while True:
        keys: dict[int, set[bytes]] = {number: set() for number in partitions}
        try:
            async with Follower(connection, {connection.topics.models: partitions}) as follower:
                async for records in follower.backlog():
                    for record in records:
                        found = keys[record.partition]
                        (found.discard if record.value is None else found.add)(record.key or b"")
            return keys
        except StreamTsError as error:
            log.warning("waiting for Kafka: %s", error)
            await asyncio.sleep(0.5)
