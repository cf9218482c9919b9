"""Reads topics as a worker sees them, outside any consumer group. Everything here blocks."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from operator import itemgetter
from typing import Any

import msgspec
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import KafkaError, OffsetOutOfRangeError

from stream_ts.engine.routing import Records
from stream_ts.errors import StreamTsError
from stream_ts.events.messages import Reject
from stream_ts.kafka.admin import partition_count
from stream_ts.kafka.connection import Connection

_FETCH_BYTES = 4 * 1024 * 1024
_FETCH_RECORDS = 8192
_PATIENCE_S = 60
_LOG_APPEND_TIME = 1


class Reader:
    """`saw_senders_times` is set once a record has been read that the broker did not stamp."""

    def __init__(self, connection: Connection, runner: asyncio.Runner, wait_ms: int) -> None:
        self.saw_senders_times = False
        self._connection, self._runner = connection, runner
        self._consumer = self._run(self._make_consumer(wait_ms))
        self._is_started = False

    def close(self) -> None:
        self._run(self._consumer.stop())

    def spans(self, topic: str) -> list[range]:
        """The offsets that each partition has now, short of any open transaction. Call it first."""
        places = [TopicPartition(topic, n) for n in range(partition_count(self._connection, topic))]
        if not self._is_started:  # Only now, as `partition_count` says more if Kafka is away.
            self._run(self._consumer.start())
            self._is_started = True
        starts = self._run(self._consumer.beginning_offsets(places))
        ends = self._run(self._consumer.end_offsets(places))
        return [range(starts[place], ends[place]) for place in places]

    def records(self, topic: str, partition: int, offsets: range) -> Iterator[Records]:
        place, position = TopicPartition(topic, partition), offsets.start
        if offsets:
            self._run(self._seek({place: position}))
        while position < offsets.stop:
            fetched, position = self._run(self._fetch(place, position))
            if fetched := [record for record in fetched if record.offset < offsets.stop]:
                yield self._columns(fetched, min(position, offsets.stop))

    def follow(self, starts: Mapping[str, Sequence[int]]) -> Iterator[tuple[str, Records]]:
        """For ever: topics' records, from these offsets of their partitions. Waits for Kafka."""
        places = {TopicPartition(t, n): at for t in starts for n, at in enumerate(starts[t])}
        self._run(self._seek(places))
        while True:
            for place, fetched in self._run(self._next()).items():
                yield place.topic, self._columns(fetched, fetched[-1].offset + 1)

    def _columns(self, fetched: list[Any], end: int) -> Records:
        times = [record.timestamp for record in fetched]
        if any(record.timestamp_type != _LOG_APPEND_TIME for record in fetched):
            self.saw_senders_times, now = True, int(time.time() * 1000)
            times = [max(0, min(sent, now)) for sent in times]
        values = [record.value for record in fetched]
        return Records([record.offset for record in fetched], times, values, end)

    def _run(self, coroutine: Coroutine[Any, Any, Any]) -> Any:
        broker = self._connection.broker
        try:
            return self._runner.run(asyncio.wait_for(coroutine, _PATIENCE_S))
        except OffsetOutOfRangeError:
            raise StreamTsError(
                f"Kafka at {broker} deleted records while they were being read: try again"
            ) from None
        except TimeoutError:
            raise StreamTsError(f"Kafka at {broker} gave no answer in {_PATIENCE_S} s") from None
        except KafkaError as error:
            raise StreamTsError(f"Kafka at {broker} failed a request: {error}") from None

    async def _make_consumer(self, wait_ms: int) -> Any:
        return AIOKafkaConsumer(
            **self._connection.aiokafka_options(),
            auto_offset_reset="none",
            enable_auto_commit=False,
            fetch_max_wait_ms=wait_ms,
            isolation_level="read_committed",
            max_partition_fetch_bytes=_FETCH_BYTES,
        )

    async def _seek(self, positions: Mapping[Any, int]) -> None:
        self._consumer.assign(list(positions))
        for place, position in positions.items():
            self._consumer.seek(place, position)

    async def _next(self) -> Any:
        return await self._consumer.getmany(timeout_ms=500, max_records=_FETCH_RECORDS)

    async def _fetch(self, place: Any, position: int) -> tuple[list[Any], int]:
        """The next records, which a transaction's marker may leave empty, and where they end."""
        while True:
            fetched = await self._next()
            if (end := await self._consumer.position(place)) > position:
                return fetched.get(place, []), end


@contextmanager
def open_reader(connection: Connection, wait_ms: int = 10) -> Iterator[Reader]:
    """The broker holds an empty fetch for `wait_ms`."""
    with asyncio.Runner() as runner, closing(Reader(connection, runner, wait_ms)) as reader:
        yield reader


def end_offsets(connection: Connection, topic: str) -> list[int]:
    """Where each partition ends."""
    with open_reader(connection) as reader:
        return [span.stop for span in reader.spans(topic)]


def rejects_since(connection: Connection, starts: Sequence[int]) -> list[Reject]:
    """Every reject from these offsets up to now."""
    found = _read_ends(connection, connection.topics.rejects, lambda number, _: starts[number])
    return [msgspec.json.decode(value, type=Reject) for _, value in found]


def last_records(connection: Connection, topic: str, count: int) -> list[tuple[int, bytes]]:
    """The time and value of up to `count` records at each partition's end, oldest first."""
    return sorted(_read_ends(connection, topic, lambda _, end: end - count), key=itemgetter(0))


def _read_ends(
    connection: Connection, topic: str, start_of: Callable[[int, int], int]
) -> list[tuple[int, bytes]]:
    """Times and values, from `start_of(partition, its end)` on."""
    found: list[tuple[int, bytes]] = []
    with open_reader(connection) as reader:
        for number, span in enumerate(reader.spans(topic)):
            wanted = range(max(span.start, start_of(number, span.stop)), span.stop)
            for _, times, values, _ in reader.records(topic, number, wanted):
                found += [(at, value) for at, value in zip(times, values, strict=True) if value]
    return found
