"""The round that saves state, publishes models, and moves time on.

The steps are numbered as in docs/guarantees.md, which says what a crash at each one does.
"""

import asyncio
import time

import msgspec

from stream_ts.engine.watermark import Progress
from stream_ts.kafka.model_writer import stored_keys
from stream_ts.worker.cluster import progress_key
from stream_ts.worker.inputs import Input
from stream_ts.worker.member import Member
from stream_ts.worker.memory import release_freed
from stream_ts.worker.owned import Owned, Saving
from stream_ts.worker.plan import TP

_BUSY_INTERVAL_S = 0.4
_IDLE_INTERVAL_S = 1.0
_LOOK_S = 0.2
# Where state is large, rounds are spaced so that copying it takes at most this share of the time.
_DUTY = 0.1
# A rest this long follows a copy of much of the state, as after taking a partition over.
_LARGE_REST_S = 2.0
# An input that has not moved for this long may be behind an open transaction.
UNMOVED_S = 10.0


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
                    member.mend_gaps()
                    with member.pace.reporting_a_wait():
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
        member.pace.busy_s += spent
        progress = {reader: reader.progress() for reader in member.inputs.values()}
        offsets = {tp: reader.position for tp, reader in member.inputs.items()}
        checkpoints = {
            owned.number: one.checkpoint for owned, one in saving.items() if one.checkpoint
        }

        await publisher.flush()  # 1. Decisions, rejects and routed records.
        self._put_progress(progress)
        await member.table.write({p: one.blocks for p, one in checkpoints.items()})  # 2.
        await member.table.write({p: one.head for p, one in checkpoints.items()})  # 3.
        for owned, one in saving.items():
            records = owned.end_save(one)
            publisher.put(member.topics.models, owned.number, list(records), list(records.values()))
        await member.table.write({p: one.tombstones for p, one in checkpoints.items()})  # 4.
        if offsets != self._committed and (self._committing is None or self._committing.done()):
            self._committing = asyncio.create_task(self._commit(offsets))

    def _put_progress(self, progress: dict[Input, Progress]) -> None:
        member, events = self._member, self._member.topics.events
        queues = member.publisher.queues.items()
        ends = {home: queue.end for (topic, home), queue in queues if topic == events}
        for reader, one in progress.items():
            reader.delivered(one, ends)
            if one.topic == events and (owned := member.owned.get(one.partition)):
                one.gaps = list(owned.watermark.gaps.values())
                # Only the reject of a skipped offset is routed to the partition that it came from.
                own_end = one.ends[one.partition] if one.skipped else 0
                one.ends[one.partition] = max(one.position, own_end)
        keys = [progress_key(reader.tp) for reader in progress]
        records = list(map(msgspec.json.encode, progress.values()))
        member.publisher.put(member.topics.progress, 0, keys, records)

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
        readers = member.inputs.items()
        unmoved = [tp for tp, reader in readers if reader.unmoved_s > UNMOVED_S]
        committed = ends | await member.cluster.committed_ends(unmoved)
        for tp, reader in member.inputs.items():
            reader.saw_end(ends[tp], committed[tp], broker_time)
        for number, owned in list(member.owned.items()):
            if (end := ends[TP(topics.models, number)]) != owned.models_end:
                keys = await stored_keys(member.plan.connection, [number])
                owned.publish_afresh(keys[number], end)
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
            member.publish(owned.number, shard.engine.advance(owned.watermark.at(inputs)))
