"""Read compacted topics from the start, outside any group, and keep reading."""

import asyncio
from collections.abc import Sequence
from typing import Any, Self

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import KafkaError

from stream_ts.errors import StreamTsError
from stream_ts.kafka.connection import Connection

_REQUEST_TIMEOUT_MS = 15_000
_FETCH_BYTES = 8 * 1024 * 1024


class Follower:
    """Use it in `async with`. `topics` gives each topic's partition count."""

    def __init__(self, connection: Connection, topics: dict[str, int]) -> None:
        self._connection = connection
        self._partitions = [
            TopicPartition(topic, number)
            for topic, count in topics.items()
            for number in range(count)
        ]

    async def __aenter__(self) -> Self:
        self.consumer = AIOKafkaConsumer(
            **self._connection.aiokafka_options(),
            auto_offset_reset="earliest",
            enable_auto_commit=False,
            fetch_max_wait_ms=1000,
            max_partition_fetch_bytes=_FETCH_BYTES,
            request_timeout_ms=_REQUEST_TIMEOUT_MS,
        )
        try:
            await self.consumer.start()
            self._ends = await self.consumer.end_offsets(self._partitions)
        except KafkaError as error:
            await self.__aexit__()
            raise StreamTsError(
                f"cannot reach Kafka at {self._connection.broker}: {error}"
            ) from None
        if self._partitions:
            self.consumer.assign(self._partitions)
        return self

    async def __aexit__(self, *_: object) -> None:
        # With the broker away, `stop` can raise a stray CancelledError before it closes sockets.
        await asyncio.wait([asyncio.create_task(self.consumer.stop())], timeout=1)
        await self.consumer._client.close()

    async def latest(self, timeout_s: float) -> Sequence[Any]:
        """The next records, in order, or none after the timeout. Only each key's last is given."""
        return _live(await self._fetch({}, timeout_s))

    async def existing(self) -> Sequence[Any]:
        """The records that were there when this follower started, and perhaps some more."""
        last: dict[Any, Any] = {}
        for partition, end in self._ends.items():
            while end and await self.consumer.position(partition) < end:
                await self._fetch(last, 0.1)
        return _live(last)

    async def _fetch(self, last: dict[Any, Any], timeout_s: float) -> dict[Any, Any]:
        """Bring `last`, which has each key's last record in the order written, up to date."""
        fetched = await self.consumer.getmany(timeout_ms=timeout_s * 1000)
        for partition, records in fetched.items():
            for record in records:
                last.pop((partition, record.key), None)
                last[partition, record.key] = record
        return last


def _live(last: dict[Any, Any]) -> list[Any]:
    return [record for record in last.values() if record.value is not None]
