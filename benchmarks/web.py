"""Load for the HTTP server on loopback."""

import asyncio
import gc
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import TypeVar

import aiohttp
import uvloop

from benchmarks.lab import require
from benchmarks.workloads import Event, call_of
from stream_ts.events.codec import encode
from stream_ts.local.ports import HOST

CONNECTIONS = 64
_T = TypeVar("_T")
_Post = Callable[[Event], Awaitable[None]]


def closed_loop(port: int, events: Iterator[Event], seconds: float) -> int:
    """Keep every connection busy for a time. Returns how many events were sent."""
    sent = 0

    async def visit(post: _Post, until: float) -> None:
        nonlocal sent
        while time.monotonic() < until:
            await post(next(events))
            sent += 1

    async def load(post: _Post) -> None:
        until = time.monotonic() + seconds
        await asyncio.gather(*(visit(post, until) for _ in range(CONNECTIONS)))

    _posting(port, load)
    return sent


def open_loop(port: int, events: Sequence[Event], rate: int) -> list[float]:
    """Seconds from when each event was due until its answer came, however slow others were."""

    async def timed(post: _Post, event: Event, due: float) -> float:
        await post(event)
        return time.monotonic() - due

    async def load(post: _Post) -> list[float]:
        start, calls = time.monotonic(), []
        for number, event in enumerate(events):
            due = start + number / rate
            while (early := due - time.monotonic()) > 0:
                await asyncio.sleep(max(early, 0.001))  # The loop's timers count milliseconds.
            calls.append(asyncio.create_task(timed(post, event, due)))
        return [await call for call in calls]

    gc.disable()  # This process's own pauses would count as the server's.
    try:
        return _posting(port, load)
    finally:
        gc.enable()


def _posting(port: int, load: Callable[[_Post], Awaitable[_T]]) -> _T:
    async def main() -> _T:
        headers = {"Content-Type": "application/json"}
        async with aiohttp.ClientSession(f"http://{HOST}:{port}", headers=headers) as session:

            async def post(event: Event) -> None:
                verb, fields = call_of(event)
                path = f"/v1/experiments/{event['experiment']}/{verb}"
                async with session.post(path, data=encode(fields)) as response:
                    body = await response.read()
                require(response.ok, f"{path} answered {response.status}: {body!r}")

            return await load(post)

    return uvloop.run(main())
