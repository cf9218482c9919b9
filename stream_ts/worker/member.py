"""This worker's share of the install: taking partitions over, and applying what they bring."""

import asyncio
import logging
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from faust.types import TP

from stream_ts.engine.batch import Outputs
from stream_ts.engine.routing import Records, Router
from stream_ts.engine.shard import Shard
from stream_ts.errors import COUNT_IS_FIXED, StreamTsError
from stream_ts.events.codec import encode
from stream_ts.events.sources import Source
from stream_ts.kafka.admin import partition_count
from stream_ts.kafka.connection import Connection
from stream_ts.kafka.publisher import Publisher
from stream_ts.state.checkpoint import recover
from stream_ts.worker.cluster import Cluster
from stream_ts.worker.faust_internals import BatchApp, Inputs
from stream_ts.worker.fetcher import Fetched, Fetcher
from stream_ts.worker.inputs import Input
from stream_ts.worker.memory import release_freed
from stream_ts.worker.owned import Owned
from stream_ts.worker.table import StateTable

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Plan:
    """What a worker is to do. `sources` are by topic."""

    connection: Connection
    partitions: int
    sources: dict[str, list[Source]] = field(default_factory=dict)
    accept_lost_input: bool = False


class Member:
    def __init__(self, plan: Plan, publisher: Publisher, cluster: Cluster) -> None:
        self.plan, self.publisher, self.cluster = plan, publisher, cluster
        self.topics = plan.connection.topics
        self.owned: dict[int, Owned] = {}
        self.inputs: dict[TP, Input] = {}
        self.serving = False
        self._generation = -1
        self.fetcher = Fetcher(plan.connection, publisher.room)
        self.app = BatchApp(plan.connection, cluster, self.fetcher)
        self.table = StateTable(self.app, publisher, self._keep)
        self.app.tables.add(self.table)
        self.topic = Inputs(self.app, topics=[self.topics.events, *plan.sources], acks=False)

    def take(self, fetched: Fetched) -> None:
        """Apply one batch, and send what comes of it."""
        tp = fetched.tp
        reader = self.inputs[tp]
        records = reader.accept(fetched)
        if tp.topic == self.topics.events:
            self.publish(tp.partition, self.owned[tp.partition].shard.take(records))
        else:
            reader.router.add_source(self.plan.sources[tp.topic], records)
        for home, parcel in reader.router.take():
            self.publisher.put(self.topics.events, home, [None], [parcel])

    def publish(self, partition: int, outputs: Outputs) -> None:
        decisions, rejects = outputs.decisions, outputs.rejects
        keys: list[Any] = [decision.experiment for decision in decisions]
        self.publisher.put(self.topics.decisions, partition, keys, list(map(encode, decisions)))
        if rejects:
            letters = list(map(encode, rejects))
            self.publisher.put(self.topics.rejects, partition, [None] * len(letters), letters)

    def pause(self) -> None:
        self.serving = False
        self.fetcher.read({})
        self.app.recovered.clear()

    def _keep(self, assigned: set[TP], generation: int) -> Iterable[int]:
        """Let go of what has moved. If this worker missed a rebalance, all of it may have."""
        kept = assigned if generation == self._generation + 1 else set()
        self._generation = generation
        self.inputs = {tp: reader for tp, reader in self.inputs.items() if tp in kept}
        self.owned = {
            number: owned
            for number, owned in self.owned.items()
            if TP(self.topics.events, number) in kept
        }
        return self.owned

    def check_partition_count(self) -> None:
        consumer = self.app.consumer
        count = consumer.topic_partitions(self.topics.events)
        mine = {tp.partition for tp in consumer.assignment() if tp.topic == self.topics.events}
        if mine - self.table.ends.keys() or max(mine, default=0) >= self.plan.partitions:
            # The group's leader may have seen a change that this worker has not.
            count = partition_count(self.plan.connection)
        if count and count != self.plan.partitions:
            raise StreamTsError(
                f"topic {self.topics.events} has {count} partitions, but its state was built with "
                f"{self.plan.partitions}, and {COUNT_IS_FIXED}"
            )

    async def take_over(self) -> None:
        """After Faust has recovered the table: load the new partitions, and start fetching."""
        self.check_partition_count()
        rebalance = self.app.rebalancing_count
        assigned = [
            tp for tp in self.app.consumer.assignment() if tp.topic != self.topics.changelog
        ]
        events = [TP(self.topics.events, number) for number in range(self.plan.partitions)]
        models = [TP(self.topics.models, number) for number in range(self.plan.partitions)]
        starts, ends = await self.cluster.starts(assigned), await self.cluster.ends(events + models)
        for tp in assigned:
            if rebalance != self.app.rebalancing_count:
                return
            if tp not in self.inputs:
                self.inputs[tp] = self._open(tp, starts[tp], ends)
                await asyncio.sleep(0)
        await self.check_range(list(self.inputs.values()))
        if rebalance == self.app.rebalancing_count:
            release_freed()
            self.serving = True
            self._fetch()
            log.info("ready, with partitions %s of %s", sorted(self.owned), self.topics.events)

    async def mend(self, tp: TP) -> None:
        """Stop, or else go on past what an input has lost."""
        await self.check_range([self.inputs[tp]])
        if self.serving:
            self._fetch()

    def _fetch(self) -> None:
        self.fetcher.read({tp: reader.position for tp, reader in self.inputs.items()})

    def _open(self, tp: TP, earliest: int, topic_ends: dict[TP, int]) -> Input:
        last = self.cluster.progress.get(tp)
        ends = [topic_ends[TP(self.topics.events, home)] for home in range(self.plan.partitions)]
        if tp.topic == self.topics.events:
            shard, stored = Shard(*tp, self.plan.partitions), self.table.take(tp.partition)
            if not recover(shard, stored) and last and last.position:
                log.warning(
                    "partition %d has no checkpoint: counting it from the start", tp.partition
                )
            models_end = topic_ends[TP(self.topics.models, tp.partition)]
            self.owned[tp.partition] = Owned(shard, stored, models_end)
            router, position = shard.router, shard.position
        else:
            router = Router(*tp, self.plan.partitions)
            position = last.position if last else earliest
        if last and last.position >= position:
            ends = last.ends
        elif position == earliest:
            ends = [0] * len(ends)
        return Input(router, position, ends, last)

    async def check_range(self, readers: list[Input]) -> None:
        """Stop if an input no longer has the record that is to be read next."""
        positions = {reader.tp: reader.position for reader in readers}
        starts, ends = await self.cluster.starts(positions), await self.cluster.ends(positions)
        for reader in readers:
            tp, position = reader.tp, positions[reader.tp]
            where = f"topic {tp.topic} partition {tp.partition}"
            if position > ends[tp]:
                raise StreamTsError(
                    f"{where} ends at offset {ends[tp]}, but has been read up to {position}, so it "
                    "was made anew or has lost records: start a new install with another --name, "
                    "or for a source, use a topic with another name"
                )
            if reader.position < starts[tp]:
                lost = f"{where} lost offsets {position} to {starts[tp] - 1} before they were read"
                if not self.plan.accept_lost_input:
                    raise StreamTsError(
                        f"{lost}: raise its retention, then start the worker with "
                        "--accept-lost-input (STREAM_TS_ACCEPT_LOST_INPUT=1) to go on without them"
                    )
                log.warning("%s: going on without them", lost)
                reader.position = starts[tp]
                if tp.topic == self.topics.events and (owned := self.owned.get(tp.partition)):
                    owned.shard.take(Records((), (), (), reader.position))
