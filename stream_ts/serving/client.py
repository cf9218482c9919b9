"""The Python client: chooses in the caller's process, and logs to Kafka from one thread."""

import asyncio
import os
import sys
import threading
import weakref
from collections.abc import Collection, Mapping
from concurrent.futures import Future
from multiprocessing.util import Finalize
from typing import Any, Self

from stream_ts.errors import StreamTsError
from stream_ts.events.values import Name, text
from stream_ts.kafka.connection import DEFAULT_NAME, Connection
from stream_ts.kafka.security import Security
from stream_ts.model.chooser import warm_up
from stream_ts.serving.background import Background
from stream_ts.serving.calls import Calls
from stream_ts.serving.decider import Decider
from stream_ts.serving.link import BUFFER_BYTES, REMEMBERED, Link
from stream_ts.serving.outbox import Outbox, Undelivered
from stream_ts.serving.signing import SECRET, Signer
from stream_ts.serving.tokens import read_secret

_TIMEOUT_S = 30.0
_FORKED = (
    "this client was opened before the process forked, and its thread stayed in the parent: "
    "open one in each child, such as in gunicorn's post_fork"
)
_clients: "weakref.WeakSet[Client]" = weakref.WeakSet()


class Client(Calls):
    """Open one for each process, and share it between threads and tasks.

    Opening blocks until the models are read, and raises if Kafka or the install is missing. After
    that it keeps choosing while workers or Kafka are down. `broker`, `name`, `security`,
    `link_secret` and `link_url` default to their STREAM_TS_* variables. With `experiments`, it
    follows only those. `timeout` is how many seconds `flush` and `close` wait for Kafka.
    """

    def __init__(
        self,
        broker: str | None = None,
        name: str | None = None,
        security: Security | None = None,
        *,
        experiments: Collection[Name] | None = None,
        link_secret: str | None = None,
        link_url: str | None = None,
        timeout: float = _TIMEOUT_S,
        buffer_bytes: int = BUFFER_BYTES,
        remembered_ids: int = REMEMBERED,
    ) -> None:
        connection = Connection.from_env(broker, name, security)
        signer = _signer(link_secret, link_url, connection.name)
        if isinstance(experiments, str):
            raise TypeError("experiments takes a list of names: put a single name in a list")
        followed = None if experiments is None else set(map(text, experiments))
        warm_up()
        link = Link(connection, buffer_bytes, remembered_ids, followed)
        self._background = Background(link, timeout)
        self._outbox: Outbox = link.outbox
        self._reported = 0
        super().__init__(Decider(link, remembered_ids, signer))
        # Unlike atexit, this also runs when a multiprocessing child ends, and never in a fork.
        self._at_exit = Finalize(None, self.close, exitpriority=0)
        _clients.add(self)

    @staticmethod
    def in_memory(
        experiments: Mapping[str, Mapping[str, Any]],
        *,
        link_secret: str | None = None,
        link_url: str | None = None,
    ) -> "Client":
        """The same calls with no Kafka, for tests and notebooks. Give each name its settings."""
        from stream_ts.serving.memory import InMemory  # A subclass.

        signer = Signer(link_secret, link_url, DEFAULT_NAME) if link_secret else None
        return InMemory(experiments, signer)

    @property
    def dropped(self) -> int:
        """How many decisions have gone unlogged because the buffer was full."""
        return self._outbox.dropped

    @property
    def undelivered(self) -> int:
        """How many events are in the buffer."""
        return self._outbox.undelivered()

    def flush(self, timeout: float | None = None) -> None:
        """Wait until Kafka has every event so far.

        Raises `Undelivered` on a timeout, which loses nothing, or if decisions have been dropped
        since the last such error.
        """
        self._flush(timeout).result()
        self._report_dropped()

    async def aflush(self, timeout: float | None = None) -> None:
        """`flush`, for asyncio."""
        await asyncio.wrap_future(self._flush(timeout))
        self._report_dropped()

    def close(self) -> None:
        """Flush and disconnect. Raises `Undelivered` if events are lost. It runs at exit too."""
        if self._outbox.closed is not _FORKED:
            self._at_exit.cancel()
            self._background.close()
            self._report_dropped()

    async def aclose(self) -> None:
        """`close`, for asyncio."""
        await asyncio.to_thread(self.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def _flush(self, timeout: float | None) -> Future[None]:
        if self._outbox.closed:
            raise StreamTsError(self._outbox.closed)
        return self._background.flush(timeout)

    def _report_dropped(self) -> None:
        if new := self.dropped - self._reported:
            self._reported += new
            raise Undelivered(
                f"{new} decisions were returned but never logged, because the buffer was full: "
                "raise buffer_bytes to outlast a longer Kafka outage"
            )


def _signer(secret: str | None, url: str | None, name: str) -> Signer | None:
    url = url or os.environ.get("STREAM_TS_LINK_URL")
    # A secret in the environment may be there for a server, which needs no address.
    secret = secret or (read_secret(SECRET) if url else None)
    return Signer(secret, url, name) if secret else None


def _after_fork() -> None:
    for client in _clients:
        client._outbox.closed = _FORKED
        decider = client._decider
        # A thread that held one is gone.
        decider.recent.lock, decider.backend.users.lock = threading.RLock(), threading.RLock()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_after_fork)
