"""Write many records fast, in order, and know when Kafka has them.

A broker that knows nothing of a producer takes any sequence number from it (KAFKA-15591). If a
first batch failed while a second was in flight, the second would land, and librdkafka would report
both as delivered. So one record goes to a partition alone, and the rest follow its acknowledgement.
"""

import asyncio
import math
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import repeat
from typing import NamedTuple, Self

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from stream_ts.errors import StreamTsError
from stream_ts.kafka.connection import Connection
from stream_ts.kafka.topics import RECORD_BYTES

_SETTINGS = {
    "enable.idempotence": True,
    # One refused record fails all that follow, so the last record of a `put` speaks for the rest.
    "enable.gapless.guarantee": True,
    "message.timeout.ms": 0,  # Never.
    "topic.metadata.propagation.max.ms": 1_800_000,  # An hour overflows.
    "request.timeout.ms": 15_000,
    "batch.size": 512 * 1024,
    "message.max.bytes": RECORD_BYTES,
    # Callers bound the queue, by `room` or `backlog_bytes`.
    "queue.buffering.max.messages": 0,
    "queue.buffering.max.kbytes": 2**31 - 1,
}
# While someone waits, reports are looked for this often: ever less so if none come.
_SHORTEST_PAUSE_S, _LONGEST_PAUSE_S = 0.001, 0.05
# A broker forgets an idle producer after producer.id.expiration.ms, which is a day by default.
_REMEMBERED_S = 60
# With this many of a partition's records unacknowledged, librdkafka sends no more of them. If it
# has been given more, its thread spins until it may.
_IN_FLIGHT = 5


class _Run(NamedTuple):
    """Records of one partition. `total` and `total_bytes` are its totals up to the last of them."""

    keys: Sequence[str | bytes | None]
    values: Sequence[bytes | None]
    total: int
    total_bytes: int


@dataclass(slots=True)
class Queue:
    """One partition's records. `end` and `time_ms` are the broker's, for the last delivered."""

    put: int = 0
    delivered: int = 0
    put_bytes: int = 0
    delivered_bytes: int = 0
    end: int = 0
    time_ms: int = 0
    produced: int = 0  # How many librdkafka has been given.
    known_until: float = 0  # Until when, by this machine's date, the broker knows this producer.


