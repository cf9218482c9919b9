"""Applying events that an earlier owner has answered: after a crash, or to rebuild a lost state."""

import logging
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from stream_ts.engine.batch import Outputs
from stream_ts.engine.routing import Records
from stream_ts.engine.shard import Shard
from stream_ts.kafka.reading import Reader
from stream_ts.kafka.topics import Topics
from stream_ts.worker.answers import Answers
from stream_ts.worker.closings import Closings

log = logging.getLogger(__name__)


@dataclass
class Redo:
    """All that came of the offsets below `published_to` is in Kafka. Of later ones, some may be.

    Published decisions stand, whatever this release would choose.
    """

    shard: Shard
    published_to: int
    answers: Answers = field(default_factory=Answers)
    closings: deque[tuple[int, int]] = field(default_factory=deque)
    is_done: bool = False
    _lost: int = 0

    def load(
        self,
        reader: Reader,
        topics: Topics,
        first_decision: int,
        closings: Closings | None,
        skipped: set[int],
        going_on: Callable[[], bool],
    ) -> None:
        """Blocks. It is left unfinished once `going_on` says no."""

        def read(topic: str, start: int, end: int | None = None) -> Iterator[Records]:
            span = reader.spans(topic)[number := self.shard.router.partition]
            wanted = range(max(start, span.start), min(end or span.stop, span.stop))
            for records in reader.records(topic, number, wanted):
                if not going_on():
                    return
                yield records

        for records in read(topics.decisions, first_decision):
            self.answers.add(records)
        if going_on():
            self.answers.index()
        if closings:
            for records in read(topics.events, self.shard.position, closings.end):
                closings.add(records.without(skipped))

    def take(self, records: Records) -> Iterator[Outputs]:
        """Apply the next records. Yields what is to be published."""
        shard, landed_ms = self.shard, max(records.times, default=0)
        while self.closings and self.closings[0][0] < records.end:
            offset, time = self.closings.popleft()
            before, records = records.split(offset)
            yield from self._apply(before)
            yield shard.engine.advance(time)
        yield from self._apply(records)
        if shard.position >= self.published_to and self.answers.are_used_up(landed_ms):
            self._finish()

    def _apply(self, records: Records) -> Iterator[Outputs]:
        shard = self.shard
        shard.engine.published = self.answers.find
        for part in records.split(self.published_to):
            if part.end > shard.position:
                outputs = shard.take(part)
                own = self.answers.swap(outputs.decisions)
                if part.end <= self.published_to:
                    self._lost += own
                    outputs.decisions.clear()
                    shard.router.take()
                yield outputs
        shard.engine.published = None

    def _finish(self) -> None:
        self.is_done = True
        self.answers.close()
        if self._lost:
            log.warning(
                "%d decisions of partition %d are no longer in the decisions topic, so they were "
                "chosen again: if another release made them, their arms' counts may have changed",
                *(self._lost, self.shard.router.partition),
            )
