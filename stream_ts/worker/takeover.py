"""After a rebalance: load the partitions that are new to this worker, and start to read."""

import asyncio
import logging
import time

from stream_ts.engine.routing import Records, Router
from stream_ts.engine.shard import Shard
from stream_ts.engine.watermark import Progress
from stream_ts.errors import StreamTsError
from stream_ts.events.messages import RULES
from stream_ts.kafka.model_writer import stored_keys
from stream_ts.kafka.publisher import Queue
from stream_ts.kafka.reading import open_reader
from stream_ts.state.checkpoint import recover
from stream_ts.worker.closings import Closings
from stream_ts.worker.inputs import SLACK_MS, Input
from stream_ts.worker.member import Member
from stream_ts.worker.memory import release_freed
from stream_ts.worker.owned import NEXT_DECISION, Owned
from stream_ts.worker.plan import TP
from stream_ts.worker.redo import Redo

log = logging.getLogger(__name__)


class Takeover:
    """Runs once Faust has recovered the table, and gives up if another rebalance begins."""

    def __init__(self, member: Member) -> None:
        self._member, self._topics = member, member.topics
        self._rebalance: int | None = member.app.rebalancing_count
        self._numbers = range(member.plan.partitions)
        self._starts: dict[TP, int] = {}
        self._ends: dict[TP, int] = {}

    async def run(self) -> None:
        try:
            await self._load()
            if self._is_going_on():
                release_freed()
                self._member.serving = True
                self._member.fetch()
                owned = sorted(self._member.owned)
                log.info("ready, with partitions %s of %s", owned, self._topics.events)
        finally:
            self._rebalance = None  # Stops a thread that is still reading.

    def _is_going_on(self) -> bool:
        self._member.table.read_at = time.monotonic()
        return self._rebalance == self._member.app.rebalancing_count

    async def _load(self) -> None:
        member, topics = self._member, self._topics
        member.check_partition_count()
        assigned = [TP(*tp) for tp in member.app.consumer.assignment()]
        new = [tp for tp in assigned if tp.topic != topics.changelog and tp not in member.inputs]
        homes = [tp.partition for tp in new if tp.topic == topics.events]
        written = [TP(topic, n) for topic in (topics.models, topics.decisions) for n in homes]
        written += [TP(topics.events, n) for n in self._numbers]
        self._starts = await member.cluster.starts(new)
        self._ends = await member.cluster.ends(written)
        model_keys = await stored_keys(member.plan.connection, homes) if homes else {}
        for tp in new:
            if not self._is_going_on():
                return
            if tp.topic == topics.events:
                await self._load_events(tp, model_keys[tp.partition])
            else:
                await self._load_source(tp)
            await asyncio.sleep(0)
        await member.check_range(list(member.inputs.values()))

    async def _load_source(self, tp: TP) -> None:
        earlier = self._member.cluster.progress.get(tp)
        position = earlier.position if earlier else self._starts[tp]
        reader = self._input(Router(*tp, len(self._numbers)), position, earlier)
        await self._member.guards.check_compaction(reader)
        self._member.inputs[tp] = reader

    async def _load_events(self, tp: TP, model_keys: set[bytes]) -> None:
        member, number = self._member, tp.partition
        earlier, stored = member.cluster.progress.get(tp), member.table.take(number)
        shard = Shard(*tp, len(self._numbers), _rules_from(earlier))
        if not recover(shard, stored) and earlier and earlier.position:
            log.warning("partition %d has no checkpoint: counting it from the start", number)
        if shard.engine.rules < RULES:
            shard.rules_from = max(shard.rules_from, _rules_from(earlier))
            shard.take(Records((), (), (), shard.position))  # Upgrades, if it has got that far.
        reader = self._input(shard.router, shard.position, earlier)
        if earlier and earlier.rules_from is None:
            reader.earlier.adopted_below = self._ends[TP(self._topics.decisions, number)]
        reader.earlier.rules_from = shard.rules_from
        member.guards.check_saved_ids(shard.extra)
        redo = await self._redo(shard, reader)
        if self._is_going_on():
            owned = Owned(shard, stored, self._ends[TP(self._topics.models, number)], model_keys)
            decisions = TP(self._topics.decisions, number)
            owned.decisions = member.publisher.queues.setdefault(decisions, Queue())
            owned.redo, owned.decisions_end = redo, self._ends[decisions]
            member.owned[number], member.inputs[tp] = owned, reader

    def _input(self, router: Router, position: int, earlier: Progress | None) -> Input:
        tp = TP(router.topic, router.partition)
        has_routed = position != self._starts[tp]
        ends = [self._ends[TP(self._topics.events, n)] * has_routed for n in self._numbers]
        reader = Input(router, position, ends, earlier)
        reader.skipped |= self._member.plan.skip.get(tp, set())
        self._member.guards.check_id(reader)
        return reader

    async def _redo(self, shard: Shard, reader: Input) -> Redo | None:
        """What earlier owners did past the checkpoint. After a clean stop there is nothing."""
        cluster, decisions = self._member.cluster, TP(self._topics.decisions, reader.tp.partition)
        if (first := shard.extra.get(NEXT_DECISION)) is None:
            since = max(0, shard.engine.watermark - SLACK_MS)
            first = shard.extra[NEXT_DECISION] = await cluster.offset_at(decisions, since)
        is_behind = shard.position < reader.reached
        if first >= self._ends[decisions] and not is_behind:
            return None

        def load(redo: Redo, closings: Closings | None) -> None:
            with open_reader(self._member.plan.connection) as kafka:
                redo.load(kafka, self._topics, first, closings, reader.skipped, self._is_going_on)

        while True:
            redo = Redo(shard, reader.reached)
            closings = Closings(shard, cluster.progress.values()) if is_behind else None
            try:
                await asyncio.to_thread(load, redo, closings)
            except StreamTsError as error:
                log.warning("waiting for Kafka: %s", error)
                await asyncio.sleep(0.5)
                continue
            if closings:
                redo.closings = closings.take()
            return redo


def _rules_from(earlier: Progress | None) -> int:
    """0.2.0 logged no such offset, and counted by its own rules all that it had read."""
    if earlier is None:
        return 0
    return earlier.position if earlier.rules_from is None else earlier.rules_from