class Publisher:
    """An idempotent producer that never gives up on an absent broker. Use it in `async with`.

    Once Kafka has refused a record, nothing more is sent, and `flush` and `room` raise. Deliveries
    are noted only while someone waits.
    """

    def __init__(self, connection: Connection, linger_ms: float = 0, paced: bool = False) -> None:
        """A record waits up to `linger_ms` for others, which saves CPU here and on the broker.

        If `paced`, records that librdkafka would not send yet are held here.
        """
        self._most_in_flight = _IN_FLIGHT if paced else math.inf
        self.queues: dict[tuple[str, int], Queue] = {}
        self.backlog_bytes = 0
        self._connection = connection
        self._options = connection.librdkafka_options() | _SETTINGS | {"linger.ms": linger_ms}
        self._failure: StreamTsError | None = None
        self._pause_s = _SHORTEST_PAUSE_S
        self._timer: asyncio.TimerHandle | None = None
        self._looked = asyncio.Event()
        self._held: dict[tuple[str, int], list[_Run]] = {}

    async def __aenter__(self) -> Self:
        self._loop = asyncio.get_running_loop()
        self._producer = Producer(self._options)
        await asyncio.to_thread(self._introduce)
        return self

    def _introduce(self) -> None:
        """It asks for its producer id at the second metadata reply, or else after half a second."""
        with suppress(KafkaException):
            for _ in range(2):
                self._producer.list_topics(self._connection.topics.events, timeout=0.5)

    async def __aexit__(self, *_: object) -> None:
        """Drops what is not delivered: call `flush` first."""
        self._failure = self._failure or StreamTsError("the connection to Kafka is closed")
        self._producer.purge(blocking=False)
        self._poll()
        del self._producer

    def put(
        self,
        topic: str,
        partition: int,
        keys: Sequence[str | bytes | None],
        values: Sequence[bytes | None],
    ) -> None:
        """Send records, without waiting. Call `room` now and then to bound the queue."""
        if not values:
            return
        if (queue := self.queues.get((topic, partition))) is None:
            queue = self.queues[topic, partition] = Queue()
        size = sum(map(len, filter(None, values)))
        queue.put += len(values)
        queue.put_bytes += size
        self.backlog_bytes += size
        if self._failure:
            return
        place = topic, partition
        if place not in self._held and self._is_clear(queue):
            self._produce(place, _Run(keys, values, queue.put, queue.put_bytes))
            return
        held = self._held.setdefault(place, [])
        held.append(_Run(list(keys), list(values), queue.put, queue.put_bytes))
        self._release(place)

    def _is_clear(self, queue: Queue) -> bool:
        in_flight = queue.produced - queue.delivered
        return in_flight < self._most_in_flight and time.time() < queue.known_until

    def _release(self, place: tuple[str, int]) -> None:
        """Produce a partition's held records if they may go, or one alone to introduce us."""
        queue, held = self.queues[place], self._held[place]
        if self._is_clear(queue):
            for run in held:
                self._produce(place, run)
            held.clear()
        elif queue.produced == queue.delivered:
            keys, values, *totals = held.pop(0)
            size = queue.delivered_bytes + len(values[0] or b"")
            self._produce(place, _Run(keys[:1], values[:1], queue.delivered + 1, size))
            if len(values) > 1:
                held.insert(0, _Run(keys[1:], values[1:], *totals))
        if held:
            self._look_soon()
        else:
            del self._held[place]

    def _produce(self, place: tuple[str, int], run: _Run) -> None:
        (topic, partition), (keys, values, total, total_bytes) = place, run
        queue, produce = self.queues[place], self._producer.produce
        queue.produced = total
        report = partial(self._report, queue, total, total_bytes)
        if self._failure:
            return
        try:
            if len(values) > 1:
                deque(map(produce, repeat(topic), values[:-1], keys, repeat(partition)), maxlen=0)
            produce(topic, values[-1], keys[-1], partition, report)
        except KafkaException as error:
            self._poll()  # An earlier refusal is the cause, if there is one.
            self._fail(f"{topic}: {error.args[0].str()}")

    def hurry(self) -> None:
        """Send now what is lingering. Blocks for up to a millisecond: with less, it may not go."""
        if self.backlog_bytes and not self._failure:
            try:
                self._producer.flush(0.001)
            except KafkaException as error:
                self._fail(error.args[0].str())

    async def flush(self) -> None:
        """Wait until Kafka has all that was put before this call."""
        for queue, count in [(queue, queue.put) for queue in self.queues.values()]:
            await self.delivered(queue, count)

    async def delivered(self, queue: Queue, count: int) -> None:
        """Wait until Kafka has this many of a partition's records."""
        while queue.delivered < count:
            await self.next_look()

    async def room(self, backlog_bytes: int = 8 * 1024 * 1024) -> None:
        """Wait until no more than this is undelivered."""
        if self.backlog_bytes > backlog_bytes // 2:
            self._poll()
        while self.backlog_bytes > backlog_bytes:
            await self.next_look()

    async def next_look(self) -> None:
        """Wait until deliveries have been noted again, which is 50 ms at most."""
        if self._failure:
            raise self._failure
        self._look_soon()
        await self._looked.wait()

    def _look_soon(self) -> None:
        if self._timer is None:
            self._timer = self._loop.call_later(self._pause_s, self._look)

    def _look(self) -> None:
        self._timer, self._pause_s = None, min(1.25 * self._pause_s, _LONGEST_PAUSE_S)
        if not self._failure:
            self._poll()
            for place in list(self._held):
                self._release(place)
        self._looked.set()
        self._looked.clear()

    def _poll(self) -> None:
        try:
            self._producer.poll(0)
        except KafkaException as error:
            self._fail(error.args[0].str())

    def _report(
        self, queue: Queue, count: int, size: int, error: KafkaError | None, record: Message
    ) -> None:
        if error:
            self._fail(f"{record.topic()}: {error.str()}")
        # A record has no offset if only a later one's arrival proved its own. That one's follows.
        elif not self._failure and (offset := record.offset()) is not None:
            self.backlog_bytes -= size - queue.delivered_bytes
            queue.delivered, queue.delivered_bytes = count, size
            queue.end, queue.time_ms = offset + 1, record.timestamp()[1]
            queue.known_until = time.time() + _REMEMBERED_S
            self._pause_s = _SHORTEST_PAUSE_S

    def _fail(self, why: str) -> None:
        self._failure = self._failure or StreamTsError(
            f"Kafka refused a write ({why}): check that this user may write to the topic, and "
            "that its max.message.bytes has not been lowered"
        )
