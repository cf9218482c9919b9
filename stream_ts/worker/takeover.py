"""After a rebalance: load the partitions that are new to this worker, and start to read."""

import asyncio
import logging

from stream_ts.engine.routing import Router
from stream_ts.engine.shard import Shard
from stream_ts.kafka.model_writer import stored_keys
from stream_ts.state.checkpoint import recover
from stream_ts.worker.inputs import Input
from stream_ts.worker.member import Member
from stream_ts.worker.memory import release_freed
from stream_ts.worker.owned import Owned
from stream_ts.worker.plan import TP

log = logging.getLogger(__name__)


class Takeover:
    """Runs once Faust has recovered the table, and gives up if another rebalance begins."""

    def __init__(self, member: Member) -> None:
        self._member, self._topics = member, member.topics
        self._rebalance = member.app.rebalancing_count
        self._numbers = range(member.plan.partitions)

    async def run(self) -> None:
        member, topics = self._member, self._topics
        member.check_partition_count()
        assigned = [TP(*tp) for tp in member.app.consumer.assignment()]
        new = [tp for tp in assigned if tp.topic != topics.changelog and tp not in member.inputs]
        written = [TP(topic, n) for topic in (topics.events, topics.models) for n in self._numbers]
        self._starts, self._ends = (
            await member.cluster.starts(new),
            await member.cluster.ends(written),
        )
        homes = [tp.partition for tp in new if tp.topic == topics.events]
        self._model_keys = await stored_keys(member.plan.connection, homes) if homes else {}
        for tp in new:
            if self._is_overtaken():
                return
            member.inputs[tp] = reader = self._open(tp)
            await member.guards.check_compaction(reader)
            await asyncio.sleep(0)
        await member.check_range(list(member.inputs.values()))
        if not self._is_overtaken():
            release_freed()
            member.serving = True
            member.fetch()
            log.info("ready, with partitions %s of %s", sorted(member.owned), topics.events)

    def _is_overtaken(self) -> bool:
        return self._rebalance != self._member.app.rebalancing_count

    def _open(self, tp: TP) -> Input:
        member, earlier = self._member, self._member.cluster.progress.get(tp)
        if tp.topic == self._topics.events:
            shard = self._recover(tp)
            router, position = shard.router, shard.position
        else:
            router = Router(*tp, len(self._numbers))
            position = earlier.position if earlier else self._starts[tp]
        has_routed = position != self._starts[tp]
        ends = [self._ends[TP(self._topics.events, n)] * has_routed for n in self._numbers]
        reader = Input(router, position, ends, earlier)
        reader.skipped |= member.plan.skip.get(tp, set())
        member.guards.check_id(reader)
        return reader

    def _recover(self, tp: TP) -> Shard:
        member, earlier = self._member, self._member.cluster.progress.get(tp)
        shard, stored = Shard(*tp, len(self._numbers)), member.table.take(tp.partition)
        if not recover(shard, stored) and earlier and earlier.position:
            log.warning("partition %d has no checkpoint: counting it from the start", tp.partition)
        models_end = self._ends[TP(self._topics.models, tp.partition)]
        member.owned[tp.partition] = Owned(
            shard, stored, models_end, self._model_keys[tp.partition]
        )
        return shard
