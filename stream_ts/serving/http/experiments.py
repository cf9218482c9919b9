"""The routes that read and change experiments.

An ETag is the revision of the settings. It is checked by the experiment's worker, so a condition
holds whichever servers two editors use.
"""

import asyncio
import re
import secrets
from collections import defaultdict
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl

from stream_ts.errors import Refused
from stream_ts.events.messages import NO_REVISION, Delete, Reset
from stream_ts.model.model import Model
from stream_ts.serving.change import Change, Changer
from stream_ts.serving.decider import Decider
from stream_ts.serving.editing import defaulted, experiment_of, patched
from stream_ts.serving.http.access import Access
from stream_ts.serving.http.bodies import Deleted, read_body
from stream_ts.serving.http.replies import reply
from stream_ts.serving.http.wire import Call, Reply
from stream_ts.serving.link import Link
from stream_ts.serving.reports import Reports

_APPLY_WAIT_S, _CATCH_UP_S, _LOOK_S = 20, 2, 0.01
_PATCH_TRIES = 10
_TAG = re.compile(r'[^\s,"]+')
_NUMBERS = ("offset", "limit")
_OBJECT = dict[str, Any]


class Experiments:
    def __init__(self, link: Link, decider: Decider, access: Access) -> None:
        self._feed, self._model, self._access = link.feed, decider.model, access
        self._reports = Reports(link.feed, link.connection)
        self._changer = Changer(link.connection, link.feed, lambda: asyncio.sleep(_LOOK_S))
        self._patching: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def experiment(self, call: Call) -> Reply:
        return await self._shown(call.name, _query(call, "segment").get("segment"))

    async def history(self, call: Call) -> Reply:
        return reply(await self._reports.history(self._model(call.name)))

    async def changes(self, call: Call) -> Reply:
        return reply(await self._reports.changes(self._model(call.name)))

    async def report(self, call: Call) -> Reply:
        query: dict[str, Any] = {"segment": None}
        query |= _query(call, "segment", "after", "limit")
        return reply(await self._reports.page(**query))

    async def status(self, call: Call) -> Reply:
        overview = await self._reports.overview(**_query(call, "search", "sort", *_NUMBERS))
        return reply(overview | {"access": self._access.describe(call)})

    async def rejects(self, call: Call) -> Reply:
        return reply(await self._reports.rejects())

    async def put(self, call: Call) -> Reply:
        event = experiment_of(call.name, read_body(call.body, _OBJECT), **self._signature(call))
        if call.headers.get("if-none-match") == "*":
            await self._require_new(call.name)
            event.if_revision = NO_REVISION
        elif "if-match" in call.headers:
            event.if_revision = (await self._matching(call)).revision
        before = self._feed.models.get(call.name)
        await self._make(event)
        lost = defaulted(before.settings, event) if before else {}
        return await self._shown(call.name, defaulted=lost)

    async def patch(self, call: Call) -> Reply:
        patch = read_body(call.body, _OBJECT)
        await self._matching(call)
        async with self._patching[call.name]:
            for tries_left in reversed(range(_PATCH_TRIES)):
                model = await self._matching(call)
                settings, signature = patched(model.settings, patch), self._signature(call)
                event = experiment_of(call.name, settings, if_revision=model.revision, **signature)
                try:
                    await self._make(event)
                    break
                except Refused as refusal:  # The feed now has the other editor's change.
                    if refusal.reason != "conflict" or not tries_left:
                        raise
        return await self._shown(call.name)

    async def reset(self, call: Call) -> Reply:
        await self._end(Reset, call)
        return await self._shown(call.name)

    async def delete(self, call: Call) -> Reply:
        await self._end(Delete, call)
        self._patching.pop(call.name, None)
        return reply(Deleted(call.name))

    async def _end(self, kind: type[Reset | Delete], call: Call) -> None:
        if given := read_body(call.body, _OBJECT):
            raise Refused("bad_event", "this route takes no fields", next(iter(given)))
        model = await self._matching(call)
        revision = model.revision if _wanted(call) else None
        await self._make(kind(call.name, if_revision=revision, **self._signature(call)))

    async def _make(self, change: Change) -> None:
        await self._changer.make([change], _APPLY_WAIT_S)

    async def _matching(self, call: Call) -> Model:
        """The model, if If-Match allows it. The caller may have seen a server that is ahead."""
        with suppress(Refused):
            return _matched(call, self._model(call.name))
        await self._changer.catch_up([call.name], _CATCH_UP_S)
        return _matched(call, self._model(call.name))

    async def _require_new(self, name: str) -> None:
        """A worker would refuse it too, but with a reject. Another server may have deleted it."""
        if name in self._feed.models:
            await self._changer.catch_up([name], _CATCH_UP_S)
        if name in self._feed.models:
            raise Refused("conflict", f"an experiment is already named {name!r}")

    def _signature(self, call: Call) -> dict[str, Any]:
        return {"author": self._access.author(call), "id": secrets.token_hex(8)}

    async def _shown(self, name: str, segment: str | None = None, **more: Any) -> Reply:
        model = self._model(name)
        report = await self._reports.one(model, segment)
        return reply(report | more, 200, ("ETag", f'"{model.revision}"'))


def _wanted(call: Call) -> list[str] | None:
    """The revisions that If-Match names, or None if any will do."""
    header = call.headers.get("if-match", "*").strip()
    return None if header == "*" else _TAG.findall(header)


def _matched(call: Call, model: Model) -> Model:
    if (wanted := _wanted(call)) is not None and model.revision not in wanted:
        raise Refused(
            "conflict",
            f"the settings of {model.name!r} have changed since you read them, and are now at "
            f'revision "{model.revision}": read them again, and repeat your change',
        )
    return model


def _query(call: Call, *names: str) -> dict[str, Any]:
    query: dict[str, Any] = {key: value for key, value in parse_qsl(call.query) if key in names}
    for name in query.keys() & _NUMBERS:
        if not re.fullmatch(r"[0-9]{1,18}", given := query[name]):
            raise Refused("bad_event", f"{name} must be a whole number, not {given!r:.60}", name)
        query[name] = int(given)
    return query
