"""Writes events for a command, and waits until Kafka has them."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import AsyncExitStack, contextmanager
from typing import Any

from stream_ts.engine.routing import home_of
from stream_ts.errors import StreamTsError
from stream_ts.kafka.connection import Connection
from stream_ts.kafka.publisher import Publisher

# An event's bytes, after the name of its experiment if it has one.
Keyed = tuple[str | None, bytes]
_PATIENCE_S = 60


def put_events(publisher: Publisher, topic: str, partitions: int, events: Iterable[Keyed]) -> None:
    """Queue each event on its experiment's partition."""
    by_home: dict[int, list[Any]] = defaultdict(list)  # Keys and values by turns.
    for event in events:
        by_home[home_of(event[0], partitions) if event[0] else 0] += event
    for home, some in by_home.items():
        publisher.put(topic, home, some[::2], some[1::2])


@contextmanager
def sender(connection: Connection, partitions: int) -> Iterator[Callable[[Iterable[Keyed]], None]]:
    """A function that returns once Kafka has acknowledged the events given to it."""

    async def deliver(events: Iterable[Keyed]) -> None:
        put_events(publisher, connection.topics.events, partitions, events)
        try:
            await asyncio.wait_for(publisher.flush(), _PATIENCE_S)
        except TimeoutError:
            raise StreamTsError(
                f"Kafka at {connection.broker} did not acknowledge a write in {_PATIENCE_S} s"
            ) from None

    with asyncio.Runner() as runner:
        stack = AsyncExitStack()
        publisher = runner.run(stack.enter_async_context(Publisher(connection)))
        try:
            yield lambda events: runner.run(deliver(events))
        finally:
            runner.run(stack.aclose())
