"""The Faust table that holds each partition's checkpoint."""

import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import faust
from faust.types import TP, EventT

from stream_ts.kafka.publisher import Publisher
from stream_ts.worker.faust_internals import BatchApp, Changes, PassThrough


class StateTable(faust.Table[int, dict[str, bytes]]):
    """Maps a partition to its checkpoint's records, which Faust recovers from the changelog.

    `take` hands them to an engine, whose arrays are from then on the only copy in memory: open
    decisions are too many to hold twice. `write` saves their changes.
    """

    def __init__(
        self, app: BatchApp, publisher: Publisher, keeps: Callable[[set[Any], int], Iterable[int]]
    ) -> None:
        """At a rebalance, `keeps(assigned, generation)` names the partitions not to recover."""
        self._topic = app.connection.topics.changelog
        super().__init__(
            app,
            name="state",
            changelog_topic=app.topic(self._topic, schema=PassThrough(), acks=False),
            recovery_buffer_size=2,  # 1 would have Faust go on reading the changelog.
            beacon=app.tables.beacon,
        )
        self._publisher, self._keeps = publisher, keeps
        # Where each partition of the changelog ends if no one else has written to it.
        self.ends: dict[int, int] = {}
        self.read_at = time.monotonic()

    async def on_rebalance(
        self, assigned: set[TP], revoked: set[TP], newly_assigned: set[TP], generation_id: int = 0
    ) -> None:
        kept = set(self._keeps(assigned, generation_id))
        owned = [tp.partition for tp in assigned if tp.topic == self._topic]
        self.ends = {number: self.ends[number] if number in kept else 0 for number in owned}
        self.data.clear()
        self.data.update({number: {} for number in owned if number not in kept})

    def persisted_offset(self, tp: TP) -> int:
        return self.ends[tp.partition] - 1

    def apply_changelog_batch(self, batch: Iterable[EventT[Any]]) -> None:
        for event in batch:
            self.read_at = time.monotonic()
            changes: Changes = event.value  # type: ignore[assignment]
            if (stored := self.data.get(event.message.partition)) is not None:
                self.ends[event.message.partition] = changes.end
                for record in changes.records:
                    if record.value is None:
                        stored.pop(record.key.decode(), None)
                    else:
                        stored[record.key.decode()] = record.value

    def take(self, partition: int) -> dict[str, bytes]:
        stored: dict[str, bytes] = self.data.pop(partition)
        return stored

    async def write(self, records: Mapping[int, Mapping[str, bytes | None]]) -> None:
        """Put records in the changelog, by partition, and wait until Kafka has them."""
        for partition, some in records.items():
            self._publisher.put(self._topic, partition, list(some), list(some.values()))
            self.ends[partition] += len(some)
        await self._publisher.flush()
