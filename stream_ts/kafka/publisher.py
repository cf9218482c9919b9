"""Write many records fast, in order, and know when Kafka has them."""

import asyncio
import itertools
import logging
import math
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import repeat, takewhile
from typing import Any, Self

from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.errors import KafkaError, UnknownTopicOrPartitionError

from stream_ts.errors import StreamTsError
from stream_ts.kafka.connection import Connection
from stream_ts.kafka.topics import RECORD_BYTES

_BATCH_BYTES = 512 * 1024
_REQUEST_TIMEOUT_MS = 15_000
_SEQUENCES = 2**31

log = logging.getLogger(__name__)


@dataclass
class Queue:
    """One partition's records. `end` and `time_ms` are the broker's, for the last delivered."""

    keys: list[bytes | None] = field(default_factory=list)
    values: list[bytes | None] = field(default_factory=list)
    put: int = 0
    delivered: int = 0
    end: int = 0
    time_ms: int = 0
    sender: asyncio.Task[None] | None = None


class Publisher:
    """An idempotent producer that never gives up on an absent broker. Use it in `async with`.

    A partition has one batch in flight, and what is put meanwhile forms the next. So a lone record
    leaves at once, and a busy partition sends large batches. Once Kafka has refused a batch,
    nothing more is sent, and `flush` and `room` raise.
    """

    def __init__(self, connection: Connection) -> None:
        self.queues: dict[tuple[str, int], Queue] = {}
        self.backlog_bytes = 0
        self._connection = connection
        self._flying_bytes = 0
        self._failure: StreamTsError | None = None
        self._moved = asyncio.Event()

    async def __aenter__(self) -> Self:
        self._producer = AIOKafkaProducer(
            **self._connection.aiokafka_options(),
            enable_idempotence=True,
            max_batch_size=_BATCH_BYTES,
            max_request_size=RECORD_BYTES,
            request_timeout_ms=_REQUEST_TIMEOUT_MS,
        )
        # aiokafka would drop a batch that is old when its partition is briefly without a leader.
        self._producer._message_accumulator._batch_ttl = math.inf
        try:
            await self._producer.start()
        except KafkaError as error:
            await self._producer.stop()
            raise StreamTsError(
                f"cannot reach Kafka at {self._connection.broker}: {error}"
            ) from None
        return self

    async def __aexit__(self, *_: object) -> None:
        """Drops what is not delivered: call `flush` first."""
        for queue in self.queues.values():
            if queue.sender:
                queue.sender.cancel()
        self._producer._message_accumulator.fail_all(KafkaError("closed"))
        await self._producer.client.close()
        await asyncio.wait([asyncio.create_task(self._producer.stop())], timeout=1)

    def put(
        self,
        topic: str,
        partition: int,
        keys: Iterable[bytes | None],
        values: Sequence[bytes | None],
    ) -> None:
        """Queue records, without waiting. Call `room` now and then to bound the queue."""
        if not values:
            return
        if (queue := self.queues.get((topic, partition))) is None:
            queue = self.queues[topic, partition] = Queue()
        queue.keys += keys
        queue.values += values
        queue.put += len(values)
        self.backlog_bytes += _size(values)
        if queue.sender is None:
            queue.sender = asyncio.create_task(self._send(topic, partition, queue))

    async def flush(self) -> None:
        """Wait until Kafka has all that was put before this call."""
        await self.delivered(self.mark())

    def mark(self) -> list[tuple[Queue, int]]:
        """Stands for all that has been put so far."""
        return [(queue, queue.put) for queue in self.queues.values() if queue.delivered < queue.put]

    async def delivered(self, mark: list[tuple[Queue, int]]) -> None:
        for queue, count in mark:
            while queue.delivered < count:
                await self._next_delivery()

    async def room(self, backlog_bytes: int = 8 * 1024 * 1024) -> None:
        """Wait until no more than this is undelivered."""
        while self.backlog_bytes > backlog_bytes:
            await self._next_delivery()

    async def _next_delivery(self) -> None:
        if self._failure:
            raise self._failure
        self._moved.clear()
        await self._moved.wait()

    async def _send(self, topic: str, partition: int, queue: Queue) -> None:
        try:
            while queue.values and not self._failure:
                batch = self._fill(queue)
                count = batch.record_count()
                size = _size(queue.values[:count])
                del queue.keys[:count], queue.values[:count]
                landed = await self._deliver(batch, TopicPartition(topic, partition))
                queue.end, queue.time_ms = landed.offset + count, landed.timestamp
                queue.delivered += count
                self.backlog_bytes -= size
                self._moved.set()
        except Exception as error:
            self._failure = self._failure or StreamTsError(
                f"Kafka refused a write to {topic} ({error!r}): check that this user may write "
                "to it, and that its max.message.bytes has not been lowered"
            )
            self._moved.set()
        queue.sender = None

    def _fill(self, queue: Queue) -> Any:
        """As many records as fit in a batch. Its own `append` would cost two Python calls each."""
        batch, now = self._producer.create_batch(), int(time.time() * 1000)
        headers: list[Any] = []
        columns = itertools.count(), repeat(now), queue.keys, queue.values, repeat(headers)
        batch._relative_offset = len(list(takewhile(bool, map(batch._builder.append, *columns))))
        return batch

    async def _deliver(self, batch: Any, tp: TopicPartition) -> Any:
        size = batch.size()
        # aiokafka would put all batches in one request, and a broker hangs up on one past 100 MB.
        while self._flying_bytes and self._flying_bytes + size > RECORD_BYTES:
            await self._next_delivery()
        self._flying_bytes += size
        while True:
            try:
                sent = await self._producer.send_batch(batch, tp.topic, partition=tp.partition)
                break
            except UnknownTopicOrPartitionError:  # Raised before the batch is queued.
                log.warning("waiting for Kafka, which is away or has no topic %s", tp.topic)
        landed = await sent
        self._flying_bytes -= size
        # Kafka's sequence numbers wrap round to 0, and aiokafka's would go negative.
        self._producer._txn_manager._sequence_numbers[tp] %= _SEQUENCES
        return landed


def _size(values: Iterable[bytes | None]) -> int:
    return sum(map(len, filter(None, values)))
