"""A live link to an install: models come in, events go out. The client and server each hold one."""

import asyncio
import logging
from contextlib import AsyncExitStack
from typing import Self

from aiokafka.errors import KafkaError

from stream_ts.errors import StreamTsError
from stream_ts.kafka.connection import Connection
from stream_ts.kafka.feed import ModelFeed
from stream_ts.kafka.publisher import Publisher
from stream_ts.serving.outbox import Outbox

log = logging.getLogger(__name__)

BUFFER_BYTES = 128 * 1024 * 1024
_RETRY_S = 1
_LINGER_MS = 1  # Lets the records of one handover leave together.


class Link:
    """Use it in `async with`. Leaving drops what is undelivered: call `finish` first.

    It waits out an absent broker. What waiting cannot mend, such as a refused write or a model from
    a later release, closes the outbox and sets `broken`.
    """

    def __init__(self, connection: Connection, buffer_bytes: int = BUFFER_BYTES) -> None:
        self.connection = connection
        self.feed = ModelFeed(connection)
        self.broken = False
        self._buffer_bytes = buffer_bytes

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            await stack.enter_async_context(self.feed)
            publisher = await stack.enter_async_context(Publisher(self.connection, _LINGER_MS))
            topic, partitions = self.connection.topics.events, self.feed.partition_count
            self.outbox = Outbox(publisher, topic, partitions, self._buffer_bytes)
            for work in (self._follow(), self.outbox.run()):
                task = asyncio.create_task(work)
                task.add_done_callback(self._ended)
                stack.callback(task.cancel)
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    async def finish(self, timeout_s: float) -> None:
        """Take no more events, and deliver those taken. Raises if any is lost."""
        self.outbox.closed = self.outbox.closed or "this client is closed: open a new one"
        await self.outbox.flush(timeout_s)
        if self.broken:
            raise StreamTsError(self.outbox.closed)

    async def _follow(self) -> None:
        while True:
            try:
                await self.feed.poll()
            except KafkaError as error:
                log.warning("Cannot read models (%r): choosing from the last ones.", error)
                await asyncio.sleep(_RETRY_S)

    def _ended(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled():
            self.outbox.closed = f"the link to Kafka has failed for good: {task.exception()}"
            log.error("%s", self.outbox.closed)
            self.broken = True
