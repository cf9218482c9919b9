"""Read compacted topics from the start, outside any group, and keep reading."""

import asyncio
from collections.abc import AsyncIterator, Collection, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any, Self

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import KafkaError

from stream_ts.errors import StreamTsError
from stream_ts.kafka.connection import Connection

_REQUEST_TIMEOUT_MS = 15_000
_FETCH_BYTES = 8 * 1024 * 1024
# Opening gives up once Kafka has brought nothing for this long.
PATIENCE_S = 20.0


class Follower:
    """Use it in `async with`. `topics` gives each topic's partitions, or how many it has."""

    def __init__(
        self,
        connection: Connection,
        topics: Mapping[str, int | Collection[int]],
        committed: bool = False,
    ) -> None:
        """With `committed`, a partition ends where its first open transaction starts."""
        self._connection = connection
        self._isolation = "read_committed" if committed else "read_uncommitted"
        self._partitions = [
            TopicPartition(topic, number)
            for topic, numbers in topics.items()
            for number in (range(numbers) if isinstance(numbers, int) else numbers)
        ]

    async def __aenter__(self) -> Self:
        self.consumer = AIOKafkaConsumer(
            **self._connection.aiokafka_options(),
            auto_offset_reset="earliest",
            enable_auto_commit=False,
            fetch_max_wait_ms=1000,
            isolation_level=self._isolation,
            max_partition_fetch_bytes=_FETCH_BYTES,
            request_timeout_ms=_REQUEST_TIMEOUT_MS,
        )
        try:
            async with _patiently(self._connection):
                await self.consumer.start()
                self._ends = await self.consumer.end_offsets(self._partitions)
        except BaseException:
            await self.__aexit__()
            raise
        if self._partitions:
            self.consumer.assign(self._partitions)
        return self

    async def __aexit__(self, *_: object) -> None:
        # With the broker away, `stop` can raise a stray CancelledError before it closes sockets.
        await asyncio.wait([asyncio.create_task(self.consumer.stop())], timeout=1)
        await self.consumer._client.close()

    async def fetch(self, timeout_s: float) -> list[Any]:
        """The next records, tombstones too, or none after the timeout."""
        fetched = await self.consumer.getmany(timeout_ms=timeout_s * 1000)
        return [record for records in fetched.values() for record in records]

    async def backlog(self) -> AsyncIterator[list[Any]]:
        """Each fetch, until all that was there at the start has come. Raises if Kafka goes away.

        Compaction may have replaced some of that meanwhile, so it reads on to the ends of now.
        """
        for _ in range(2):
            for partition, end in self._ends.items():
                while records := await self._fetch(partition, end):
                    yield records
            self._ends = {one: self.consumer.highwater(one) or 0 for one in self._partitions}

    async def latest(self, timeout_s: float) -> Sequence[Any]:
        """Each key's last record in the next fetch, unless that is a tombstone."""
        return list(_keep_last({}, await self.fetch(timeout_s)).values())

    async def existing(self) -> Sequence[Any]:
        """Each key's last record in the backlog, unless that is a tombstone."""
        last: dict[Any, Any] = {}
        async for records in self.backlog():
            _keep_last(last, records)
        return list(last.values())

    async def _fetch(self, partition: Any, end: int) -> list[Any]:
        """Some records of any partition, or none once this one has been read to `end`."""
        async with _patiently(self._connection):
            while end and await self.consumer.position(partition) < end:
                if records := await self.fetch(0.1):
                    return records
        return []


@asynccontextmanager
async def _patiently(connection: Connection) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(PATIENCE_S):
            yield
    except (KafkaError, TimeoutError) as error:
        why = str(error) or f"it gave no answer in {PATIENCE_S:g} s"
        raise StreamTsError(f"cannot reach Kafka at {connection.broker}: {why}") from None


def _keep_last(last: dict[Any, Any], records: Iterable[Any]) -> dict[Any, Any]:
    for record in records:
        last.pop(place := (record.topic, record.partition, record.key), None)
        if record.value is not None:
            last[place] = record
    return last
