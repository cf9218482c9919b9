"""One partition that this worker reads, of the events topic or of a source."""

import time
from collections.abc import Sequence

from msgspec.structs import replace

from stream_ts.engine import watermark
from stream_ts.engine.routing import Records, Router
from stream_ts.engine.watermark import Gap, Progress, Promise
from stream_ts.worker.plan import TP

# Allows for brokers whose clocks differ, and for records that are stamped but not yet replicated.
SLACK_MS = 1000


class Input:
    """`earlier` is the last progress of an earlier owner, and stands until reading has passed it.

    Without one, `ends` bound the routed records that earlier owners wrote.
    """

    def __init__(
        self, router: Router, position: int, ends: list[int], earlier: Progress | None
    ) -> None:
        self.tp = TP(router.topic, router.partition)
        self.router = router
        self.position = self.end = position
        self.earlier = earlier or Progress(watermark.VERSION, *self.tp, position, 0, ends)
        if self.earlier.position < position:
            self.earlier = replace(self.earlier, ends=ends)
        router.sent = list(self.earlier.sent or router.sent)
        router.counted = self.earlier.counted
        self.skipped = set(self.earlier.skipped)
        # Where to go on routing again, after a gap.
        self.again_from: int | None = None
        self.awaits_schemas = False
        # For how long none has been read while there were records, and while they could be read.
        self.unmoved_s = self.stuck_s = 0.0
        self._first = 0 if earlier else position
        self._last_record = self.earlier.last_record
        self._sent_before_gap: list[int] = []
        self._gap_until = 0
        # A gap is real only if it is still there at these offsets of the events topic.
        self._mended_ends: list[int] | None = self.earlier.ends
        self._states_mending = False
        self._seen_offset, self._moved_at, self._free_at = -1, 0, 0
        self._until = Promise()
        self._until.offer(self.earlier.until, self.earlier.position, position)

    @property
    def next_offset(self) -> int:
        return self.position if self.again_from is None else self.again_from

    @property
    def reached(self) -> int:
        """How far this owner or any before it has read."""
        return max(self.position, self.earlier.position)

    def fetch_from(self) -> int:
        """Early enough to see the last record again, and so that the log is still the same."""
        return min(self.next_offset, self._last_record[0] if self._last_record else self.position)

    def starts_at(self, start: int) -> None:
        """The partition has nothing before this offset any more."""
        if self._last_record and self._last_record[0] < start:
            self._last_record = None
        self.position = max(self.position, start)
        if self.again_from is not None:
            self._go_on_again(max(self.again_from, start))

    def contradicts(self, records: Records) -> bool:
        """Whether these have another record at the offset of the last one that was read."""
        if not (self._last_record and records.offsets):
            return False
        offset, checksum = self._last_record
        if not records.offsets[0] <= offset <= records.offsets[-1]:
            return False
        rest = records.split(offset)[1]
        return rest.offsets[0] == offset and rest.checksum(0) != checksum

    def take_again(self, records: Records, broker_timed: bool) -> Records:
        """Of records that were read before, those to route again, and move on past them."""
        again = records.split(self.position)[0].split(self.next_offset)[1]
        self._go_on_again(max(self.next_offset, again.end))
        return again if broker_timed else again._replace(times=_held(again.times, self._gap_until))

    def take_new(self, records: Records, broker_timed: bool) -> Records:
        """The records that are new, with times that can be trusted, and move on past them."""
        # Counts must not rest on the Kafka client never giving a record twice.
        if records.offsets and records.offsets[0] < self.position:
            records = records.split(self.position)[1]
        if records.end < self.position:
            records = records._replace(end=self.position)
        if records.offsets and records.end >= self.earlier.position:
            self._last_record = records.offsets[-1], records.checksum(-1)
        if not broker_timed:
            # Kafka took these after this partition was last seen to be empty.
            records = records._replace(times=_held(records.times, self._until.at(self.position)))
        self.position = records.end
        if broker_timed and records.times:
            self._until.offer(records.times[-1] - SLACK_MS, records.end, self.position)
        return records

    def saw_end(self, end: int, committed_end: int, broker_time: int) -> None:
        """The partition ended at `end` after the broker's clock had shown this time.

        An open transaction keeps what lies past `committed_end` from being read.
        """
        if self.next_offset != self._seen_offset or self.next_offset >= end:
            self._seen_offset, self._moved_at = self.next_offset, broker_time
        if self.next_offset >= committed_end or self.awaits_schemas:
            self._free_at = broker_time
        self.end, self.unmoved_s = end, (broker_time - self._moved_at) / 1000
        self.stuck_s = min(self.unmoved_s, (broker_time - self._free_at) / 1000)
        self._until.offer(broker_time - SLACK_MS, end, self.position)

    def mend(self, home: int, gap: Gap) -> bool:
        """Start to route again. False if the gap may be one that is being mended, or has been."""
        mended = self._mended_ends
        if mended is None or gap.position < mended[home] or self.position < self.earlier.position:
            return False
        start = max(gap.start, self._first)
        self._sent_before_gap, self._mended_ends = list(self.router.sent), None
        self._gap_until = gap.until
        self.router.rewind(start, home, gap.after)
        self._go_on_again(start)
        return True

    def progress(self) -> Progress:
        """True once all that has been routed is delivered and `delivered` has been called."""
        self._states_mending = self._mended_ends is None and self.again_from is None
        progress = replace(self.earlier, ends=list(self.earlier.ends), skipped=sorted(self.skipped))
        if self.position >= progress.position:
            progress.position, progress.until = self.position, self._until.at(self.position)
            progress.sent = list(self._sent_before_gap or self.router.sent)
            progress.last_record = self._last_record
        return progress

    def delivered(self, progress: Progress, ends: dict[int, int]) -> None:
        """Raise a statement's ends to those of this worker's writes to the events topic."""
        for home, end in ends.items():
            progress.ends[home] = max(progress.ends[home], end)
        if self._states_mending:
            self._mended_ends = progress.ends

    def _go_on_again(self, offset: int) -> None:
        self.again_from = offset if offset < self.position else None
        if self.again_from is None:
            self._sent_before_gap = []


def _held(times: Sequence[int], since: int) -> Sequence[int]:
    """Senders' times, held between `since` and now."""
    now = int(time.time() * 1000)
    if since <= min(times, default=0) and max(times, default=0) <= now:
        return times
    return [max(since, min(sent, now)) for sent in times]
