"""What a worker learns from Kafka outside its group: offsets, and the other workers' progress."""

import asyncio
import logging
from collections.abc import Iterable, Sequence
from typing import Any

from aiokafka import TopicPartition
from aiokafka.errors import KafkaError

from stream_ts.engine.routing import input_name
from stream_ts.engine.watermark import Progress
from stream_ts.errors import StreamTsError
from stream_ts.kafka.follower import Follower
from stream_ts.kafka.published import decode_progress
from stream_ts.worker.plan import TP

log = logging.getLogger(__name__)


def progress_key(tp: TP) -> bytes:
    return input_name(*tp).encode()


class Cluster:
    """`offsets` is a connection that no long fetch holds up. `progress` reads committed records."""

    def __init__(self, progress: Follower, offsets: Follower) -> None:
        self.progress: dict[TP, Progress] = {}
        self._progress, self._offsets = progress, offsets.consumer

    async def catch_up(self) -> None:
        self._hear(await self._progress.existing())

    async def follow(self) -> None:
        while True:
            self._hear(await self._progress.latest(60))

    async def ends(self, partitions: Iterable[tuple[str, int]]) -> dict[TP, int]:
        """Waits for as long as Kafka is away."""
        return await self._ask(self._offsets.end_offsets, partitions)

    async def committed_ends(self, partitions: Iterable[TP]) -> dict[TP, int]:
        """Where each partition's first open transaction starts, or else its end. Takes a second."""
        return await self._ask(self._progress.consumer.end_offsets, partitions)

    async def starts(self, partitions: Iterable[tuple[str, int]]) -> dict[TP, int]:
        return await self._ask(self._offsets.beginning_offsets, partitions)

    async def offset_at(self, tp: TP, time_ms: int) -> int:
        """The first offset that Kafka took at this time or later, or else the end."""

        async def question(asked: list[Any]) -> dict[Any, int]:
            end: dict[Any, int] = await self._offsets.end_offsets(asked)
            found = await self._offsets.offsets_for_times(dict.fromkeys(asked, time_ms))
            return end | {tp: first.offset for tp, first in found.items() if first}

        return (await self._ask(question, [tp]))[tp]

    async def _ask(self, question: Any, partitions: Iterable[tuple[str, int]]) -> dict[TP, int]:
        asked = [TopicPartition(*tp) for tp in partitions]
        while asked:
            try:
                return {TP(*tp): offset for tp, offset in (await question(asked)).items()}
            except KafkaError as error:
                if "Authorization" in type(error).__name__:
                    raise StreamTsError(f"Kafka denied access: {error}") from None
                log.warning("waiting for Kafka: %r", error)
                await asyncio.sleep(0.5)
        return {}

    def _hear(self, records: Sequence[Any]) -> None:
        for record in records:
            progress = decode_progress(record.topic, record.value)
            self.progress[TP(progress.topic, progress.partition)] = progress
