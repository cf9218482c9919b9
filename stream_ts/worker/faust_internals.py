"""Faust on the batch path. This is the only module that uses Faust's private names.

Faust spends about 50 microseconds on a message before an agent sees it, so it is given batches. It
keeps the group, the assignment, the table's recovery and the agent. Its own consumer reads only the
changelog, and the inputs come from `fetcher.py`. Offsets are not its business: the checkpoint says
where to resume.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import aiokafka
import faust
from aiokafka.errors import KafkaError
from faust.transport.drivers import aiokafka as driver
from faust.types import TP, ConsumerMessage
from mode.threads import WorkerThread

from stream_ts.kafka.connection import Connection
from stream_ts.worker.cluster import Cluster
from stream_ts.worker.fetcher import Fetcher

# A dead worker's partitions move after this long. Brokers allow no less than 6 s by default.
SESSION_TIMEOUT_S = 8
_POLL_MS = 300
_FETCH_BYTES = 1024 * 1024

log = logging.getLogger(__name__)


class Changes(NamedTuple):
    """One changelog partition's share of a fetch. The next starts at `end`."""

    records: list[Any]
    end: int


class Inputs(faust.Topic):
    """The topics that the agent subscribes to. Its stream yields what the app's fetcher brings."""

    app: "BatchApp"

    async def __anext__(self) -> Any:
        return await self.app.fetcher.next()


class PassThrough(faust.Schema[Any, Any]):
    def loads_key(self, app: Any, message: Any, **_: Any) -> None:
        """A batch has no key."""

    def loads_value(self, app: Any, message: Any, **_: Any) -> Any:
        return message.value


class _Daemon(WorkerThread):
    """A consumer that cannot stop must not keep the process, and so its partitions, for ever."""

    def start(self) -> None:
        self.daemon = True
        super().start()

    def stop(self) -> None:
        self.is_stopped.wait(1)


class _Thread(driver.AIOKafkaConsumerThread):
    """Runs aiokafka's consumer. A lock keeps each seek strictly between two fetches."""

    app: "BatchApp"
    Worker = _Daemon

    def _create_worker_consumer(self, transport: Any) -> Any:
        self._assignor = self.app.assignor
        self._turn = asyncio.Lock()
        self._starts: dict[TP, int] = {}
        return aiokafka.AIOKafkaConsumer(
            **self.app.connection.aiokafka_options(),
            group_id=self.app.conf.id,
            partition_assignment_strategy=[self._assignor],
            enable_auto_commit=False,
            auto_offset_reset="earliest",
            isolation_level="read_committed",
            session_timeout_ms=SESSION_TIMEOUT_S * 1000,
            heartbeat_interval_ms=1000,
            rebalance_timeout_ms=60_000,
            request_timeout_ms=15_000,
            metadata_max_age_ms=5000,
            fetch_max_wait_ms=500,
            max_partition_fetch_bytes=_FETCH_BYTES,
        )

    def topic_partitions(self, topic: str) -> int:
        """Faust would answer from a snapshot that only the group's leader keeps."""
        return len(self._ensure_consumer().partitions_for_topic(topic) or ())

    async def on_partitions_assigned(self, assigned: set[TP], generation_id: int = 0) -> None:
        self._starts.clear()  # aiokafka has forgotten every position.
        await super().on_partitions_assigned(assigned, generation_id)

    async def _seek_wait(self, consumer: Any, partitions: Mapping[TP, int]) -> None:
        async with self._turn:
            await super()._seek_wait(consumer, partitions)
            self._starts.update(partitions)

    async def fetch(self, rebalance: int, wanted: frozenset[TP]) -> list[tuple[TP, Changes]]:
        consumer = self._ensure_consumer()
        async with self._turn:
            assigned, paused = consumer.assignment(), consumer.paused()
            if assigned - paused != wanted:
                consumer.pause(*assigned - wanted - paused)
                consumer.resume(*(tp for tp in paused if tp in wanted))
            fetched = {}
            # aiokafka would wait out a rebalance, which may itself be waiting for a seek.
            with suppress(TimeoutError):
                async with asyncio.timeout(2 * _POLL_MS / 1000):
                    fetched = await consumer.getmany(timeout_ms=_POLL_MS)
            if rebalance != self.app.rebalancing_count:
                return []
            batches = []
            for tp in wanted.intersection(consumer.assignment(), self._starts):
                start, end = self._starts[tp], await consumer.position(tp)
                records = fetched.get(tp, [])
                if records or end > start:
                    self._starts[tp] = end
                    batches.append((TP(*tp), Changes(records, end)))
            return batches

    async def commit_for_show(self, offsets: Mapping[Any, int]) -> bool:
        try:
            await self._ensure_consumer().commit(
                {aiokafka.TopicPartition(*tp): offset for tp, offset in offsets.items()}
            )
        except KafkaError as error:
            log.debug("could not commit the group's offsets: %r", error)
            return False
        return True


