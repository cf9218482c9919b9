"""One install's topics on the benchmarks' broker: fill them, watch them and delete them."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from itertools import count, islice
from typing import Any, Self

import kafka as kafka_python
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, TopicPartition
from kafka.admin import ConfigResource, OffsetSpec

from benchmarks.formats import source_encoder
from benchmarks.registry import Registry
from benchmarks.workloads import Event, Workload, as_source
from stream_ts.engine.routing import home_of
from stream_ts.errors import StreamTsError
from stream_ts.events.codec import encode
from stream_ts.kafka.admin import ensure_topics
from stream_ts.kafka.clients import admin_client
from stream_ts.kafka.connection import Connection
from stream_ts.kafka.feed import ModelFeed
from stream_ts.kafka.publisher import Publisher
from stream_ts.kafka.security import Security
from stream_ts.local.broker import LocalKafka
from stream_ts.local.process import Child

PARTITIONS = 4
PATIENCE_S = 300
# By topic and partition: keys and values.
Chunk = dict[tuple[str, int], tuple[list[bytes | None], list[bytes]]]
_CHUNK_EVENTS = 10_000
_installs = count()


class Lab:
    """A new install with the workload's experiments. Leaving its `with` deletes its topics."""

    def __init__(self, kafka: LocalKafka, workload: Workload) -> None:
        self.kafka, self.workload = kafka, workload
        self.name = f"bench{next(_installs)}"
        self.connection = Connection(kafka.address, self.name, Security())
        self.topics = self.connection.topics
        self.folder = kafka.data / self.name
        self.rdkafka: dict[str, Any] = {"bootstrap.servers": kafka.address, "log_level": 2}
        self.programs: set[Child] = set()
        self._closing = ExitStack()

    def __enter__(self) -> Self:
        self._admin = self._closing.enter_context(admin_client(self.connection))
        self.folder.mkdir()
        ensure_topics(self.connection, PARTITIONS)
        if self.workload.arrival == "mapped":
            self.create(f"{self.name}.views", f"{self.name}.clicks")
            self.registry = self._closing.enter_context(Registry())
            self._encode_source = source_encoder(self.workload.format, self.registry)
        self.send(self.chunks(self.workload.setup(), "keyed"))
        return self

    def __exit__(self, *_: object) -> None:
        with self._closing:
            self._delete_topics()

    def keep_waiting(self, since_s: float, what: str) -> None:
        """Raises if a program has ended by itself, or the wait has been too long."""
        for program in self.programs:
            program.check()
        require(time.monotonic() < since_s + PATIENCE_S, f"waited {PATIENCE_S} s for {what}")

    def wait_for(self, condition: Callable[[], object], what: str) -> None:
        start = time.monotonic()
        while not condition():
            self.keep_waiting(start, what)
            time.sleep(0.05)

    def create(self, *topics: str) -> None:
        shape = {"num_partitions": PARTITIONS, "replication_factor": 1}
        self._admin.create_topics(dict.fromkeys(topics, shape))
        self._admin.wait_for_topics(topics, PATIENCE_S * 1000)

    def configure(self, topic: str, settings: dict[str, int]) -> None:
        change = ConfigResource("topic", topic, {key: str(to) for key, to in settings.items()})
        outcome = self._admin.alter_configs([change])["topic"][topic]
        require(outcome == "OK", f"could not configure {topic}: {outcome}")

    def reset(self) -> None:
        """Forget all but the events, so that another system can drain them from the start."""
        self._delete_topics(keep=self.topics.events)
        if any(group["group_id"] == self.name for group in self._admin.list_groups()):
            self._admin.delete_groups([self.name])
        ensure_topics(self.connection, PARTITIONS)

    def chunks(
        self, events: Iterable[Event], arrival: str | None = None, size: int = _CHUNK_EVENTS
    ) -> Iterator[Chunk]:
        """The events as records, one each."""
        arrival, events, topic = arrival or self.workload.arrival, iter(events), self.topics.events
        homes = {name: (name.encode(), home_of(name, PARTITIONS)) for name in self.workload.names}
        while some := list(islice(events, size)):
            chunk: Chunk = defaultdict(lambda: ([], []))
            for index, event in enumerate(some):
                key, home = homes[event["experiment"]]
                if arrival == "mapped":
                    source, event = as_source(event)
                    topic = f"{self.name}.{source}"
                keys, values = chunk[topic, home if arrival == "keyed" else index % PARTITIONS]
                keys.append(key if arrival == "keyed" else None)
                values.append(self._encode_source(event) if arrival == "mapped" else encode(event))
            yield chunk

    def send(self, chunks: Iterable[Chunk], interval_s: float = 0) -> None:
        """Write the chunks, one each `interval_s`, and wait until Kafka has them."""

        async def send() -> None:
            async with Publisher(self.connection) as publisher:
                start = time.monotonic()
                for number, chunk in enumerate(chunks):
                    await asyncio.sleep(start + number * interval_s - time.monotonic())
                    for (topic, partition), (keys, values) in chunk.items():
                        publisher.put(topic, partition, keys, values)
                    await publisher.flush()

        asyncio.run(send())

    def written(self, topic: str) -> int:
        """The sum of a topic's end offsets, by one request."""
        partitions = [kafka_python.TopicPartition(topic, each) for each in range(PARTITIONS)]
        ends = self._admin.list_partition_offsets(dict.fromkeys(partitions, OffsetSpec.LATEST))
        return sum(end.offset for end in ends.values())

    def disk_bytes(self, topic: str) -> int:
        total = 0
        for segment in self.kafka.data.glob(f"kafka-0/{topic}-?/*.log"):
            with suppress(FileNotFoundError):  # Compacted meanwhile.
                total += segment.stat().st_size
        return total

    def sharing(self) -> int:
        """How many workers own a partition of the events topic, or 0 during a rebalance."""
        group = self._admin.describe_groups([self.name])[self.name]
        if group["group_state"] != "Stable":
            return 0
        return sum(
            each["topic"] == self.topics.events and bool(each["partitions"])
            for member in group["members"]
            for each in member["member_assignment"]["assigned_partitions"]
        )

    def consumer(self, topic: str, settings: dict[str, Any]) -> Consumer:
        """Reads every partition from its start."""
        consumer = Consumer(
            self.rdkafka | {"group.id": "reader", "enable.auto.commit": False} | settings
        )
        consumer.assign(
            [TopicPartition(topic, each, OFFSET_BEGINNING) for each in range(PARTITIONS)]
        )
        return consumer

    def read(self, topic: str) -> Iterator[list[Any]]:
        """The value of every committed record, some at a time."""
        eager = {"enable.partition.eof": True, "fetch.wait.max.ms": 10, "fetch.queue.backoff.ms": 5}
        with closing(self.consumer(topic, eager)) as consumer:
            unread = set(range(PARTITIONS))
            while unread:
                records = consumer.consume(_CHUNK_EVENTS, 0.05)
                yield [record.value() for record in records if not record.error()]
                for record in records:
                    if (error := record.error()) and error.code() == KafkaError._PARTITION_EOF:
                        unread.discard(record.partition() or 0)

    def settle(self, events: int) -> ModelFeed:
        """Wait until the workers have checkpointed this much traffic. Raises if any went wrong."""
        read = events + self.workload.experiments

        async def follow() -> ModelFeed:
            async with ModelFeed(self.connection) as feed:
                start = time.monotonic()
                while feed.ledger()["read"] < read:
                    self.keep_waiting(start, f"the ledger {feed.ledger()} to reach {read}")
                    await feed.poll()
                return feed

        feed = asyncio.run(follow())
        check_ledger(feed.ledger(), at_least=read)
        return feed

    def _delete_topics(self, keep: str = "") -> None:
        """The peers' own topics have the lab's name in them too."""
        topics = {each for each in self._admin.list_topics() if f"{self.name}." in each} - {keep}
        self._admin.delete_topics(list(topics))
        self.wait_for(lambda: topics.isdisjoint(self._admin.list_topics()), "topics to go")


def check_ledger(ledger: dict[str, int], at_least: int) -> None:
    """A reward may wait for its decision, or repeat a sticky user's. None may have been dropped."""
    kept = ledger["applied"] + ledger["waiting"] + ledger["duplicate"]
    require(
        kept == ledger["read"] >= at_least and ledger["duplicate"] <= kept / 100,
        f"expected {at_least} events, all of them applied, but the ledger is {ledger}",
    )


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise StreamTsError(otherwise)
