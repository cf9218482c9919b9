"""The handlers under /v1."""

import asyncio
import secrets

from aiohttp import web
from msgspec.structs import asdict, astuple

from stream_ts.events.messages import Experiment
from stream_ts.events.settings import Settings
from stream_ts.events.values import text
from stream_ts.serving.bodies import (
    Answer,
    ImpressionBody,
    Logged,
    Problem,
    RequestBody,
    RewardBody,
    read_body,
    reply,
)
from stream_ts.serving.change import Changer
from stream_ts.serving.decider import Decider, checked
from stream_ts.serving.link import Link
from stream_ts.serving.outbox import Undelivered
from stream_ts.serving.reports import Reports

_DECISION_WAIT_S = 0.5
_EVENT_WAIT_S = 5
_APPLY_WAIT_S, _APPLY_LOOK_S = 20, 0.01


class Api:
    def __init__(self, link: Link) -> None:
        self._outbox, self._feed, self._connection = link.outbox, link.feed, link.connection
        self._decider = Decider(link)
        self._reports = Reports(link.feed, link.connection.topics.events)

    async def decide(self, request: web.Request) -> web.Response:
        name, outbox = request.match_info["name"], self._outbox
        body = await read_body(request, RequestBody)
        dropped = outbox.dropped
        decision = self._decider.decide(name, body.id, body.eligible, body.segment, body.count)
        hopeful = outbox.dropped == dropped and not outbox.is_stuck(name)
        logged = hopeful and await outbox.arrives(name, _DECISION_WAIT_S)
        return reply(Answer(*astuple(decision), logged=logged))

    async def impression(self, request: web.Request) -> web.Response:
        name, body = request.match_info["name"], await read_body(request, ImpressionBody)
        self._decider.impression(name, body.id, body.arm)
        return await self._once_logged(name, text(body.id))

    async def reward(self, request: web.Request) -> web.Response:
        name, body = request.match_info["name"], await read_body(request, RewardBody)
        if body.id is None and self._decider.model(name).settings.trial == "reward":
            # Only an id makes a retry safe, and a caller learns this one only from a timeout.
            if self._outbox.is_stuck(name):
                raise Undelivered("Kafka is away, so this reward was not taken: a retry is safe")
            body.id = secrets.token_hex(12)
        self._decider.reward(name, body.id, body.value, body.arm, body.segment)
        return await self._once_logged(name, text(body.id))

    click = reward

    async def _once_logged(self, name: str, id: str) -> web.Response:
        if await self._outbox.arrives(name, _EVENT_WAIT_S):
            return reply(Logged(True))
        message = (
            f"Kafka did not take the event within {_EVENT_WAIT_S} s, though it still may: "
            f"a retry with the id {id!r} is safe, because it counts once"
        )
        return reply(Problem(message, "unavailable", id=id), 503)

    async def put(self, request: web.Request) -> web.Response:
        name, settings = request.match_info["name"], await read_body(request, Settings)
        _, experiment = checked(Experiment(experiment=name, **asdict(settings)))
        changer = Changer(self._connection, self._feed, lambda: asyncio.sleep(_APPLY_LOOK_S))
        await changer.make([experiment], _APPLY_WAIT_S)
        return reply(await self._reports.one(self._decider.model(name), None))

    async def experiment(self, request: web.Request) -> web.Response:
        model = self._decider.model(request.match_info["name"])
        return reply(await self._reports.one(model, request.query.get("segment") or None))

    async def report(self, request: web.Request) -> web.Response:
        return reply(await self._reports.whole(request.query.get("segment") or None))

    async def status(self, request: web.Request) -> web.Response:
        overview = await self._reports.overview(request.query.get("search", ""))
        return reply({"install": self._connection.name} | overview)