class BatchConsumer(driver.Consumer):
    app: "BatchApp"
    _thread: _Thread

    def _new_consumer_thread(self) -> _Thread:
        return _Thread(self, loop=self.loop, beacon=self.beacon)

    async def getmany(self, timeout: float) -> AsyncIterator[tuple[TP, Any]]:
        """The changelog, while Faust recovers from it. Otherwise this only tends the group."""
        app = self.app
        if not self.flow_active:
            await self.wait(self.can_resume_flow)  # type: ignore[arg-type]
        rebalance = app.rebalancing_count
        wanted = frozenset(
            tp for tp in self._active_partitions if app.in_recovery and self._is_changelog_tp(tp)
        )
        batches = await self._thread.call_thread(self._thread.fetch, rebalance, wanted)
        for tp, changes in batches:
            if rebalance == app.rebalancing_count:
                self._read_offset[tp] = None
                yield tp, ConsumerMessage(
                    tp.topic, tp.partition, changes.end - 1, 0.0, 0, None, None, changes, None,
                    0, 0, tp, generation_id=app.consumer_generation_id,
                )  # fmt: skip

    async def earliest_offsets(self, *partitions: TP) -> Mapping[TP, int]:
        """Faust would crash if Kafka were away for long, here and in `highwaters`."""
        return _as_fausts(await self.app.cluster.starts(partitions))

    async def highwaters(self, *partitions: TP) -> Mapping[TP, int]:
        return _as_fausts(await self.app.cluster.ends(partitions))

    async def perform_seek(self) -> None:
        """Faust would seek to the group's offsets."""

    async def commit(self, *_: Any, **__: Any) -> bool:
        """Faust would commit what the agent has seen, saved or not."""
        return False

    async def verify_all_partitions_active(self) -> None:
        """Faust would warn that it has committed nothing."""

    async def commit_for_show(self, offsets: Mapping[Any, int]) -> bool:
        """Try to set the group's offsets, for tools that show lag. Nothing resumes from them."""
        return bool(await self._thread.call_thread(self._thread.commit_for_show, offsets))


def _as_fausts(offsets: Mapping[Any, int]) -> dict[TP, int]:
    return {TP(*tp): offset for tp, offset in offsets.items()}


class _Transport(driver.Transport):
    Consumer = BatchConsumer


class BatchApp(faust.App):
    """`recovered` is set after each rebalance."""

    consumer: BatchConsumer

    class BootStrategy(faust.app.BootStrategy):
        enable_web = False
        enable_kafka_producer = False

    def __init__(self, connection: Connection, cluster: Cluster, fetcher: Fetcher) -> None:
        super().__init__(
            connection.name,
            broker="kafka://",
            store="memory://",
            web_enabled=False,
            topic_allow_declare=False,
            topic_disable_leader=True,
            table_standby_replicas=0,
            stream_recovery_delay=0,
            stream_wait_empty=False,
            recovery_consistency_check=False,
            broker_request_timeout=3600,
            loop=asyncio.get_running_loop(),
        )
        self.connection, self.cluster, self.fetcher = connection, cluster, fetcher
        self.recovered = asyncio.Event()
        self._assigned_in = 0

    async def _on_partitions_assigned(self, assigned: set[TP], generation_id: int = 0) -> None:
        await super()._on_partitions_assigned(assigned, generation_id)
        self._assigned_in = self.rebalancing_count

    def on_rebalance_end(self) -> None:
        """Faust also calls this for a recovery that a later rebalance has overtaken."""
        super().on_rebalance_end()
        overtaken = self.tables.recovery.signal_recovery_start.is_set()  # type: ignore[attr-defined]
        if self._assigned_in == self.rebalancing_count and not overtaken:
            self.recovered.set()

    def failure(self) -> BaseException | None:
        """Why Faust has crashed, if it has."""
        return (self._crash_reason or RuntimeError("Faust crashed")) if self.crashed else None

    def _new_transport(self) -> Any:
        return _Transport(self.conf.broker_consumer, self)

    def _create_directories(self) -> None:
        """A worker keeps nothing on disk."""
