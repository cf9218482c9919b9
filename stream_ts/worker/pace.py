"""Says in the log when a worker is slow, and whether Kafka or its own work is the cause."""

import asyncio
import logging
import math
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from stream_ts.events.messages import Decision
from stream_ts.worker.fetcher import Fetched

LONG_WAIT_S = 10.0
SLOW_BATCH_S = 1.0
_QUIET_S = 60

log = logging.getLogger(__name__)


class Pace:
    """`busy_s` adds up the time spent on events and checkpoints, in which nothing else runs."""

    def __init__(self) -> None:
        self.busy_s = 0.0
        self._warned_at = -math.inf

    def note_batch(self, seconds: float, fetched: Fetched, decisions: list[Decision]) -> None:
        self.busy_s += seconds
        if seconds > SLOW_BATCH_S and time.monotonic() > self._warned_at + _QUIET_S:
            self._warned_at = time.monotonic()
            busiest = Counter(decision.experiment for decision in decisions).most_common(1)
            log.warning(
                "the engine took %.1f s over %d records of %s%s",
                seconds,
                len(fetched.records.offsets),
                fetched.tp,
                "".join(f", with {count} decisions for {name!r}" for name, count in busiest),
            )

    @contextmanager
    def reporting_a_wait(self) -> Iterator[None]:
        began, busy_before = time.monotonic(), self.busy_s

        def warn() -> None:
            waited_s, busy_s = time.monotonic() - began, self.busy_s - busy_before
            if busy_s > waited_s / 2:
                log.warning("saving is late: the engine took %.0f s of %.0f s", busy_s, waited_s)
            else:
                log.warning("Kafka is away or slow: waiting to save")

        warning = asyncio.get_running_loop().call_later(LONG_WAIT_S, warn)
        try:
            yield
        finally:
            warning.cancel()
        if (waited_s := time.monotonic() - began) > LONG_WAIT_S:
            log.info("saved, after %.0f s", waited_s)
