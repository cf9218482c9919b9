"""Carries events from any thread to Kafka, through a bounded buffer."""

import asyncio
import logging
import math
import time
from typing import Any

import msgspec

from stream_ts.errors import StreamTsError
from stream_ts.kafka.publisher import Publisher
from stream_ts.kafka.sending import put_events
from stream_ts.serving.arrivals import Arrivals

log = logging.getLogger(__name__)

# Events gather for this long, so that a busy caller wakes the loop rarely.
_LINGER_S = 0.02
# The rest is kept for rewards: a logged decision whose reward was dropped would count as a loss.
_DECISIONS_PART = 0.75
# With this much waiting, callers are keeping the interpreter from the sending thread.
_CROWDED_BYTES = 4 * 1024 * 1024
_TURN_EVERY, _TURN_S = 256, 1e-5
_WARN_EVERY_S = 10
CLOSED = "this client is closed: open a new one"
_AWAY = "Kafka is not taking events. They wait in memory, and choices use the last model."


class Undelivered(StreamTsError):
    """Events have not reached Kafka."""


class Receipt(msgspec.Struct, gc=False):
    """By when, on the monotonic clock, Kafka had some events. Infinite until it has them.

    The garbage collector does not track it, and so leaves alone the remembered ids that hold one.
    """

    time: float = math.inf


class Outbox:
    """`put`, `put_decision`, `hurry` and `receipt` take no lock, and alone suit any thread."""

    def __init__(self, publisher: Publisher, topic: str, partitions: int, room_bytes: int) -> None:
        self._receipt = Receipt()
        # Why no more events are taken.
        self.closed: str | None = None
        self.dropped = 0
        self._publisher, self._topic, self._partitions = publisher, topic, partitions
        self._room, self._decisions_room = room_bytes, int(room_bytes * _DECISIONS_PART)
        self._queue: list[Any] = []  # Each event's experiment, and then its bytes.
        # Threads may race for it, so it is near and not exact. Each handover puts it right.
        self._queued_bytes = 0
        self._loop = asyncio.get_running_loop()
        self._asleep = True
        self._stirred = asyncio.Event()
        self._warned = -math.inf
        self.arrivals = Arrivals(publisher, topic, partitions, self._hand_over)

    def put_decision(self, experiment: str, raw: bytes) -> bool:
        """False if there was no room. That is counted and logged."""
        if self._offer(experiment, raw, self._decisions_room):
            return True
        self.dropped += 1
        if time.monotonic() - self._warned > _WARN_EVERY_S:
            self._warned = time.monotonic()
            log.error("%s. Decisions go unlogged: %d so far.", self._full(), self.dropped)
        return False

    def put(self, experiment: str, raw: bytes) -> None:
        if not self._offer(experiment, raw, self._room):
            raise Undelivered(f"{self._full()}, so this event was not taken: a retry is safe")

    def hurry(self) -> None:
        """Send what has been put without lingering, since someone waits for an answer."""
        self._loop.call_soon_threadsafe(self._hand_over)

    def receipt(self) -> Receipt:
        """Covers every event put before this call."""
        receipt = self._receipt
        if self._asleep:  # Those events may have left already, and no others may come.
            self._rouse()
        return receipt

    def _full(self) -> str:
        return f"Kafka is away or slow, and the buffer of {self._room} bytes is full"

    def _offer(self, experiment: str, raw: bytes, room: int) -> bool:
        queue = self._queue
        size = len(raw)
        held = self._publisher.backlog_bytes + self._queued_bytes + size
        if self.closed:
            raise StreamTsError(self.closed)
        if held > room:
            return False
        self._queued_bytes += size
        queue += experiment, raw
        if self.closed:  # Meanwhile, so the last flush may have missed this event.
            raise StreamTsError(self.closed)
        if self._asleep:
            self._rouse()
        elif held > _CROWDED_BYTES and not len(queue) % _TURN_EVERY:
            time.sleep(_TURN_S)
        return True

    def _rouse(self) -> None:
        self._asleep = False
        self._loop.call_soon_threadsafe(self._loop.call_later, _LINGER_S, self._wake)

    def _wake(self) -> None:
        self._asleep = True
        self._hand_over()
        self._stirred.set()

    def _hand_over(self) -> None:
        self._queued_bytes = 0
        if count := len(self._queue):
            taken = iter(self._queue[:count])
            del self._queue[:count]  # Other threads may have added more.
            events = zip(taken, taken, strict=False)
            put_events(self._publisher, self._topic, self._partitions, events)

    async def run(self) -> None:
        """Date the receipts. Ends only by raising, if Kafka refuses a write."""
        while True:
            await self._stirred.wait()
            self._stirred.clear()
            receipt, self._receipt = self._receipt, Receipt()
            self._hand_over()
            warning = self._loop.call_later(_WARN_EVERY_S, log.warning, _AWAY)
            await self._publisher.flush()
            warning.cancel()
            receipt.time = time.monotonic()

    def undelivered(self) -> int:
        queues = list(self._publisher.queues.values())
        return len(self._queue) // 2 + sum(queue.put - queue.delivered for queue in queues)

    async def flush(self, timeout_s: float) -> None:
        """Wait until Kafka has all that was put before this call."""
        self._hand_over()
        try:
            async with asyncio.timeout(timeout_s):
                await self._publisher.flush()
        except TimeoutError:
            fate = "and are lost" if self.closed else "yet: they are kept, and sent when it is back"
            raise Undelivered(
                f"after {timeout_s:g} s, {self.undelivered()} events have not reached Kafka {fate}"
            ) from None
