"""Reads the worker's inputs from given offsets, a batch of one partition at a time."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import filterfalse, groupby
from operator import itemgetter
from typing import Any, NamedTuple

from confluent_kafka import TIMESTAMP_LOG_APPEND_TIME, Consumer, KafkaError, Message, TopicPartition
from faust.types import TP

from stream_ts.engine.routing import Records
from stream_ts.errors import StreamTsError
from stream_ts.kafka.connection import Connection

_BATCH_RECORDS = 8192
_SETTINGS = {
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "auto.offset.reset": "error",
    "isolation.level": "read_committed",
    "check.crcs": True,
    "receive.message.max.bytes": 2**31 - 1,  # It also bounds what a zstd batch may expand to.
    "fetch.wait.max.ms": 200,
    "fetch.error.backoff.ms": 100,
    "fetch.queue.backoff.ms": 5,
    "queued.min.messages": 2 * _BATCH_RECORDS,
    "queued.max.messages.kbytes": 16 * 1024,
}
# A handover between threads takes longer than deciding does. So while records come less than
# _DWELL_S apart, they are awaited on the event loop's own thread, which is let go every _BURST_S.
_DWELL_S, _BURST_S = 0.001, 0.002
_IDLE_S = 0.25
_OUT_OF_RANGE = KafkaError._AUTO_OFFSET_RESET, KafkaError._LOG_TRUNCATION
_ABSENT = KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError._UNKNOWN_PARTITION, KafkaError._UNKNOWN_TOPIC

log = logging.getLogger(__name__)


class Fetched(NamedTuple):
    """The next records of a partition. There are none if only transaction markers came."""

    tp: TP
    records: Records
    broker_timed: bool


class OutOfRange(NamedTuple):
    """The partition no longer has the offset that comes next, and is not read any further."""

    tp: TP


# To be read to its end, with no `await` meanwhile, unless `Fetcher.read` is called next.
Burst = Iterator[Fetched | OutOfRange]


class Fetcher:
    """Joins no group: Faust says what to read, and checkpoints say from where.

    `room` is awaited before each burst, so that output cannot pile up.
    """

    def __init__(self, connection: Connection, room: Callable[[], Awaitable[None]]) -> None:
        self._options = connection.librdkafka_options() | _SETTINGS | {"group.id": connection.name}
        self._room = room
        self._consumer: Consumer | None = None
        self._reading = asyncio.Event()
        self._thread = ThreadPoolExecutor(1)
        self._busy = False
        self._positions: dict[TP, int] = {}
        self._positions_due = 0.0

    def read(self, positions: Mapping[TP, int]) -> None:
        """From now on give only these partitions, from these offsets. With none, stop."""
        if self._consumer is not None:
            self._thread.submit(self._consumer.close)
        self._consumer, self._positions = None, dict(positions)
        self._reading.clear()
        if positions:
            # A new consumer can hold no record or position from before.
            self._consumer = Consumer(self._options)
            self._consumer.assign([TopicPartition(*tp, offset) for tp, offset in positions.items()])
            self._reading.set()

    async def next(self) -> Burst:
        while True:
            await self._room()
            if (consumer := self._consumer) is None:
                await self._reading.wait()
            elif time.monotonic() > self._positions_due:
                return self._pass_markers(consumer)
            elif self._busy:
                return self._burst(consumer)
            else:
                message = await asyncio.wrap_future(self._thread.submit(consumer.poll, _IDLE_S))
                if message is not None and consumer is self._consumer:
                    self._busy = True
                    return iter(_alone(message))

    def _burst(self, consumer: Consumer) -> Burst:
        until = time.monotonic() + _BURST_S
        while time.monotonic() < until:
            if messages := consumer.consume(_BATCH_RECORDS, 0):
                yield from _sorted(messages)
            elif (message := consumer.poll(_DWELL_S)) is not None:
                yield from _alone(message)
            else:
                self._busy = False
                return

    def _pass_markers(self, consumer: Consumer) -> Burst:
        """Transaction markers take up offsets, and show only in the consumer's position."""
        self._positions_due = time.monotonic() + _IDLE_S
        for found in consumer.position([TopicPartition(*tp) for tp in self._positions]):
            if found.offset > self._positions[tp := TP(found.topic, found.partition)]:
                self._positions[tp] = found.offset
                yield Fetched(tp, Records((), (), (), found.offset), True)


def _sorted(messages: list[Any]) -> Burst:
    """A batch for each partition, and then whatever went wrong."""
    if troubles := list(filter(Message.error, messages)):
        messages = list(filterfalse(Message.error, messages))
    by_partition: dict[Any, list[Any]] = defaultdict(list)
    for topic, of_topic in groupby(messages, Message.topic):
        for partition, run in groupby(of_topic, Message.partition):
            by_partition[topic, partition] += run
    for place, some in by_partition.items():
        offsets: list[Any] = list(map(Message.offset, some))
        stamps, values = list(map(Message.timestamp, some)), list(map(Message.value, some))
        records = Records(offsets, list(map(itemgetter(1), stamps)), values, offsets[-1] + 1)
        timed = stamps[0][0] == stamps[-1][0] == TIMESTAMP_LOG_APPEND_TIME
        yield Fetched(TP(*place), records, timed)
    for message in troubles:
        yield from _alone(message)


def _alone(message: Any) -> list[Fetched | OutOfRange]:
    tp, error = TP(message.topic(), message.partition()), message.error()
    if not error:
        offset, (kind, time_ms) = message.offset(), message.timestamp()
        records = Records((offset,), (time_ms,), (message.value(),), offset + 1)
        return [Fetched(tp, records, kind == TIMESTAMP_LOG_APPEND_TIME)]
    if error.code() in _OUT_OF_RANGE:
        return [OutOfRange(tp)]
    if error.code() in _ABSENT:
        log.warning("waiting for Kafka, which has no partition %d of %s", tp.partition, tp.topic)
        return []
    raise StreamTsError(
        f"cannot read topic {tp.topic} partition {tp.partition} ({error.str()}): check that this "
        "user may read it, and the broker's log"
    )
