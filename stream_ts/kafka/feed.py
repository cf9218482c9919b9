"""An install's models and ledger, as its workers publish them."""

import asyncio
import time
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any, Self

from stream_ts.engine.layout import OUTCOMES
from stream_ts.engine.routing import home_of
from stream_ts.engine.watermark import Progress
from stream_ts.kafka.admin import partition_count
from stream_ts.kafka.connection import Connection
from stream_ts.kafka.follower import Follower
from stream_ts.kafka.published import Partition, decode_progress, decode_published
from stream_ts.model.model import Model, report_of


class ModelFeed:
    """Up to date on entering `async with`; `poll` keeps it so.

    `models` is replaced, never changed, so another thread may read it.
    """

    def __init__(self, connection: Connection) -> None:
        self.models: dict[str, Model] = {}
        self.partitions: dict[int, Partition] = {}
        # By topic and partition, with the broker's time of each, in milliseconds.
        self.progress: dict[tuple[str, int], tuple[Progress, int]] = {}
        self._connection = connection

    async def __aenter__(self) -> Self:
        topics = self._connection.topics
        self.partition_count = await asyncio.to_thread(partition_count, self._connection)
        counts = {topics.models: self.partition_count, topics.progress: 1}
        self._follower = await Follower(self._connection, counts).__aenter__()
        try:
            self._take(await self._follower.existing())
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._follower.__aexit__()

    async def poll(self, timeout_s: float = 1.0) -> None:
        """Take in what has been published, waiting up to the timeout for something."""
        self._take(await self._follower.latest(timeout_s))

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

    def _take(self, records: Sequence[Any]) -> None:
        models = {}
        for record in records:
            if record.topic == self._connection.topics.progress:
                progress = decode_progress(record.topic, record.value)
                self.progress[progress.topic, progress.partition] = progress, record.timestamp
                continue
            published = decode_published(record.topic, record.value)
            if published.model:
                models[published.model.name] = published.model
            if published.partition:
                self.partitions[published.partition.partition] = published.partition
        if models:
            self.models = self.models | models
