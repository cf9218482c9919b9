"""A link to Kafka that lives in a thread of its own, for callers in any other."""

import asyncio
import logging
import threading
from concurrent.futures import Future

from stream_ts.serving.link import Link

_THREAD = "stream-ts client"


class Background:
    """Opening blocks until the link is open, and raises if it cannot be."""

    def __init__(self, link: Link, timeout_s: float) -> None:
        self._link, self._timeout_s = link, timeout_s
        self._closing = threading.Lock()
        self._opened: Future[None] = Future()
        self._stop: Future[None] = Future()
        self._stopped: Future[None] = Future()
        threading.Thread(
            target=asyncio.run, args=(self._live(),), name=_THREAD, daemon=True
        ).start()
        try:
            self._opened.result()
        except BaseException:
            self._stop.set_result(None)
            raise

    def flush(self, timeout_s: float | None) -> Future[None]:
        flushing = self._link.outbox.flush(self._timeout_s if timeout_s is None else timeout_s)
        return asyncio.run_coroutine_threadsafe(flushing, self._loop)

    def close(self) -> None:
        """The first call delivers what is buffered, and raises if any of it is lost."""
        with self._closing:
            if not self._stop.done():
                self._stop.set_result(None)
                self._stopped.result()

    async def _live(self) -> None:
        self._loop = asyncio.get_running_loop()
        try:
            async with self._link:
                self._opened.set_result(None)
                await asyncio.wrap_future(self._stop)
                await self._link.finish(self._timeout_s)
        except BaseException as error:
            (self._stopped if self._opened.done() else self._opened).set_exception(error)
        else:
            self._stopped.set_result(None)


# aiokafka logs many errors a second while a broker is away. The caller's own use of it still logs.
for _logger in ("aiokafka", "aiokafka.consumer.fetcher"):
    logging.getLogger(_logger).addFilter(lambda record: record.threadName != _THREAD)
