"""Simulated visitors, who reach an install through Kafka as a real site's would."""

import asyncio
import heapq
import random
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import msgspec

from stream_ts.events.codec import encode
from stream_ts.events.messages import Click, Decision, Experiment, Request
from stream_ts.events.values import text
from stream_ts.kafka.connection import Connection
from stream_ts.kafka.follower import Follower
from stream_ts.kafka.publisher import Publisher
from stream_ts.kafka.sending import put_events
from stream_ts.kafka.topics import Topics

NAME = "demo"
# What the bandit is not told.
CLICK_RATES = {"red": 0.03, "amber": 0.045, "green": 0.08, "blue": 0.055, "violet": 0.02}
EXPERIMENT = Experiment(experiment=NAME, arms=list(CLICK_RATES), window="10s")
MEAN_DELAY_S = 1.5
_LONGEST_DELAY_S = 8
_STEP_S = 0.05


@asynccontextmanager
async def visiting(
    connection: Connection, partitions: int, per_second: float
) -> AsyncIterator[asyncio.Task[None]]:
    """Visitors come while the block runs. The task ends only if it fails."""
    topics = connection.topics
    async with (
        Publisher(connection) as publisher,
        Follower(connection, {topics.decisions: partitions}) as decisions,
    ):
        await decisions.consumer.seek_to_end()
        task = asyncio.create_task(_visit(publisher, decisions, topics, partitions, per_second))
        try:
            yield task
        finally:
            task.cancel()
            await asyncio.wait([task])


async def _visit(
    publisher: Publisher, decisions: Follower, topics: Topics, partitions: int, per_second: float
) -> None:
    """Send requests, read the workers' decisions, and click on some a little later."""
    run, chance = secrets.token_hex(4), random.Random()
    clicks: list[tuple[float, str]] = []
    asked, last = 0.0, time.monotonic()
    while True:
        await asyncio.sleep(_STEP_S)
        now = time.monotonic()
        # Visitors who came while Kafka was away do not all come back at once.
        before, asked, last = asked, asked + min(now - last, 1) * per_second, now
        events: list[Any] = [
            Request(NAME, f"{run}-{number}") for number in range(int(before), int(asked))
        ]
        for records in (await decisions.consumer.getmany()).values():
            for record in records:
                if run.encode() in record.value:
                    shown = msgspec.json.decode(record.value, type=Decision)
                    if chance.random() < CLICK_RATES.get(text(shown.arm), 0):
                        delay = min(chance.expovariate(1 / MEAN_DELAY_S), _LONGEST_DELAY_S)
                        heapq.heappush(clicks, (now + delay, text(shown.id)))
        while clicks and clicks[0][0] <= now:
            events.append(Click(NAME, heapq.heappop(clicks)[1]))
        put_events(publisher, topics.events, partitions, ((NAME, encode(e)) for e in events))
        await publisher.flush()
