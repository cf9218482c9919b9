"""An install's models and ledger, as its workers publish them."""

import asyncio
import time
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any, Self

from stream_ts.engine.routing import home_of, input_name
from stream_ts.engine.watermark import Progress
from stream_ts.errors import StreamTsError
from stream_ts.events.codec import UNREADABLE
from stream_ts.join.layout import OUTCOMES
from stream_ts.kafka.admin import partition_count
from stream_ts.kafka.connection import Connection
from stream_ts.kafka.follower import Follower
from stream_ts.kafka.model_reader import ModelReader
from stream_ts.kafka.published import decode_progress
from stream_ts.model.model import Model, report_of

UNREAD_MS = 15_000


class ModelFeed:
    """Up to date on entering `async with`; `poll` keeps it so.

    With `experiments` it reads only their partitions, and so has only those partitions' ledgers.
    `partition_count` is the one that the install's state was built with.
    """

    def __init__(self, connection: Connection, experiments: Collection[str] | None = None) -> None:
        self._reader = ModelReader(connection.topics.models, experiments)
        self.partitions = self._reader.partitions
        self.unreadable = self._reader.unreadable
        # By topic and partition, with the broker's time of each, in milliseconds.
        self.progress: dict[tuple[str, int], tuple[Progress, int]] = {}
        self._connection, self._experiments = connection, experiments

    @property
    def models(self) -> dict[str, Model]:
        """It is replaced, never changed, so another thread may read it."""
        return self._reader.models

    async def __aenter__(self) -> Self:
        topics = self._connection.topics
        count = await asyncio.to_thread(partition_count, self._connection, topics.models)
        names = self._experiments
        homes = range(count) if names is None else {home_of(name, count) for name in names}
        self._follower = Follower(self._connection, {topics.models: homes, topics.progress: 1})
        await self._follower.__aenter__()
        try:
            async for records in self._follower.backlog():
                self._take(records)
            self._reader.settle()
            if why := self.unreadable.get(""):
                raise StreamTsError(why)
        except BaseException:
            await self.__aexit__()
            raise
        self.partition_count = min([count, *(len(one.ends) for one, _ in self.progress.values())])
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._follower.__aexit__()

    async def poll(self, timeout_s: float = 1.0) -> None:
        """Take in what has been published, waiting up to the timeout for something."""
        self._take(await self._follower.fetch(timeout_s))
        self._reader.settle()

    def ledger(self) -> dict[str, int]:
        total: Counter[str] = Counter()
        for partition in list(self.partitions.values()):
            total.update(partition.ledger)
        return {name: total[name] for name in ("read", *OUTCOMES)}

    def lacking(self, ends: Sequence[int], homes: Collection[int] | None = None) -> int:
        """How many records before these ends of the events topic, or of `homes`, are uncounted."""
        counted = {number: each.position for number, each in self.partitions.items()}
        return sum(max(0, ends[n] - counted.get(n, 0)) for n in homes or range(len(ends)))

    def report(self, segment: str | None = None) -> dict[str, Any]:
        return report_of(self.models, self.ledger(), segment)

    def age_s(self, model: Model) -> float:
        """How long ago the model was last known to hold every event, by this machine's clock."""
        home = self._connection.topics.events, home_of(model.name, self.partition_count)
        progress = self.progress.get(home)
        known = max(model.time_ms, progress[0].until if progress else 0)
        return max(0.0, time.time() - known / 1000)

    def unread_sources(self) -> list[str]:
        """The source topics that workers have stopped reading, though they read the events topic.

        No window closes meanwhile, since its reward might be there.
        """
        events, heard = self._connection.topics.events, list(self.progress.values())
        latest = max((time_ms for one, time_ms in heard if one.topic == events), default=0)
        left = {one.topic for one, time_ms in heard if time_ms < latest - UNREAD_MS}
        return sorted(left - {events})

    def _take(self, records: Sequence[Any]) -> None:
        topic, heard = self._connection.topics.progress, {}
        for record in records:
            if record.topic == topic:
                heard[record.key] = record
            else:
                self._reader.take(record.key, record.value)
        for key, record in heard.items():
            if record.value is None:  # A source has been forgotten.
                for place in [at for at in self.progress if input_name(*at).encode() == key]:
                    del self.progress[place]
                continue
            # Without it, a model seems older than it is and a source unread, which is safe.
            with suppress(StreamTsError, *UNREADABLE):
                progress = decode_progress(topic, record.value)
                self.progress[progress.topic, progress.partition] = progress, record.timestamp
