"""Reads the worker's inputs from given offsets, a batch of one partition at a time."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import filterfalse, groupby
from operator import itemgetter
from typing import Any, NamedTuple

from confluent_kafka import TIMESTAMP_LOG_APPEND_TIME, Consumer, KafkaError, Message, TopicPartition

from stream_ts.engine.routing import Records
from stream_ts.errors import StreamTsError
from stream_ts.events.translation import Envelope
from stream_ts.kafka.publisher import Publisher
from stream_ts.worker.plan import TP, Plan

# In a backlog, output waits this long for more. Otherwise librdkafka's thread would send a few
# records, and spin until they are acknowledged. When input is light, output is sent at once.
LINGER_MS = 10
_BATCH_RECORDS = 2048  # Few enough for their objects to stay in the processor's cache.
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
    "queued.min.messages": 8 * _BATCH_RECORDS,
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
    envelopes: dict[int, Envelope]  # By offset, if a source needs them.


class OutOfRange(NamedTuple):
    """The partition no longer has the offset that comes next, and is not read any further."""

    tp: TP


# To be read to its end, with no `await` meanwhile, unless `Fetcher.read` is called next.
Burst = Iterator[Fetched | OutOfRange]


class Fetcher:
    """Joins no group: Faust says what to read, and checkpoints say from where.

    It waits for room in `publisher` before each burst, so that output cannot pile up.
    """

    def __init__(self, plan: Plan, publisher: Publisher) -> None:
        connection, self._sources = plan.connection, plan.sources
        self._options = connection.librdkafka_options() | _SETTINGS | {"group.id": connection.name}
        self._publisher = publisher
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
            await self._publisher.room()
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
                    return iter(self._alone(message))

    def _burst(self, consumer: Consumer) -> Burst:
        until = time.monotonic() + _BURST_S
        while time.monotonic() < until:
            if messages := consumer.consume(_BATCH_RECORDS, 0):
                yield from self._sorted(messages)
                if time.monotonic() < until and len(messages) < _BATCH_RECORDS:
                    self._publisher.hurry()
                continue
            self._publisher.hurry()
            if (message := consumer.poll(_DWELL_S)) is None:
                self._publisher.hurry()  # On a busy machine, the first may have gone unnoticed.
                self._busy = False
                return
            yield from self._alone(message)

    def _pass_markers(self, consumer: Consumer) -> Burst:
        """Transaction markers take up offsets, and show only in the consumer's position."""
        self._positions_due = time.monotonic() + _IDLE_S
        for found in consumer.position([TopicPartition(*tp) for tp in self._positions]):
            if found.offset > self._positions[tp := TP(found.topic, found.partition)]:
                self._positions[tp] = found.offset
                yield Fetched(tp, Records((), (), (), found.offset), True, {})

    def _sorted(self, messages: list[Any]) -> Burst:
        """A batch for each partition, and then whatever went wrong."""
        if troubles := list(filter(Message.error, messages)):
            messages = list(filterfalse(Message.error, messages))
        by_partition: dict[Any, list[Any]] = defaultdict(list)
        for topic, of_topic in groupby(messages, Message.topic):
            for partition, run in groupby(of_topic, Message.partition):
                by_partition[topic, partition] += run
        for place, some in by_partition.items():
            yield self._batch(TP(*place), some)
        for message in troubles:
            yield from self._alone(message)

    def _batch(self, tp: TP, messages: list[Any]) -> Fetched:
        first, last = messages[0], messages[-1]
        offsets: Sequence[Any] = range(first.offset(), last.offset() + 1)
        if len(offsets) != len(messages):
            offsets = list(map(Message.offset, messages))
        times = list(map(itemgetter(1), map(Message.timestamp, messages)))
        records = Records(offsets, times, list(map(Message.value, messages)), offsets[-1] + 1)
        broker_timed = first.timestamp()[0] == last.timestamp()[0] == TIMESTAMP_LOG_APPEND_TIME
        envelopes = {}
        if (source := self._sources.get(tp.topic)) and source.translator.needs_envelope:
            envelopes = {one.offset(): (one.key(), one.headers()) for one in messages}
        return Fetched(tp, records, broker_timed, envelopes)

    def _alone(self, message: Any) -> list[Fetched | OutOfRange]:
        tp, error = TP(message.topic(), message.partition()), message.error()
        if not error:
            return [self._batch(tp, [message])]
        if error.code() in _OUT_OF_RANGE:
            return [OutOfRange(tp)]
        if error.code() in _ABSENT:
            log.warning("waiting for Kafka, which has no %s", tp)
            return []
        raise StreamTsError(
            f"cannot read {tp} ({error.str()}): check that this user may read it, and the "
            "broker's log"
        )
