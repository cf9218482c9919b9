"""One partition that this worker reads, of the events topic or of a source."""

import time
from bisect import bisect_left

from faust.types import TP

from stream_ts.engine import watermark
from stream_ts.engine.routing import Records, Router
from stream_ts.engine.watermark import Progress, Promise
from stream_ts.worker.fetcher import Fetched

# Allows for brokers whose clocks differ, and for records that are stamped but not yet replicated.
SLACK_MS = 1000


class Input:
    """`ends` bound the parcels that earlier owners wrote; `last` is the latest of their words."""

    def __init__(
        self, router: Router, position: int, ends: list[int], last: Progress | None
    ) -> None:
        self.tp = TP(router.topic, router.partition)
        self.router = router
        self.position = self.end = position
        self.stuck_s = 0.0  # For how long there have been records, and none has been read.
        self._moved = (-1, 0)
        self._ends = ends
        self._until = Promise()
        if last:
            self._until.offer(last.until, last.position, position)

    def accept(self, fetched: Fetched) -> Records:
        """The records that are new, with times that can be trusted, and move on past them."""
        offsets, times, values, end = fetched.records
        # Counts must not rest on the Kafka client never giving a record twice.
        if seen := bisect_left(offsets, self.position):
            offsets, times, values = offsets[seen:], times[seen:], values[seen:]
        if not fetched.broker_timed:
            # Kafka took these after this partition was last seen to be empty, and before now.
            since, now = self._until.at(self.position), int(time.time() * 1000)
            times = [max(since, min(sent, now)) for sent in times]
        self.position = max(self.position, end)
        if fetched.broker_timed and times:
            self._until.offer(times[-1] - SLACK_MS, end, self.position)
        return Records(offsets, times, values, self.position)

    def saw_end(self, end: int, broker_time: int) -> None:
        """The partition ended at `end` after the broker's clock had shown this time."""
        if self.position != self._moved[0] or self.position >= end:
            self._moved = self.position, broker_time
        self.end, self.stuck_s = end, (broker_time - self._moved[1]) / 1000
        self._until.offer(broker_time - SLACK_MS, end, self.position)

    def progress(self) -> Progress:
        """True once all that has been routed is delivered and `ends` is raised to cover it."""
        until = self._until.at(self.position)
        return Progress(watermark.VERSION, *self.tp, self.position, until, list(self._ends))
