"""Simulated visitors, who reach an install through Kafka as a real site's would."""

import asyncio
import heapq
import random
import secrets
import time
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

import msgspec

from stream_ts.events.codec import encode
from stream_ts.events.messages import Click, Decision, Experiment, Request
from stream_ts.events.values import text
from stream_ts.kafka.connection import Connection
from stream_ts.kafka.follower import Follower
from stream_ts.kafka.publisher import Publisher
from stream_ts.kafka.sending import put_events

NAME = "demo"
# What the bandit is not told.
CLICK_RATES = {"red": 0.03, "amber": 0.045, "green": 0.08, "blue": 0.055, "violet": 0.02}
# With features, each device has a favourite, whose rate is this. The other features do nothing.
FAVOURITES, FAVOURITE_RATE = {"phone": "red", "tablet": "violet", "desktop": "blue"}, 0.14
_COUNTRIES = ("BR", "DE", "IN", "JP", "NG", "US")
MEAN_DELAY_S = 1.5
_LONGEST_DELAY_S = 8
_STEP_S = 0.05


def experiment(with_features: bool) -> Experiment:
    learner = "contextual" if with_features else "adaptive"
    return Experiment(experiment=NAME, arms=list(CLICK_RATES), window="10s", learner=learner)


def _features(chance: random.Random) -> dict[str, Any]:
    device, country = chance.choice(list(FAVOURITES)), chance.choice(_COUNTRIES)
    return {"device": device, "country": country, "age": chance.randint(18, 80)}


def _click_rate(shown: Decision) -> float:
    if shown.features and FAVOURITES[shown.features["device"]] == shown.arm:
        return FAVOURITE_RATE
    return CLICK_RATES.get(text(shown.arm), 0)


@asynccontextmanager
async def visiting(
    connection: Connection, partitions: int, per_second: float, with_features: bool
) -> AsyncIterator[asyncio.Task[None]]:
    """Visitors come while the block runs. The task ends only if it fails."""
    topics = connection.topics
    async with (
        Publisher(connection) as publisher,
        Follower(connection, {topics.decisions: partitions}) as decisions,
    ):
        await decisions.consumer.seek_to_end()
        put = partial(put_events, publisher, topics.events, partitions)
        task = asyncio.create_task(_visit(publisher, put, decisions, per_second, with_features))
        try:
            yield task
        finally:
            task.cancel()
            await asyncio.wait([task])


async def _visit(
    publisher: Publisher,
    put: Callable[[Iterable[tuple[str, bytes]]], object],
    decisions: Follower,
    per_second: float,
    with_features: bool,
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
            Request(NAME, f"{run}-{number}", features=_features(chance) if with_features else None)
            for number in range(int(before), int(asked))
        ]
        for records in (await decisions.consumer.getmany()).values():
            for record in records:
                if run.encode() in record.value:
                    shown = msgspec.json.decode(record.value, type=Decision)
                    if chance.random() < _click_rate(shown):
                        delay = min(chance.expovariate(1 / MEAN_DELAY_S), _LONGEST_DELAY_S)
                        heapq.heappush(clicks, (now + delay, text(shown.id)))
        while clicks and clicks[0][0] <= now:
            events.append(Click(NAME, heapq.heappop(clicks)[1]))
        put((NAME, encode(event)) for event in events)
        await publisher.flush()
