"""The round that saves state, publishes models, and moves time on.

The steps are numbered as in docs/guarantees.md, which says what a crash at each one does.
"""

import asyncio
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec
from faust.types import TP

from stream_ts.engine.watermark import Progress
from stream_ts.kafka.published import encode_models
from stream_ts.worker.cluster import progress_key
from stream_ts.worker.member import Member
from stream_ts.worker.memory import release_freed
from stream_ts.worker.owned import Owned, Saving

_BUSY_INTERVAL_S = 0.4
_IDLE_INTERVAL_S = 1.0
_LOOK_S = 0.2
# Where state is large, rounds are spaced so that copying it takes at most this share of the time.
_DUTY = 0.1
# A rest this long follows a copy of much of the state, as after taking a partition over.
_LARGE_REST_S = 2.0
_AWAY_S = 10

log = logging.getLogger(__name__)


class Saver:
    """`turn` is held for a round, and by whatever else must not overlap one."""

    def __init__(self, member: Member) -> None:
        self.turn = asyncio.Lock()
        self.finished_at = time.monotonic()
        self._member = member
        self._rest_s = _BUSY_INTERVAL_S
        self._committed: dict[TP, int] = {}
        self._committing: asyncio.Task[None] | None = None

    async def run(self) -> None:
        member = self._member
        while True:
            await asyncio.sleep(self._rest_s)
            while time.monotonic() - self.finished_at < _IDLE_INTERVAL_S and not any(
                owned.is_unsaved() for owned in member.owned.values()
            ):
                await asyncio.sleep(_LOOK_S)
            async with self.turn:
                if member.serving:
                    member.check_partition_count()
                    self._close_windows()
                    with _reporting_a_wait():
                        await self.save()
                        await self._look_around()
                    if self._rest_s > _LARGE_REST_S:
                        release_freed()
            if member.serving:
                self.finished_at = time.monotonic()

    async def save(self) -> None:
        member, publisher = self._member, self._member.publisher
        saving: dict[Owned, Saving] = {}
        spent = 0.0
        for owned in list(member.owned.values()):
            if not member.owned:  # The agent has failed since the last shard.
                return
            if owned.is_unsaved() or owned.must_publish_all:
                started = time.monotonic()
                saving[owned] = owned.begin_save()
                spent += time.monotonic() - started
                await asyncio.sleep(0)
        self._rest_s = max(_BUSY_INTERVAL_S, spent / _DUTY)
        progress = [reader.progress() for reader in member.inputs.values()]
        checkpoints = {
            owned.number: one.checkpoint for owned, one in saving.items() if one.checkpoint
        }

        await publisher.flush()  # 1. Decisions, rejects and parcels.
        self._put_progress(progress)
        await member.table.write({p: one.blocks for p, one in checkpoints.items()})  # 2.
        await member.table.write({p: one.head for p, one in checkpoints.items()})  # 3.
        for owned, one in saving.items():
            records = encode_models(owned.end_save(one), one.partition)
            publisher.put(member.topics.models, owned.number, list(records), list(records.values()))
            owned.models_end += len(records)
        await member.table.write({p: one.tombstones for p, one in checkpoints.items()})  # 4.
        offsets = {TP(one.topic, one.partition): one.position for one in progress}
        if offsets != self._committed and (self._committing is None or self._committing.done()):
            self._committing = asyncio.create_task(self._commit(offsets))

    def _put_progress(self, progress: list[Progress]) -> None:
        publisher, topics = self._member.publisher, self._member.topics
        for (topic, home), queue in publisher.queues.items():
            if topic == topics.events:
                for one in progress:
                    one.ends[home] = max(one.ends[home], queue.end)
        for one in progress:
            if one.topic == topics.events:
                one.ends[one.partition] = one.position
        keys = [progress_key(TP(one.topic, one.partition)) for one in progress]
        publisher.put(topics.progress, 0, keys, list(map(msgspec.json.encode, progress)))

    async def _commit(self, offsets: dict[TP, int]) -> None:
        if not offsets or await self._member.app.consumer.commit_for_show(offsets):
            self._committed = offsets

    async def _look_around(self) -> None:
        """Learn how far the inputs reach, and whether another worker has written here."""
        member, topics = self._member, self._member.topics
        if not member.inputs:
            return
        broker_time = member.publisher.queues[topics.progress, 0].time_ms
        written = [
            TP(topic, p) for topic in (topics.changelog, topics.models) for p in member.owned
        ]
        positions = {tp: reader.position for tp, reader in member.inputs.items()}
        ends = await member.cluster.ends([*positions, *written])
        for tp, reader in member.inputs.items():
            reader.saw_end(ends[tp], broker_time)
        for number, owned in member.owned.items():
            if (end := ends[TP(topics.models, number)]) != owned.models_end:
                owned.models_end, owned.must_publish_all = end, True
            if (end := ends[TP(topics.changelog, number)]) != member.table.ends[number]:
                member.table.ends[number] = end
                owned.save_afresh()
        # An input that has been made anew brings no batch in which to notice it.
        await member.check_range(
            [one for tp, one in member.inputs.items() if ends[tp] < positions[tp]]
        )

    def _close_windows(self) -> None:
        member = self._member
        heard = member.cluster.progress
        inputs = set(heard)
        for topic in member.topic.topics:
            count = member.app.consumer.topic_partitions(topic) or 1
            inputs.update(TP(topic, number) for number in range(count))
        for owned in member.owned.values():
            shard = owned.shard
            for progress in heard.values():
                owned.watermark.hear(progress, shard.position)
            rejects = shard.engine.advance(owned.watermark.at(shard.position, inputs))
            member.publish(owned.number, rejects)


@contextmanager
def _reporting_a_wait() -> Iterator[None]:
    loop, began = asyncio.get_running_loop(), time.monotonic()
    warning = loop.call_later(_AWAY_S, log.warning, "Kafka is away or slow: waiting to save")
    try:
        yield
    finally:
        warning.cancel()
    if (waited_s := time.monotonic() - began) > _AWAY_S:
        log.info("saved, after %.0f s", waited_s)
