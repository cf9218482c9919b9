"""One process of the HTTP server, from start to stop."""

import asyncio
import gc
import logging
import socket
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from stream_ts.engine.engine import Engine
from stream_ts.errors import StreamTsError
from stream_ts.kafka.connection import Connection
from stream_ts.model import chooser
from stream_ts.serving.http.access import Access
from stream_ts.serving.http.app import handlers
from stream_ts.serving.http.replies import error_reply
from stream_ts.serving.http.wire import HttpConnection
from stream_ts.serving.link import Link
from stream_ts.serving.signing import Signer

log = logging.getLogger(__name__)

STOP_S = 8
_LOOK_S, _SWEEP_S, _COLLECT_S = 0.1, 5, 3600
_THRESHOLDS = 700, 10, 2**31 - 1  # Young objects in small lots, and old ones never.
_BACKLOG = 1024
# How long another thread, such as the one that builds reports, may keep the interpreter.
_SWITCH_S = 0.0003


@dataclass(frozen=True)
class Plan:
    """All that a process needs. Several can share one, and so its sockets."""

    connection: Connection
    access: Access
    signer: Signer | None
    sockets: list[socket.socket]
    link_sockets: list[socket.socket]


def warm_up() -> None:
    """Load or compile the code that chooses and reports, so that no caller waits for it."""
    chooser.warm_up()
    engine = Engine()
    engine.process([{"type": "experiment", "experiment": "x", "arms": ["a", "b"]}])
    engine.report()


def bind(host: str, port: int, remedy: str) -> list[socket.socket]:
    """A socket for each of the host's addresses. They take no callers until `serve` is ready."""
    with _listening(host, port, remedy):
        found = socket.getaddrinfo(host or None, port, 0, socket.SOCK_STREAM, 0, socket.AI_PASSIVE)
        return [_bound(family, address) for family, *_, address in dict.fromkeys(found)]


def _bound(family: int, address: tuple[object, ...]) -> socket.socket:
    listener = socket.socket(family)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, True)
    if family == socket.AF_INET6:
        listener.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, True)
    listener.bind(address)
    return listener


@contextmanager
def _listening(host: str, port: int, remedy: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StreamTsError(
            f"cannot listen on port {port} of {host} ({error.strerror}): choose another {remedy}"
        ) from None


async def serve(plan: Plan, should_stop: Callable[[], bool]) -> None:
    """Serve until told, then deliver what is buffered. Raises if the link to Kafka fails."""
    async with Link(plan.connection) as link:
        loop, callers = asyncio.get_running_loop(), set[HttpConnection]()
        servers = []
        both = handlers(link, plan.access, plan.signer)
        for handle, sockets in zip(both, (plan.sockets, plan.link_sockets), strict=True):
            for listener in sockets:
                host, port = listener.getsockname()[:2]
                accept = partial(HttpConnection, handle, error_reply, callers)
                with _listening(host, port, "--port"):
                    servers.append(
                        await loop.create_server(accept, sock=listener, backlog=_BACKLOG)
                    )
                log.info("Serving on %s, port %d.", host, port)
        sys.setswitchinterval(_SWITCH_S)
        chores = [asyncio.create_task(each) for each in (_sweep(callers), _collect_rarely())]
        while not (link.broken or should_stop()):
            await asyncio.sleep(_LOOK_S)
        for chore in chores:
            chore.cancel()
        for server in servers:
            server.close()
        await _see_off(callers)
        await link.finish(STOP_S)


async def _sweep(callers: set[HttpConnection]) -> None:
    while True:
        await asyncio.sleep(_SWEEP_S)
        now = time.monotonic()
        for caller in [caller for caller in callers if caller.deadline < now]:
            caller.transport.abort()


async def _collect_rarely() -> None:
    """A full collection of garbage walks every model, and all callers wait for it."""
    gc.freeze()  # Or it would walk all of Numba and SciPy too.
    gc.set_threshold(*_THRESHOLDS)
    while True:
        await asyncio.sleep(_COLLECT_S)
        gc.collect()


async def _see_off(callers: set[HttpConnection]) -> None:
    for caller in list(callers):
        caller.stop()
    deadline = time.monotonic() + STOP_S
    while callers and time.monotonic() < deadline:
        await asyncio.sleep(_LOOK_S / 10)
    for caller in list(callers):
        caller.transport.abort()
