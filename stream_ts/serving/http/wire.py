"""HTTP/1.1 connections, parsed by httptools (llhttp). Knows nothing of routes.

A web framework's own work for a request costs several times what a decision does, so handlers are
called straight from the parser, and only those that must wait get a task.
"""

import asyncio
import math
import time
from collections import deque
from collections.abc import Awaitable, Callable
from email.utils import formatdate
from functools import lru_cache
from http import HTTPStatus
from typing import Any, cast

import msgspec
from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser

from stream_ts import limits
from stream_ts.errors import Refused

Headers = tuple[tuple[str, str], ...]

_HEAD_BYTES = 64 * 1024
# A body that is too large is read this far, since many callers hear nothing until they have sent.
_DRAIN_BYTES = 16 * limits.EVENT_BYTES
_REQUEST_S = 60
_IDLE_S = 620  # Longer than load balancers keep a connection, so that they are the ones to close.


class Call(msgspec.Struct, gc=False):
    """A request. `path` is still percent-encoded, and the names of `headers` are in lower case.

    `name` is for the router to set: the part of the path that varies.
    """

    method: str
    path: str
    query: str
    headers: dict[str, str]
    body: bytes
    name: str = ""


class Reply(msgspec.Struct, gc=False):
    status: int
    headers: Headers
    body: bytes = b""


class Later(msgspec.Struct, gc=False):
    """The reply is `make(await awaited)`. Requests can share one future, and need no task."""

    awaited: asyncio.Future[Any]
    make: Callable[[Any], Reply]


Handled = Reply | Later | Awaitable[Reply]
Handler = Callable[[Call], Handled]


@lru_cache(maxsize=256)
def _head(status: int, headers: Headers, keep_alive: bool, second: int) -> bytes:
    lines = [
        f"HTTP/1.1 {status} {HTTPStatus(status).phrase}",
        f"Date: {formatdate(second, usegmt=True)}",
        f"Connection: {'keep-alive' if keep_alive else 'close'}",
        *map(": ".join, headers),
    ]
    return "".join(f"{line}\r\n" for line in lines).encode("ascii")


