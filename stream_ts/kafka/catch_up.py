"""Waits until an install's published models hold what has been sent to it."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection
from functools import partial

from stream_ts.kafka.connection import Connection
from stream_ts.kafka.feed import ModelFeed
from stream_ts.kafka.reading import end_offsets


async def caught_up(connection: Connection, wait_s: float) -> tuple[ModelFeed, int]:
    """A feed, and how many records of the events topic it still lacks after up to `wait_s`."""
    async with ModelFeed(connection) as feed:
        reach = partial(reach_ends, connection, feed, partial(feed.poll, 0.2))
        deadline = time.monotonic() + wait_s
        # Once workers have passed the first ends, all that they forwarded lies before the second.
        return feed, await reach(deadline) or await reach(deadline)


async def reach_ends(
    connection: Connection,
    feed: ModelFeed,
    pause: Callable[[], Awaitable[None]],
    deadline: float,
    homes: Collection[int] | None = None,
) -> int:
    """Wait for the feed to hold all that the events topic, or its `homes`, has now.

    `pause` waits a moment, during which the feed must be polled. Returns how many records are
    still lacking at the deadline, which is by `time.monotonic`.
    """
    ends = await asyncio.to_thread(end_offsets, connection, connection.topics.events)
    while (lacking := feed.lacking(ends, homes)) and time.monotonic() < deadline:
        await pause()
    return lacking
