"""The routes that take traffic: decisions, impressions and rewards."""

import asyncio
from collections.abc import Sequence
from typing import Any

from msgspec.structs import asdict, astuple

from stream_ts.errors import Refused
from stream_ts.events.messages import Decision, Impression, Reward
from stream_ts.events.values import text
from stream_ts.serving.choice import Choice
from stream_ts.serving.decider import Decider
from stream_ts.serving.drawer import Drawer
from stream_ts.serving.http import bodies
from stream_ts.serving.http.bodies import Answer, Logged, Problem, read_body, request_of
from stream_ts.serving.http.replies import field_of, reply
from stream_ts.serving.http.wire import Call, Handled, Later, Reply
from stream_ts.serving.outbox import Outbox, Undelivered
from stream_ts.serving.reporter import Reporter
from stream_ts.serving.sticky import Visit

_DECISION_WAIT_S = 0.5
_EVENT_WAIT_S = 5


class Traffic:
    def __init__(self, decider: Decider, reporter: Reporter, outbox: Outbox) -> None:
        self._decider, self._reporter, self._outbox = decider, reporter, outbox

    def decide(self, call: Call) -> Handled:
        body = read_body(call.body, bodies.DecideBody)
        drawer = self._decider.drawer(call.name)
        if type(body) is list:
            return self._decide_each(drawer, body)
        dropped = self._outbox.dropped
        made = self._decider.decide(drawer, request_of(call.name, body))
        if isinstance(made, Visit):
            return self._first_visit(call.name, made, dropped)
        if (arrival := self._arrival(call.name, dropped)) is None:
            return reply(_answer(made, False))
        return Later(arrival, lambda logged: reply(_answer(made, logged)))

    async def _first_visit(self, name: str, visit: Visit, dropped: int) -> Reply:
        choice = await visit.arrival()
        logged = not choice.provisional or await self._is_logged(name, dropped)
        return reply(_answer(choice, logged))

    async def _decide_each(self, drawer: Drawer, each: list[Any]) -> Reply:
        name, decider, dropped = drawer.model.name, self._decider, self._outbox.dropped
        requests = [request_of(name, body) for body in each]
        for index, request in enumerate(requests):  # If one is refused, none is logged.
            try:
                decider.preview(drawer, request)
            except Refused as refusal:
                field = ".".join(filter(None, (f"[{index}]", field_of(refusal))))
                raise Refused(refusal.reason, f"request {index}: {refusal}", field) from None
        made = [decider.decide(drawer, request) for request in requests]
        choices = [await one.arrival() if isinstance(one, Visit) else one for one in made]
        logged = not choices or await self._is_logged(name, dropped)
        return reply([_answer(choice, logged) for choice in choices])

    def _arrival(self, name: str, dropped: int) -> asyncio.Future[bool] | None:
        """Whether Kafka gets the decisions just made in time. None if there is no hope of it."""
        outbox = self._outbox
        if outbox.dropped != dropped or outbox.arrivals.is_stuck(name):
            return None
        return outbox.arrivals.of(name, _DECISION_WAIT_S)

    async def _is_logged(self, name: str, dropped: int) -> bool:
        arrival = self._arrival(name, dropped)
        return arrival is not None and await arrival

    async def record(self, call: Call) -> Reply:
        body = read_body(call.body, bodies.RecordBody)
        if body.id is None:
            body.id = self._id_for_a_retry(call.name)
        self._reporter.record(Decision(call.name, **asdict(body)))
        return await self._once_logged([call.name], bodies.Recorded(True, body.id), body.id)

    async def impression(self, call: Call) -> Reply:
        body = read_body(call.body, bodies.ImpressionBody)
        self._reporter.impression(Impression(call.name, **asdict(body)))
        return await self._once_logged([call.name], Logged(True), body.id)

    async def reward(self, call: Call) -> Reply:
        body = read_body(call.body, bodies.RewardBody)
        if body.id is None and self._decider.model(call.name).settings.trial == "reward":
            body.id = self._id_for_a_retry(call.name)
        self._reporter.reward(Reward(call.name, **asdict(body)))
        return await self._once_logged([call.name], Logged(True), body.id)

    click = reward

    async def track(self, call: Call) -> Reply:
        names = self._reporter.track(*astuple(read_body(call.body, bodies.TrackBody)))
        return await self._once_logged(names, bodies.Tracked(bool(names), names), None)

    def _id_for_a_retry(self, name: str) -> str:
        """Only an id makes a retry safe, and a caller learns this one only from a reply."""
        if self._outbox.arrivals.is_stuck(name):
            raise Undelivered("Kafka is away, so this event was not taken: a retry is safe")
        return self._decider.new_id()

    async def _once_logged(self, names: Sequence[str], body: Logged, id: Any) -> Reply:
        arrivals = [self._outbox.arrivals.of(name, _EVENT_WAIT_S) for name in names]
        if all([await arrival for arrival in arrivals]):
            return reply(body)
        id = None if id is None else text(id)
        message = (
            f"Kafka did not take the event within {_EVENT_WAIT_S} s, though it still may: "
            f"a retry{f' with the id {id!r}' if id else ''} is safe, because it counts once"
        )
        return reply(Problem(message, "unavailable", id=id), 503)


def _answer(choice: Choice, logged: bool) -> Answer:
    return Answer(*astuple(choice), logged=logged)
