"""Reads one partition at a time, as a worker sees it."""

import asyncio
import time
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from typing import Any

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import KafkaError, OffsetOutOfRangeError

from stream_ts.engine.routing import Records
from stream_ts.errors import StreamTsError
from stream_ts.kafka.clients import admin_client
from stream_ts.kafka.connection import Connection

_FETCH_BYTES = 4 * 1024 * 1024
_FETCH_RECORDS = 8192
_PATIENCE_S = 60
_LOG_APPEND_TIME = 1


class Reader:
    """`saw_senders_times` is set once a record has been read that the broker did not stamp."""

    def __init__(self, connection: Connection, runner: asyncio.Runner) -> None:
        self.saw_senders_times = False
        self._connection, self._runner = connection, runner
        self.consumer = self.run(self._start())

    def span(self, topic: str, partition: int) -> range:
        """The offsets that a partition has now."""
        place = TopicPartition(topic, partition)
        start = self.run(self.consumer.beginning_offsets([place]))[place]
        return range(start, self.run(self.consumer.end_offsets([place]))[place])

    def records(self, topic: str, partition: int, offsets: range) -> Iterator[Records]:
        place, position = TopicPartition(topic, partition), offsets.start
        self.run(self._seek(place, position))
        while position < offsets.stop:
            fetched, position = self.run(self._fetch(place, position))
            if fetched := [record for record in fetched if record.offset < offsets.stop]:
                times = [record.timestamp for record in fetched]
                if any(record.timestamp_type != _LOG_APPEND_TIME for record in fetched):
                    self.saw_senders_times, now = True, int(time.time() * 1000)
                    times = [max(0, min(sent, now)) for sent in times]
                values = [record.value for record in fetched]
                end = min(position, offsets.stop)
                yield Records([record.offset for record in fetched], times, values, end)

    def run(self, coroutine: Coroutine[Any, Any, Any]) -> Any:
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

    async def _start(self) -> Any:
        consumer = AIOKafkaConsumer(
            **self._connection.aiokafka_options(),
            auto_offset_reset="none",
            enable_auto_commit=False,
            fetch_max_wait_ms=10,
            isolation_level="read_committed",
            max_partition_fetch_bytes=_FETCH_BYTES,
        )
        await consumer.start()
        return consumer

    async def _seek(self, place: Any, position: int) -> None:
        self.consumer.assign([place])
        self.consumer.seek(place, position)

    async def _fetch(self, place: Any, position: int) -> tuple[list[Any], int]:
        """The next records, which a transaction's marker may leave empty, and where they end."""
        while True:
            fetched = await self.consumer.getmany(timeout_ms=500, max_records=_FETCH_RECORDS)
            if (end := await self.consumer.position(place)) > position:
                return fetched.get(place, []), end


@contextmanager
def open_reader(connection: Connection) -> Iterator[Reader]:
    with asyncio.Runner() as runner:
        reader = Reader(connection, runner)
        try:
            yield reader
        finally:
            reader.run(reader.consumer.stop())


def cluster_id(connection: Connection) -> str:
    """What tells one Kafka cluster from another, whatever address it is reached at."""
    with admin_client(connection) as admin:
        return str(admin.describe_cluster()["cluster_id"])
