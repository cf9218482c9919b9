"""Reads a running or stopped install's state, with every event in it exactly once.

Each partition was checkpointed at its own moment, and events travel between partitions. So:

1. Note how far each source has been read.
2. Read each partition's checkpoint.
3. Read the events topic from the checkpoints to its end. By now it has all that was routed from
   before those checkpoints and positions. Route what is new as a worker would, which drops repeats.
4. For each source, note the last offset that each partition has. A restored worker skips those.
"""

import asyncio
from collections import Counter
from collections.abc import Iterator
from itertools import starmap

from msgspec.structs import replace

from stream_ts.engine.batch import Batch
from stream_ts.engine.routing import Records, input_name
from stream_ts.engine.shard import Shard
from stream_ts.engine.watermark import Progress
from stream_ts.errors import Refused, StreamTsError
from stream_ts.events.messages import Rules, Tick
from stream_ts.events.values import text
from stream_ts.kafka.admin import cluster_id
from stream_ts.kafka.connection import Connection
from stream_ts.kafka.feed import ModelFeed
from stream_ts.kafka.follower import Follower
from stream_ts.kafka.reading import open_reader
from stream_ts.offline.backup.format import Backlog, Item, Saved, Summary, Uncounted
from stream_ts.offline.spool import Spool
from stream_ts.state.checkpoint import recover
from stream_ts.state.parts import take_apart


class Backup:
    """`summary` is whole once `items` has ended."""

    def __init__(self, connection: Connection, feed: ModelFeed) -> None:
        self._connection, self._count = connection, feed.partition_count
        self._topic = connection.topics.events
        self._progress = {place: progress for place, (progress, _) in feed.progress.items()}  # 1.
        # They have their checkpoints' positions and routed offsets, and no experiments.
        self._shards: dict[int, Shard] = {}
        self.summary = Summary(connection.name, cluster_id(connection), self._count, 0, {}, [])

    def items(self) -> Iterator[Item]:
        yield from self._checkpoints()  # 2.
        for batch in self._rest():  # 3.
            if events := list(_uncounted(batch)):
                self.summary.uncounted += len(events)
                yield Backlog(events)
        sources = (one for one in self._progress.values() if one.topic != self._topic)
        self.summary.sources = list(map(self._going_on, sources))  # 4.
        yield self.summary

    def _checkpoints(self) -> Iterator[Saved]:
        ledger, watermarks = Counter[str](), []
        for number in range(self._count):
            shard = Shard(self._topic, number, self._count)
            recover(shard, asyncio.run(self._changelog(number)))
            shard.engine.upgrade()
            yield from starmap(Saved, take_apart(shard.engine))
            self.summary.experiments += len(shard.engine.experiments.entries)
            ledger.update(shard.engine.ledger())
            watermarks += [shard.engine.watermark] * bool(shard.position)
            bare = self._shard(number)
            bare.position, bare.received = shard.position, shard.received
        self.summary.ledger, self.summary.watermark = dict(ledger), min(watermarks, default=0)

    async def _changelog(self, number: int) -> dict[str, bytes]:
        topic = self._connection.topics.changelog
        async with Follower(self._connection, {topic: [number]}) as follower:
            return {record.key.decode(): record.value for record in await follower.existing()}

    def _shard(self, number: int) -> Shard:
        if number not in self._shards:
            self._shards[number] = Shard(self._topic, number, self._count)
        return self._shards[number]

    def _rest(self) -> Iterator[Batch]:
        """Partitions that were added later are read too: all their events belong elsewhere."""
        with open_reader(self._connection) as reader, Spool() as spool:
            routed = []
            for number, span in enumerate(reader.spans(self._topic)):
                shard, progress = self._shard(number), self._progress.get((self._topic, number))
                for records in reader.records(self._topic, number, _unread(shard, span)):
                    yield shard.sort(records.without(progress.skipped) if progress else records)
                    routed.append(spool.put([max(records.times), shard.router.take()]))
            # Last, so that the workers' own copies come first, in the order that they were counted.
            for time, some in map(spool.get, routed):
                for home, raw in some:
                    shard = self._shards[home]
                    yield shard.sort(Records([shard.position], [time], [raw], shard.position))

    def _going_on(self, source: Progress) -> Progress:
        name = input_name(source.topic, source.partition)
        last = [self._shards[number].received.get(name, -1) for number in range(self._count)]
        # Where a routed record was lost on its way, reading goes back to it.
        lost = [got + 1 for got, sent in zip(last, source.sent, strict=False) if got < sent]
        position = min([source.position, *lost])
        counted = [one for one in (*source.counted, last) if max(one) >= position]
        until = 0 if lost else source.until
        return replace(source, position=position, until=until, sent=[], counted=counted)


def _unread(shard: Shard, span: range) -> range:
    if not span.start <= shard.position <= span.stop:
        raise StreamTsError(
            f"topic {shard.router.topic} partition {shard.router.partition} has offsets from "
            f"{span.start} to {span.stop}, but its checkpoint is at {shard.position}, so events "
            "would be missing: start a worker, which says what to do, and back up after that"
        )
    return range(shard.position, span.stop)


def _uncounted(batch: Batch) -> Iterator[Uncounted]:
    for event, raw, time in zip(batch.events, batch.raws, batch.times or (), strict=True):
        if isinstance(event, Refused):
            yield Uncounted(None, time, raw or b"", (event.reason, event.message))
        elif not isinstance(event, Tick | Rules):
            yield Uncounted(text(event.experiment), time, raw or b"")
