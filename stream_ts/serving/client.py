"""The Python client: chooses in the caller's process, and logs to Kafka from one thread."""

import asyncio
import logging
import os
import sys
import threading
import weakref
from concurrent.futures import Future
from multiprocessing.util import Finalize
from typing import Self

from stream_ts.errors import StreamTsError
from stream_ts.kafka.connection import Connection
from stream_ts.kafka.security import Security
from stream_ts.serving.decider import REMEMBERED_IDS, Decider, warm_up
from stream_ts.serving.link import BUFFER_BYTES, Link
from stream_ts.serving.outbox import Undelivered

_TIMEOUT_S = 30.0
_THREAD = "stream-ts client"
_FORKED = (
    "this client was opened before the process forked, and its thread stayed in the parent: "
    "open one in each child, such as in gunicorn's post_fork"
)
_clients: "weakref.WeakSet[Client]" = weakref.WeakSet()


class Client(Decider):
    """Open one for each process, and share it between threads and tasks.

    Opening blocks until the models are read, and raises if Kafka or the install is missing. After
    that only `flush` and `close` wait, and it keeps choosing while workers or Kafka are down.
    `security` defaults to the STREAM_TS_TLS* and STREAM_TS_SASL* variables. `timeout` is how many
    seconds `flush` and `close` wait for Kafka.
    """

    def __init__(
        self,
        broker: str | None = None,
        name: str | None = None,
        security: Security | None = None,
        *,
        timeout: float = _TIMEOUT_S,
        buffer_bytes: int = BUFFER_BYTES,
        remembered_ids: int = REMEMBERED_IDS,
    ) -> None:
        connection = Connection.from_env(broker, name, security)
        self._timeout = timeout
        self._reported = 0
        self._closing = threading.Lock()
        self._stop: Future[None] = Future()
        self._stopped: Future[None] = Future()
        opened: Future[Link] = Future()
        life = self._live(Link(connection, buffer_bytes), opened)
        threading.Thread(target=asyncio.run, args=(life,), name=_THREAD, daemon=True).start()
        try:
            super().__init__(opened.result(), remembered_ids)
            warm_up()
        except BaseException:
            self._stop.set_result(None)
            raise
        # Unlike atexit, this also runs when a multiprocessing child ends, and never in a fork.
        self._at_exit = Finalize(None, self.close, exitpriority=0)
        _clients.add(self)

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
        if self._outbox.closed is _FORKED:
            return
        with self._closing:
            if self._stop.done():
                return
            self._stop.set_result(None)
            self._at_exit.cancel()
            self._stopped.result()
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
        flushing = self._outbox.flush(self._timeout if timeout is None else timeout)
        return asyncio.run_coroutine_threadsafe(flushing, self._loop)

    def _report_dropped(self) -> None:
        if new := self.dropped - self._reported:
            self._reported += new
            raise Undelivered(
                f"{new} decisions were returned but never logged, because the buffer was full: "
                "raise buffer_bytes to outlast a longer Kafka outage"
            )

    async def _live(self, link: Link, opened: Future[Link]) -> None:
        self._loop = asyncio.get_running_loop()
        try:
            async with link:
                opened.set_result(link)
                await asyncio.wrap_future(self._stop)
                await link.finish(self._timeout)
        except BaseException as error:
            (self._stopped if opened.done() else opened).set_exception(error)
        else:
            self._stopped.set_result(None)


def _after_fork() -> None:
    for client in _clients:
        client._outbox.closed = _FORKED
        client._recent.lock = threading.RLock()  # A thread that held it is gone.


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_after_fork)

# aiokafka logs many errors a second while a broker is away. The caller's own use of it still logs.
for _logger in ("aiokafka", "aiokafka.consumer.fetcher"):
    logging.getLogger(_logger).addFilter(lambda record: record.threadName != _THREAD)