class HttpConnection(asyncio.Protocol):
    """Answers one caller's requests in order. `fail` words any error, in parsing or in `handle`.

    It is in `open` while it lasts. Whoever holds that set ends those past their `deadline`.
    """

    def __init__(
        self, handle: Handler, fail: Callable[[BaseException], Reply], open: set["HttpConnection"]
    ) -> None:
        self.deadline = time.monotonic() + _REQUEST_S
        self._handle, self._fail, self._open = handle, fail, open
        # The request that is being read. The parser fills in its head with no call of Python.
        self._url_parts: list[bytes] = []
        self._fields: dict[bytes, bytes] = {}
        self._body = bytearray()
        self.on_url, self.on_header = self._url_parts.append, self._fields.__setitem__
        self._parser = HttpRequestParser(cast(Any, self))
        # Each request that has not been answered, and whether the connection outlives it.
        self._calls: deque[tuple[Call | Refused, bool]] = deque()
        self._answering: Later | None = None
        self._writable, self._stopping = True, False
        self._received = 0
        self._in_body = False

    def connection_made(self, transport: Any) -> None:
        self.transport: asyncio.Transport = transport
        self._open.add(self)

    def connection_lost(self, error: Exception | None) -> None:
        self._open.discard(self)
        del self._parser

    def stop(self) -> None:
        """Close, once any request in hand has been answered."""
        self._stopping = True
        if not self._calls:
            self.transport.close()

    def pause_writing(self) -> None:
        self._writable = False

    def resume_writing(self) -> None:
        self._writable = True
        self._work()

    def data_received(self, data: bytes) -> None:
        self._received += len(data)
        try:
            self._parse(data)
        except HttpParserError as error:
            self._calls.append((Refused("bad_request", f"this is not HTTP/1.1: {error}"), False))
        if self._received == len(data):  # A request has begun, and has not ended.
            self.deadline = time.monotonic() + _REQUEST_S
        if self._received > (_DRAIN_BYTES if self._in_body else _HEAD_BYTES):
            self._calls.append((self._too_large(), False))
        self._work()

    def _parse(self, data: bytes) -> None:
        try:
            self._parser.feed_data(data)
        except HttpParserUpgrade as offer:
            # Java offers HTTP/2 unasked. The parser stops before the body, so it starts again.
            if self._headers.pop("upgrade", None) is None:
                raise HttpParserError("no tunnel is on offer") from None
            lines = "".join(f"{name}: {value}\r\n" for name, value in self._headers.items())
            head = b"%s %s HTTP/1.1\r\n" % (self._parser.get_method(), self._url)
            self._parser = HttpRequestParser(cast(Any, self))
            self._parser.feed_data(head + f"{lines}\r\n".encode("latin-1"))
            self._parse(data[offer.args[0] :])

    def on_headers_complete(self) -> None:
        self._in_body, self._url = True, b"".join(self._url_parts)
        self._headers = {
            name.decode().lower(): value.decode("latin-1") for name, value in self._fields.items()
        }
        if "expect" in self._headers and not self._calls:
            self.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")

    def on_body(self, part: bytes) -> None:
        if len(self._body) <= limits.EVENT_BYTES:
            self._body += part

    def on_message_complete(self) -> None:
        parser = self._parser
        call: Call | Refused
        if len(self._body) > limits.EVENT_BYTES:
            call = self._too_large()
        else:
            path, _, query = self._url.decode(errors="replace").partition("?")
            call = Call(parser.get_method().decode(), path, query, self._headers, bytes(self._body))
        self._received, self._in_body = 0, False
        self._url_parts.clear()
        self._fields.clear()
        self._body.clear()
        if not parser.should_upgrade():
            self._calls.append((call, parser.should_keep_alive()))

    def _too_large(self) -> Refused:
        part, most = ("body", limits.EVENT_BYTES) if self._in_body else ("head", _HEAD_BYTES)
        return Refused("too_large", f"the {part} is over the limit of {most} bytes")

    def _work(self) -> None:
        calls, transport = self._calls, self.transport
        while calls and self._answering is None and self._writable and not transport.is_closing():
            call = calls[0][0]
            try:
                reply = self._handle(call) if isinstance(call, Call) else self._fail(call)
            except Exception as error:
                reply = self._fail(error)
            if type(reply) is Reply:
                self._send(reply)
                continue
            if type(reply) is not Later:
                reply = Later(asyncio.ensure_future(cast(Any, reply)), lambda made: made)
            self._answering, self.deadline = reply, math.inf
            reply.awaited.add_done_callback(self._answered)
        if len(calls) > 1:
            transport.pause_reading()
        elif not transport.is_reading() and not transport.is_closing():
            transport.resume_reading()

    def _answered(self, awaited: asyncio.Future[Any]) -> None:
        later, self._answering = self._answering, None
        if later is None or awaited.cancelled():
            return
        try:
            reply = later.make(awaited.result())
        except Exception as error:
            reply = self._fail(error)
        self._send(reply)
        if self._calls:
            self._work()

    def _send(self, reply: Reply) -> None:
        call, keep_alive = self._calls.popleft()
        if self.transport.is_closing():
            return
        keep_alive = keep_alive and not self._stopping
        head = _head(reply.status, reply.headers, keep_alive, int(time.time()))
        length = b"" if reply.status == 204 else b"Content-Length: %d\r\n" % len(reply.body)
        body = b"" if isinstance(call, Call) and call.method == "HEAD" else reply.body
        self.transport.write(b"".join((head, length, b"\r\n", body)))
        self.deadline = time.monotonic() + _IDLE_S
        if not keep_alive:
            self.transport.close()
