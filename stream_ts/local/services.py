"""Workers and HTTP servers as child processes."""

import http.client
import math
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

from stream_ts.errors import StreamTsError
from stream_ts.events.config import load_sources
from stream_ts.kafka.admin import ensure_source_topics, ensure_topics
from stream_ts.kafka.connection import Connection
from stream_ts.kafka.security import Security
from stream_ts.local.broker import LocalKafka
from stream_ts.local.ports import HOST, is_listening
from stream_ts.local.process import Child
from stream_ts.local.progress import step

# Unless this package is itself in the working folder, -P keeps files there from hiding libraries.
_FLAGS = () if Path.cwd() == Path(__file__).parents[2] else ("-P",)
STREAM_TS = (sys.executable, *_FLAGS, "-m", "stream_ts")
# The first start after an install compiles the engine.
READY_S = 300
_LONGEST_PAUSE_S = 60
# Settings that the user's environment may hold for another install.
_FOREIGN = tuple(f"STREAM_TS_{each}" for each in ("TLS", "SASL", "CONFIG", "PARTITIONS"))


class Service:
    """A worker or an HTTP server on `port`. As a context manager, starts and stops it."""

    def __init__(self, start: Callable[[], Child], port: int) -> None:
        self._start, self._port = start, port
        self._pause_s = 0.0
        self._due: float | None = None

    def __enter__(self) -> Self:
        self.child, self._started = self._start(), time.monotonic()
        return self

    def __exit__(self, *_: object) -> None:
        self.child.stop()

    def wait(self) -> None:
        """Until it is ready, or has ended at its work. Raises if it ends before it can begin."""
        # No deadline: compiling and recovering take as long as the machine needs.
        self.child.wait_until(partial(is_listening, self._port), math.inf)
        with suppress(StreamTsError):
            self.child.wait_until(partial(answers, self._port), math.inf)

    def revive(self) -> str | None:
        """Call this often, to start it again when it ends. Returns the news of each end."""
        now = time.monotonic()
        if self._due is not None:
            if now >= self._due:
                self.child, self._started, self._due = self._start(), now, None
            return None
        try:
            self.child.check()
        except StreamTsError as error:
            self.child.kill()
            lasted = now - self._started > _LONGEST_PAUSE_S
            self._pause_s = 1 if lasted else min(max(1, 2 * self._pause_s), _LONGEST_PAUSE_S)
            self._due = now + self._pause_s
            return f"{error}. It starts again in {self._pause_s:.0f} s."
        return None


@dataclass(frozen=True)
class Install:
    """A running one-machine install."""

    connection: Connection
    kafka: LocalKafka
    services: list[Service]
    addresses: str

    def check(self) -> None:
        """Raise if any part has ended."""
        self.kafka.check()
        for service in self.services:
            service.child.check()


@contextmanager
def local_install(
    kafka: LocalKafka,
    name: str,
    *,
    port: int,
    worker_port: int,
    partitions: int | None = None,
    config: Path | None = None,
    schema_registry: str | None = None,
    quiet: bool = False,
) -> Iterator[Install]:
    """Starts `kafka`, a worker and the HTTP server, and stops them in the opposite order.

    The worker reads the sources in `config`, whose topics are created.
    With `quiet`, their logs go to Kafka's folder and not to standard error.
    """
    sources = load_sources(config) if config else {}
    connection = Connection(kafka.address, name, Security())
    env = {key: value for key, value in os.environ.items() if not key.startswith(_FOREIGN)}
    if schema_registry:
        env["STREAM_TS_SCHEMA_REGISTRY"] = schema_registry

    def start(command: str, port: int, *options: str) -> Service:
        where = f"--broker={kafka.address}", f"--name={name}", f"--host={HOST}", f"--port={port}"
        log = kafka.data / f"{command}.log" if quiet else None
        argv = [*STREAM_TS, command, *where, *options]
        service = Service(partial(Child, f"`stream-ts {command}`", argv, log, env), port)
        stack.enter_context(service).wait()
        return service

    with ExitStack() as stack:
        with step("Starting Kafka"):
            stack.enter_context(kafka)
            ensure_topics(connection, partitions)
            if sources:
                ensure_source_topics(connection, sources)
        with step("Starting the worker and the HTTP server (a first start also compiles)"):
            worker = start("worker", worker_port, *([f"--config={config}"] if config else []))
            server = start("serve", port)
        addresses = (
            f"  Console and API  http://{HOST}:{port}/\n"
            f"  Metrics          http://{HOST}:{worker_port}/metrics\n"
            f"  Kafka            {kafka.address}"
        )
        yield Install(connection, kafka, [worker, server], addresses)


def answers(port: int, path: str = "/readyz") -> bool:
    """Whether a server on this loopback port says 200."""
    try:
        with closing(http.client.HTTPConnection(HOST, port, timeout=5)) as server:
            server.request("GET", path)
            return server.getresponse().status == http.client.OK
    except (OSError, http.client.HTTPException):
        return False
