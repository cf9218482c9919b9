"""Reports for the HTTP server. They are built in one thread, beside the loop that decides."""

import asyncio
import heapq
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Generic, TypeVar

import msgspec

from stream_ts.errors import Refused
from stream_ts.events.codec import encode
from stream_ts.kafka.connection import Connection
from stream_ts.kafka.feed import ModelFeed
from stream_ts.model.model import Model, report_of
from stream_ts.serving.overview import listing
from stream_ts.serving.rejects import LatestRejects

# A page of the report ends at this many experiments, or once it has this many arms.
PAGE_EXPERIMENTS, PAGE_ARMS = 1000, 20_000
_TURN_S = 1e-5

_Body = dict[str, Any]
_Made = TypeVar("_Made")


def _report_of(model: Model, segment: str | None = None) -> _Body:
    """It lets the loop's thread have its turn.

    SciPy gives up the interpreter and takes it straight back. Each time, a thread that waits for
    it starts its wait afresh, and so would never come to demand it.
    """
    time.sleep(_TURN_S)
    return model.report(segment)


class _PerModel(Generic[_Made]):
    """What `make` gave for each experiment's model, until that model is replaced."""

    def __init__(self, make: Callable[[Model], _Made]) -> None:
        self._make = make
        self._made: dict[str, tuple[Model, _Made]] = {}

    def __call__(self, model: Model) -> _Made:
        made = self._made.get(model.name)
        if made is None or made[0] is not model:
            made = self._made[model.name] = model, self._make(model)
        return made[1]

    def keep_only(self, models: dict[str, Model]) -> None:
        for name in [name for name in self._made if name not in models]:
            del self._made[name]


class Reports:
    def __init__(self, feed: ModelFeed, connection: Connection) -> None:
        self._feed, self._connection = feed, connection
        self._thread = ThreadPoolExecutor(1, "reports")
        self._report = _PerModel(lambda model: msgspec.Raw(encode(_report_of(model))))
        self._row = _PerModel(lambda model: {"name": model.name} | model.headline())
        self._verdict = _PerModel(lambda model: _report_of(model)["verdict"])
        self._rejects = LatestRejects(connection)

    async def page(
        self, segment: str | None, after: str = "", limit: int = PAGE_EXPERIMENTS
    ) -> _Body:
        """The experiments whose names follow `after`. If more do, `next` is the next `after`."""
        _check_range("limit", limit, 1, PAGE_EXPERIMENTS)
        models, ledger = self._feed.models, self._feed.ledger()

        def build() -> _Body:
            self._report.keep_only(models)
            seen = [n for n, one in models.items() if segment is None or segment in one.segments]
            if not seen:
                return report_of({}, ledger, segment)
            names = heapq.nsmallest(limit + 1, (name for name in seen if name > after))
            shown: _Body = {}
            arms = 0
            for name in names:
                if len(shown) == limit or arms >= PAGE_ARMS:
                    return {"experiments": shown, "ledger": ledger, "next": max(shown)}
                model = models[name]
                shown[name] = self._report(model) if segment is None else _report_of(model, segment)
                arms += len(model.arms)
            return {"experiments": shown, "ledger": ledger}

        return await self._aside(build)

    async def one(self, model: Model, segment: str | None) -> _Body:
        """An experiment's part of the report, with its settings and its model's age."""

        def build() -> _Body:
            report: _Body
            if segment is None:
                report = msgspec.json.decode(self._report(model), type=dict[str, msgspec.Raw])
            else:
                report = report_of({model.name: model}, {}, segment)["experiments"][model.name]
            return report | {
                "settings": msgspec.structs.asdict(model.settings),
                "revision": model.revision,
                "age_seconds": self._feed.age_s(model),
            }

        return await self._aside(build)

    async def history(self, model: Model) -> _Body:
        """Encoded a period at a time, since one long call would hold up the loop."""
        return await self._aside(
            lambda: {"periods": [msgspec.Raw(encode(each)) for each in model.history()["periods"]]}
        )

    async def changes(self, model: Model) -> _Body:
        return await self._aside(model.change_log)

    async def overview(
        self, search: str = "", sort: str = "attention", offset: int = 0, limit: int = 50
    ) -> _Body:
        """The install's health, and a page of its experiments. A `limit` of 0 lists none."""
        _check_range("offset", offset, 0, 10**9)
        _check_range("limit", limit, 0, PAGE_EXPERIMENTS)
        models = self._feed.models
        health = {
            "install": self._connection.name,
            "ledger": self._feed.ledger(),
            "silent_seconds": self._silent_s(),
            "unread_sources": self._feed.unread_sources(),
            "total": len(models),
        }

        def build() -> _Body:
            self._row.keep_only(models)
            self._verdict.keep_only(models)
            found = listing(map(self._row, models.values()), search, sort, offset, limit)
            rows = [
                row | {"verdict": self._verdict(models[row["name"]])}
                for row in found["experiments"]
            ]
            return health | found | {"experiments": rows}

        return await self._aside(build) if limit else health

    async def rejects(self) -> _Body:
        return {"rejects": await self._rejects.as_of(self._feed.ledger()["rejected"])}

    def _silent_s(self) -> float | None:
        """How long ago the quietest partition's worker was heard from, if all have been."""
        feed, topic = self._feed, self._connection.topics.events
        heard = (feed.progress.get((topic, each)) for each in range(feed.partition_count))
        oldest_ms = min(progress[1] if progress else 0 for progress in heard)
        return max(0.0, time.time() - oldest_ms / 1000) if oldest_ms else None

    async def _aside(self, build: Callable[[], _Body]) -> _Body:
        return await asyncio.get_running_loop().run_in_executor(self._thread, build)


def _check_range(field: str, value: int, least: int, most: int) -> None:
    if not least <= value <= most:
        raise Refused("bad_event", f"{field} must be from {least} to {most}, not {value}", field)
