"""This worker's share of the install: the partitions that it has, and applying what they bring."""

import logging
from collections.abc import Iterable, Iterator

from stream_ts.engine.batch import Outputs
from stream_ts.engine.routing import Records
from stream_ts.errors import COUNT_IS_FIXED, Refused, StreamTsError
from stream_ts.events.messages import Decision
from stream_ts.kafka.admin import partition_count
from stream_ts.kafka.publisher import Publisher
from stream_ts.worker.cluster import Cluster
from stream_ts.worker.faust_internals import BatchApp, Inputs
from stream_ts.worker.fetcher import Fetched, Fetcher
from stream_ts.worker.guards import Guards
from stream_ts.worker.inputs import Input
from stream_ts.worker.outputs import encode_decisions, encode_reject
from stream_ts.worker.owned import Owned
from stream_ts.worker.pace import Pace
from stream_ts.worker.plan import TP, Plan
from stream_ts.worker.registry.waits import SchemaWaits
from stream_ts.worker.table import StateTable

_SKIPPED = Refused("skipped", "an operator had this offset passed over, with --skip")

log = logging.getLogger(__name__)


class Member:
    def __init__(self, plan: Plan, publisher: Publisher, cluster: Cluster) -> None:
        self.plan, self.publisher, self.cluster = plan, publisher, cluster
        self.topics = plan.connection.topics
        self.owned: dict[int, Owned] = {}
        self.inputs: dict[TP, Input] = {}
        self.serving = False
        self._generation = -1
        self.guards, self.pace = Guards(plan, cluster), Pace()
        self.schema_waits = SchemaWaits(self.fetch)
        self.fetcher = Fetcher(plan, publisher)
        self.app = BatchApp(plan.connection, cluster, self.fetcher)
        self.table = StateTable(self.app, publisher, self._keep)
        self.app.tables.add(self.table)
        self.topic = Inputs(self.app, topics=[self.topics.events, *plan.sources], acks=False)

    def take(self, fetched: Fetched) -> list[Decision]:
        """Apply one batch, and send what comes of it."""
        reader, (tp, records, broker_timed, envelopes) = self.inputs[fetched.tp], fetched
        if reader.contradicts(records):
            self.guards.truncated(reader)
        source, decisions = self.plan.sources.get(tp.topic), []
        if reader.again_from is not None:
            for part in self._parts(reader, reader.take_again(records, broker_timed)):
                if source:
                    reader.router.add_source(source.translator, part, envelopes)
                else:
                    self.owned[tp.partition].route_again(part)
        for part in self._parts(reader, reader.take_new(records, broker_timed)):
            if source:
                reader.router.add_source(source.translator, part, envelopes)
            else:
                for outputs in self.owned[tp.partition].take(part):
                    self.publish(tp.partition, outputs)
                    decisions += outputs.decisions
        for home, routed in reader.router.take():
            self.publisher.put(self.topics.events, home, [None], [routed])
        return decisions

    def publish(self, partition: int, outputs: Outputs) -> None:
        if decisions := outputs.decisions:
            keys = [decision.experiment for decision in decisions]
            self.publisher.put(self.topics.decisions, partition, keys, encode_decisions(decisions))  # type: ignore[arg-type]
        if outputs.rejects:
            rejects = [encode_reject(one, self.plan.reject_bytes) for one in outputs.rejects]
            self.publisher.put(self.topics.rejects, partition, [None] * len(rejects), rejects)

    def _parts(self, reader: Input, records: Records) -> Iterator[Records]:
        """The records in order, with each skipped one turned into a reject in its turn."""
        stepping = self.plan.one_at_a_time
        for offset in records.offsets if stepping else sorted(reader.skipped):
            before, rest = records.split(offset)
            if rest.offsets and rest.offsets[0] == offset:
                yield from [before] if before.offsets else []
                one, records = rest.split(offset + 1)
                if offset in reader.skipped:
                    log.warning("skipping %s:%d:%d", *reader.tp, offset)
                    reader.router.refuse(offset, one.times[0], one.values[0], _SKIPPED)
                else:
                    log.info("applying %s:%d:%d", *reader.tp, offset)
                    yield one
        yield records

    def mend_gaps(self) -> None:
        """Route again what other partitions say that they lack."""
        for progress in self.cluster.progress.values():
            for gap in progress.gaps:
                reader = self.inputs.get(TP(gap.topic, gap.partition))
                if reader and reader.mend(progress.partition, gap):
                    log.warning(
                        "partition %d lacks events that were routed to it from %s: sending them "
                        "again from offset %d",
                        *(progress.partition, reader.tp, reader.next_offset),
                    )
                    self.fetch()

    def lacks_schemas(self, fetched: Fetched) -> bool:
        """If so, the rest of the burst is void, and this input rests until they are fetched."""
        source, records = self.plan.sources.get(fetched.tp.topic), fetched.records
        if not (source and source.schemas and records.offsets):
            return False
        keys = [key for key, _ in fetched.envelopes.values() if source.translator.needs_key]
        if frames := source.schemas.lacking([*records.values, *keys]):
            self.schema_waits.add(self.inputs[fetched.tp], source.schemas, frames)
            self.fetch()
        return bool(frames)

    async def pass_lost_input(self, tp: TP) -> None:
        """Stop, or else go on past what an input has lost."""
        await self.check_range([self.inputs[tp]])
        self.fetch()

    async def check_range(self, readers: list[Input]) -> None:
        await self.guards.check_range(readers)
        for number, owned in self.owned.items():
            reader = self.inputs[TP(self.topics.events, number)]
            if owned.shard.position < reader.position:
                owned.shard.take(Records((), (), (), reader.position))

    def fetch(self) -> None:
        """Read every input from where it has got to."""
        if self.serving:
            readers = [reader for reader in self.inputs.values() if not reader.awaits_schemas]
            self.fetcher.read({reader.tp: reader.fetch_from() for reader in readers})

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
