"""A live link to an install: models come in, events go out. The client and server each hold one."""

import asyncio
import logging
import time
from collections.abc import Collection
from contextlib import AsyncExitStack
from typing import Self

from aiokafka.errors import KafkaError

from stream_ts.engine.routing import home_of
from stream_ts.errors import StreamTsError
from stream_ts.kafka.admin import check_access
from stream_ts.kafka.connection import Connection
from stream_ts.kafka.feed import ModelFeed
from stream_ts.kafka.publisher import Publisher
from stream_ts.serving.answers import Answers
from stream_ts.serving.outbox import CLOSED, Outbox
from stream_ts.serving.users import Users

log = logging.getLogger(__name__)

BUFFER_BYTES = 128 * 1024 * 1024
REMEMBERED = 200_000  # Ids, and as many users.
_RETRY_S = _STICKY_LOOK_S = 1
_LISTEN_S = 10
_LINGER_MS = 0.3  # Lets the records of one handover leave together.


class Link:
    """Use it in `async with`. Leaving drops what is undelivered: call `finish` first.

    It waits out an absent broker. What waiting cannot mend, such as a refused write, closes the
    outbox and sets `broken`.
    """

    def __init__(
        self,
        connection: Connection,
        buffer_bytes: int = BUFFER_BYTES,
        remembered: int = REMEMBERED,
        experiments: Collection[str] | None = None,
    ) -> None:
        self.connection = connection
        self.feed = ModelFeed(connection, experiments)
        self.users = Users(lambda name: self.feed.models.get(name), remembered)
        self._answers = Answers(connection, self.users)
        self.broken = False
        self._buffer_bytes, self._followed = buffer_bytes, experiments

    async def __aenter__(self) -> Self:
        topics = self.connection.topics
        read, written = [topics.models, topics.progress], [topics.events]
        async with AsyncExitStack() as stack:
            await asyncio.to_thread(check_access, self.connection, read, written)
            await stack.enter_async_context(self.feed)
            publisher = Publisher(self.connection, _LINGER_MS, paced=True)
            await stack.enter_async_context(publisher)
            partitions = self.feed.partition_count
            self.outbox = Outbox(publisher, topics.events, partitions, self._buffer_bytes)
            stack.callback(self._answers.close)
            for work in (self._follow(), self.outbox.run()):
                task = asyncio.create_task(work)
                task.add_done_callback(self._ended)
                stack.callback(task.cancel)
            # A first visit that came before this would be provisional, and so might move a user.
            self._listen_to_sticky()
            deadline = time.monotonic() + _LISTEN_S
            while not self._answers.is_listening() and time.monotonic() < deadline:
                await asyncio.sleep(0.01)
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    async def finish(self, timeout_s: float) -> None:
        """Take no more events, and deliver those taken. Raises if any is lost."""
        self.outbox.closed = self.outbox.closed or CLOSED
        await self.outbox.flush(timeout_s)
        if self.broken:
            raise StreamTsError(self.outbox.closed)

    def ask(self, experiment: str, request: bytes) -> bool:
        """Send a request whose answer `users` is to hear. False if there was no room for it."""
        self._listen(experiment)
        sent = self.outbox.put_decision(experiment, request)
        self.outbox.hurry()
        return sent

    def why_missing(self, experiment: str) -> str:
        if self._followed is not None and experiment not in self._followed:
            return f"{experiment!r} is not among this client's `experiments`: add it to them"
        if cause := self.feed.unreadable.get(experiment):
            return f"the model of {experiment!r} cannot be read: {cause}"
        return f"there is no experiment {experiment!r}: create it with `stream-ts apply` or PUT"

    def _listen(self, experiment: str) -> None:
        self._answers.follow(experiment, home_of(experiment, self.feed.partition_count))

    def _listen_to_sticky(self) -> None:
        for name in [name for name, one in self.feed.models.items() if one.settings.sticky]:
            self._listen(name)

    async def _follow(self) -> None:
        look_at = 0.0
        while True:
            if time.monotonic() > look_at:  # So that users are known before they come here.
                look_at = time.monotonic() + _STICKY_LOOK_S
                self._listen_to_sticky()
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
