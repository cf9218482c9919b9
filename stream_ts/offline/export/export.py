"""Cuts each partition at its last published checkpoint, and merges them by time."""

import heapq
from collections.abc import Callable, Iterator
from itertools import groupby
from operator import itemgetter

from stream_ts.arrays import NEVER
from stream_ts.engine.routing import home_of
from stream_ts.engine.shard import Shard
from stream_ts.events.codec import encode
from stream_ts.events.messages import RULES, Rules
from stream_ts.kafka.admin import cluster_id
from stream_ts.kafka.connection import Connection
from stream_ts.kafka.feed import ModelFeed
from stream_ts.kafka.reading import open_reader
from stream_ts.offline.export.lines import tick_line
from stream_ts.offline.export.partition import PartitionLog, Row, Scope
from stream_ts.offline.logs.format import VERSION, Header
from stream_ts.offline.spool import Spool, in_lists

_EVENTS_A_TICK = 4096
_READING_SHARE = 0.85


class Export:
    """Reads the install into `spool` when it is made. `progress` is told the share that is done."""

    def __init__(
        self,
        connection: Connection,
        feed: ModelFeed,
        scope: Scope,
        spool: Spool,
        progress: Callable[[float], None],
    ) -> None:
        self._progress, self._share = progress, 0.0
        topics, count = connection.topics, feed.partition_count
        models = [m for name, m in sorted(feed.models.items()) if scope.experiment in (None, name)]
        cuts = [
            cut
            for number, cut in sorted(feed.partitions.items())
            if cut.position and (not scope.experiment or number == home_of(scope.experiment, count))
        ]
        total = sum(cut.position for cut in cuts)
        heard = {place: stated for place, (stated, _) in feed.progress.items()}
        self.partitions = [
            PartitionLog(
                Shard(topics.events, cut.partition, count, cut.rules_from),
                cut,
                heard.get((topics.events, cut.partition)),
                scope,
                spool,
            )
            for cut in cuts
        ]
        self._is_upgraded = any(cut.rules_from <= cut.position for cut in cuts)
        with open_reader(connection) as reader:
            # Decisions first, so that each of them has its request among the events.
            decisions, events = reader.spans(topics.decisions), reader.spans(topics.events)
            for partition, cut in zip(self.partitions, cuts, strict=True):
                own = [model for model in models if home_of(model.name, count) == cut.partition]
                spans = events[cut.partition], decisions[cut.partition]
                partition.read(reader, topics, spans, own, self._part(cut.position / total))
        positions = {number: cut.position for number, cut in feed.partitions.items()}
        self.header = Header(
            VERSION,
            connection.name,
            cluster_id(connection),
            positions=[positions.get(number, 0) for number in range(count)],
            events=sum(partition.events for partition in self.partitions),
            experiment=scope.experiment,
            since=scope.since / 1000 or None,
            until=None if scope.until == NEVER else scope.until / 1000,
            trimmed=[partition.number for partition in self.partitions if partition.is_trimmed],
            restored=any(partition.is_restored for partition in self.partitions),
            senders_times=reader.saw_senders_times,
        )

    def blocks(self) -> Iterator[bytes]:
        """The log, in pieces that end with a line. All that 0.2.0's rules counted comes first."""
        yield encode(self.header) + b"\n"
        partitions = [partition for partition in self.partitions if partition.events]
        # No tick for all may pass a worker's own watermark, or an event that is yet to come.
        watermark = min((partition.watermark for partition in partitions), default=0)
        floors = {partition.number: 0 for partition in partitions}

        def watched(partition: PartitionLog) -> Iterator[Row]:
            for row in partition.rows():
                floors[partition.number] = row[2]
                yield row
            floors[partition.number] = NEVER

        ticked, rules = 0, RULES
        for rows in in_lists(heapq.merge(*map(watched, partitions)), _EVENTS_A_TICK):
            lines = []
            for own_rules, some in groupby(rows, itemgetter(0)):
                lines += [encode(Rules(own_rules))] * (own_rules != rules)
                lines += [row[-1] for row in some]
                rules = own_rules
            if (safe := min(watermark, *floors.values())) > ticked:
                lines.append(tick_line(ticked := safe))
            yield b"\n".join([*lines, b""])
            self._advance((1 - _READING_SHARE) * len(rows) / (self.header.events or 1))
        if rules != RULES and self._is_upgraded:
            yield encode(Rules(RULES)) + b"\n"
        for partition in self.partitions:
            last = [tick_line(partition.watermark, partition.number)] * bool(partition.events)
            yield b"\n".join([*partition.strays, *last, b""])

    def _part(self, weight: float) -> Callable[[float], None]:
        return lambda share: self._advance(_READING_SHARE * weight * share)

    def _advance(self, share: float) -> None:
        self._share += share
        self._progress(self._share)
