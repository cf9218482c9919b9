"""Tells those who wait for it when Kafka has an experiment's events."""

import asyncio
import time
from collections.abc import Callable
from typing import NamedTuple

from stream_ts.engine.routing import home_of
from stream_ts.errors import StreamTsError
from stream_ts.kafka.publisher import Publisher, Queue

# With this much undelivered, requests gather until the next look at deliveries, about a millisecond
# later. Each write costs as much CPU as several requests.
_BUSY_BYTES = 2000


class _Awaited(NamedTuple):
    """A partition's first `records`."""

    home: int
    queue: Queue
    records: int
    deadline: float
    arrival: asyncio.Future[bool]


class Arrivals:
    """For the event loop's thread only. `hand_over` gives the publisher all events so far."""

    def __init__(
        self, publisher: Publisher, topic: str, partitions: int, hand_over: Callable[[], None]
    ) -> None:
        self._publisher, self._topic, self._partitions = publisher, topic, partitions
        self._hand_over, self._loop = hand_over, asyncio.get_running_loop()
        self._gathering: dict[tuple[int, float], asyncio.Future[bool]] = {}
        self._awaited: list[_Awaited] = []
        self._watching: asyncio.Task[None] | None = None
        # For each partition that has been too slow, how many records it had taken by then.
        self._stuck: dict[int, int] = {}

    def of(self, experiment: str, timeout_s: float) -> asyncio.Future[bool]:
        """Whether Kafka gets this experiment's events within the time.

        Requests that come together share one write, and this one future: do not cancel it.
        """
        key = home_of(experiment, self._partitions), timeout_s
        if (arrival := self._gathering.get(key)) is None:
            if not self._gathering and not self._is_busy():
                self._loop.call_soon(self._send)
            arrival = self._gathering[key] = self._loop.create_future()
        return arrival

    def is_stuck(self, experiment: str) -> bool:
        """Whether a wait has timed out for this experiment's partition, with no write since."""
        if not self._stuck or (home := home_of(experiment, self._partitions)) not in self._stuck:
            return False
        queue = self._publisher.queues[self._topic, home]
        return self._stuck[home] == queue.delivered < queue.put

    def _is_busy(self) -> bool:
        return bool(self._awaited) and self._publisher.backlog_bytes > _BUSY_BYTES

    def _send(self) -> None:
        gathered, self._gathering, now = self._gathering, {}, time.monotonic()
        self._hand_over()
        for (home, timeout_s), arrival in gathered.items():
            queue = self._publisher.queues.get((self._topic, home)) or Queue()
            self._awaited.append(_Awaited(home, queue, queue.put, now + timeout_s, arrival))
        if self._watching is None or self._watching.done():
            self._watching = self._loop.create_task(self._watch())

    async def _watch(self) -> None:
        try:
            while self._awaited:
                await self._publisher.next_look()
                self._awaited = [one for one in self._awaited if not self._settle(one)]
                if self._gathering:
                    self._send()
        except StreamTsError as error:
            self._send()
            while self._awaited:
                self._awaited.pop().arrival.set_exception(error)

    def _settle(self, one: _Awaited) -> bool:
        """False if it must wait on."""
        if has_arrived := one.queue.delivered >= one.records:
            self._stuck.pop(one.home, None)
        elif time.monotonic() > one.deadline:
            self._stuck[one.home] = one.queue.delivered
        else:
            return False
        one.arrival.set_result(has_arrived)
        return True
