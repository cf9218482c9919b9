"""Waits until an install's published models hold what has been sent to it."""

import asyncio
import time
from collections.abc import Collection

from stream_ts.kafka.connection import Connection
from stream_ts.kafka.feed import ModelFeed
from stream_ts.kafka.reading import end_offsets


async def caught_up(
    connection: Connection, wait_s: float, homes: Collection[int] | None = None
) -> tuple[ModelFeed, int]:
    """The feed, and how many records of the events topic it still lacks after up to `wait_s`.

    With `homes`, only records that were sent straight to those partitions are waited for.
    """
    async with ModelFeed(connection) as feed:
        deadline = time.monotonic() + wait_s
        # Once workers have passed the first ends, all that they forwarded lies before the second.
        for _ in range(1 if homes else 2):
            ends = await asyncio.to_thread(end_offsets, connection, connection.topics.events)
            while feed.lacking(ends, homes) and time.monotonic() < deadline:
                await feed.poll(0.2)
            if feed.lacking(ends, homes):
                break
        return feed, feed.lacking(ends, homes)
