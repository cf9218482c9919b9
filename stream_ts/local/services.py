"""Workers and HTTP servers as child processes."""

import http.client
import math
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from stream_ts.events.config import load_sources
from stream_ts.kafka.admin import ensure_source_topics, ensure_topics
from stream_ts.kafka.connection import Connection
from stream_ts.kafka.security import Security
from stream_ts.local.broker import LocalKafka
from stream_ts.local.ports import HOST
from stream_ts.local.process import Child
from stream_ts.local.progress import step

# Unless this package is itself in the working folder, -P keeps files there from hiding libraries.
_FLAGS = () if Path.cwd() == Path(__file__).parents[2] else ("-P",)
STREAM_TS = (sys.executable, *_FLAGS, "-m", "stream_ts")
# The first start after an install compiles the engine.
READY_S = 300
# Settings that the user's environment may hold for another install.
_FOREIGN = tuple(f"STREAM_TS_{each}" for each in ("TLS", "SASL", "CONFIG", "PARTITIONS"))


@dataclass(frozen=True)
class Install:
    """A running one-machine install."""

    connection: Connection
    kafka: LocalKafka
    services: list[Child]
    addresses: str

    def check(self) -> None:
        """Raise if any part has ended."""
        self.kafka.check()
        for service in self.services:
            service.check()


@contextmanager
def local_install(
    kafka: LocalKafka,
    name: str,
    *,
    port: int,
    worker_port: int,
    partitions: int | None = None,
    config: Path | None = None,
    quiet: bool = False,
) -> Iterator[Install]:
    """Starts `kafka`, a worker and the HTTP server, and stops them in the opposite order.

    The worker reads the sources in `config`, whose topics are created.
    With `quiet`, their logs go to Kafka's folder and not to standard error.
    """
    sources = load_sources(config) if config else {}
    connection = Connection(kafka.address, name, Security())
    env = {key: value for key, value in os.environ.items() if not key.startswith(_FOREIGN)}

    def start(command: str, port: int, *options: str) -> Child:
        where = f"--broker={kafka.address}", f"--name={name}", f"--host={HOST}", f"--port={port}"
        log = kafka.data / f"{command}.log" if quiet else None
        child = Child(f"`stream-ts {command}`", [*STREAM_TS, command, *where, *options], log, env)
        return stack.enter_context(child)

    with ExitStack() as stack:
        with step("Starting Kafka"):
            stack.enter_context(kafka)
            ensure_topics(connection, partitions)
            if sources:
                ensure_source_topics(connection, sources)
        with step("Starting the worker and the HTTP server (a first start also compiles)"):
            # No deadline: compiling and recovering take as long as the machine needs.
            worker = start("worker", worker_port, *([f"--config={config}"] if config else []))
            worker.wait_until(partial(answers, worker_port), math.inf)
            server = start("serve", port)
            server.wait_until(partial(answers, port), math.inf)
        addresses = (
            f"  Status page and API  http://{HOST}:{port}/\n"
            f"  Metrics              http://{HOST}:{worker_port}/metrics\n"
            f"  Kafka                {kafka.address}"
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
