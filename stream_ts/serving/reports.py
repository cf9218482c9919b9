"""Reports for the HTTP server. They are built in one thread, beside the loop that decides."""

import asyncio
import heapq
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import msgspec

from stream_ts.events.codec import encode
from stream_ts.kafka.feed import ModelFeed
from stream_ts.model.model import Model, report_of

_LISTED = 100


class Reports:
    def __init__(self, feed: ModelFeed, events_topic: str) -> None:
        self._feed, self._topic = feed, events_topic
        self._thread = ThreadPoolExecutor(1, "reports")
        # For each experiment: the model last reported on, and that report.
        self._cache: dict[str, tuple[Model, msgspec.Raw]] = {}

    async def whole(self, segment: str | None) -> dict[str, Any]:
        models, ledger = self._feed.models, self._feed.ledger()
        if segment is not None:
            return await self._aside(lambda: report_of(models, ledger, segment))
        return await self._aside(
            lambda: {
                "experiments": {name: self._cached(models[name]) for name in sorted(models)},
                "ledger": ledger,
            }
        )

    async def one(self, model: Model, segment: str | None) -> dict[str, Any]:
        """An experiment's part of the report, with its settings and its model's age."""

        def build() -> dict[str, Any]:
            report: dict[str, Any]
            if segment is None:
                report = msgspec.json.decode(self._cached(model), type=dict[str, msgspec.Raw])
            else:
                report = report_of({model.name: model}, {}, segment)["experiments"][model.name]
            settings = msgspec.structs.asdict(model.settings)
            return report | {"settings": settings, "age_seconds": self._feed.age_s(model)}

        return await self._aside(build)

    async def overview(self, search: str) -> dict[str, Any]:
        """What the status page shows around an experiment. Its size is bounded."""
        feed, models, wanted = self._feed, self._feed.models, search.casefold()
        heard = (feed.progress.get((self._topic, each)) for each in range(feed.partition_count))
        oldest_ms = min(progress[1] if progress else 0 for progress in heard)
        overview = {
            "ledger": feed.ledger(),
            "silent_seconds": max(0.0, time.time() - oldest_ms / 1000) if oldest_ms else None,
            "total": len(models),
        }

        def build() -> dict[str, Any]:
            found = [name for name in models if wanted in name.casefold()]
            listed = [
                {
                    "name": name,
                    "arms": len(models[name].arms),
                    "selections": int(models[name].counts()["selections"].sum()),
                }
                for name in heapq.nsmallest(_LISTED, found)
            ]
            return overview | {"found": len(found), "experiments": listed}

        return await self._aside(build)

    async def _aside(self, build: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        return await asyncio.get_running_loop().run_in_executor(self._thread, build)

    def _cached(self, model: Model) -> msgspec.Raw:
        cached = self._cache.get(model.name)
        if cached is None or cached[0] is not model:
            cached = self._cache[model.name] = model, msgspec.Raw(encode(model.report()))
        return cached[1]
