"""Load for the HTTP server on loopback. Its callers are bare, to leave the server the machine."""

import asyncio
import gc
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Any, TypeVar

import uvloop
from httptools import HttpResponseParser

from benchmarks.workloads import Event, call_of
from stream_ts.errors import StreamTsError
from stream_ts.events.codec import encode
from stream_ts.local.ports import HOST

CONNECTIONS = 64
_REQUEST = (
    b"POST %s HTTP/1.1\r\nHost: localhost\r\nUser-Agent: benchmark\r\nAccept: */*\r\n"
    b"Content-Type: application/json\r\nContent-Length: %d\r\n\r\n%s"
)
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


class _Caller(asyncio.Protocol):
    """A connection with one request at a time."""

    def connection_made(self, transport: Any) -> None:
        self.transport = transport
        self._parser = HttpResponseParser(self)
        self._answer: asyncio.Future[bytes] | None = None

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def connection_lost(self, error: Exception | None) -> None:
        if self._answer and not self._answer.done():
            self._answer.set_exception(StreamTsError("the server closed a connection"))

    def ask(self, path: str, body: bytes) -> Awaitable[bytes]:
        self._answer, self._body = asyncio.get_running_loop().create_future(), b""
        self.transport.write(_REQUEST % (path.encode(), len(body), body))
        return self._answer

    def on_body(self, part: bytes) -> None:
        self._body += part

    def on_message_complete(self) -> None:
        self._answer.set_result(self._body)


def _posting(port: int, load: Callable[[_Post], Awaitable[_T]]) -> _T:
    async def main() -> _T:
        connect = asyncio.get_running_loop().create_connection
        callers = [(await connect(_Caller, HOST, port))[1] for _ in range(CONNECTIONS)]
        idle: asyncio.Queue[_Caller] = asyncio.Queue()
        for caller in callers:
            idle.put_nowait(caller)

        async def post(event: Event) -> None:
            verb, fields = call_of(event)
            path = f"/v1/experiments/{event['experiment']}/{verb}"
            caller = await idle.get()
            body = await caller.ask(path, encode(fields))
            idle.put_nowait(caller)
            if b'"logged":' not in body:
                raise StreamTsError(f"{path} answered {body!r}")

        try:
            return await load(post)
        finally:
            for caller in callers:
                caller.transport.close()

    return uvloop.run(main())
