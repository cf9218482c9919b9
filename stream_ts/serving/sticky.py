"""Decisions for sticky users: from the cache, from the worker, or else provisional.

A first visit is a request that proposes this process's own draw. The worker takes it unless the
user already has an arm. What is shown without an answer is proposed as `shown`, which the worker
must take, counting a move if it is one. Both draws are by the user's hash, so a request that is
answered too late seldom opens a try of an arm that was never shown.
"""

import asyncio
import time
from concurrent import futures
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

from msgspec.structs import replace

from stream_ts.events.messages import Decision, Proposal, Request
from stream_ts.events.values import Id, text
from stream_ts.serving.backend import Backend
from stream_ts.serving.choice import Choice
from stream_ts.serving.drawer import Drawer, as_choice
from stream_ts.serving.encoding import check_context, within_limit

ANSWER_WAIT_S = 0.5


class Source(Protocol):
    """What a visit needs of a `Decider`."""

    backend: Backend

    def drawer(self, experiment: str) -> Drawer: ...
    def new_id(self) -> str: ...


@dataclass(slots=True)
class Visit:
    """One request for a sticky user. `begin` may leave it to `wait` or `arrival` to answer."""

    source: Source
    drawer: Drawer
    request: Request
    user: Id
    callers_id: bool
    _answer: futures.Future[Decision] | None = None

    def begin(self) -> "Choice | Visit":
        model, request, users = self.drawer.model, self.request, self.source.backend.users
        known = users.find(model, self.user)
        if known and known.is_trusted(model) and (kept := self._kept()):
            kept.returning = True
            if self.source.backend.outbox.put_decision(model.name, within_limit(kept)):
                known.seen = time.time()
            return self._given(kept)
        if model.name in users.away:
            return self._provisional(request.id)
        raw = _proposing(request, self.drawer.draw_for_user(request), shown=False)
        self._answer = users.expect(model.name, text(request.id))
        return self if self.source.backend.ask(model.name, raw) else self._finish()

    def wait(self) -> Choice:
        if answer := self._awaited():
            with suppress(TimeoutError):
                answer.result(ANSWER_WAIT_S)
        return self._finish()

    async def arrival(self) -> Choice:
        if answer := self._awaited():
            await asyncio.wait([asyncio.wrap_future(answer)], timeout=ANSWER_WAIT_S)
        return self._finish()

    def _awaited(self) -> futures.Future[Decision] | None:
        answer, away = self._answer, self.drawer.model.name in self.source.backend.users.away
        return None if away or answer is None or answer.done() else answer

    def _finish(self) -> Choice:
        if self._answer and self._answer.done():
            return self._given(self._answer.result())
        self.source.backend.users.give_up(self.drawer.model.name, text(self.request.id))
        # Other processes will draw for this user from the last model that the worker published.
        self.drawer = self.source.drawer(self.drawer.model.name)
        id = self.source.new_id()  # A worker would drop a second request under the first one's id.
        if not self.callers_id:
            self.request.id = id
        return self._provisional(id)

    def _kept(self) -> Decision | None:
        """The arm that the user was last known to have, if this request may get it."""
        request = self.request
        if not (known := self.source.backend.users.find(self.drawer.model, self.user)):
            return None
        earlier = known.decision
        fits = len(earlier.slate or ()) == (request.count or 0)
        if not (fits and self.drawer.may_repeat(earlier, request)):
            return None
        check_context(request)
        asked = "id", "segment", "eligible", "user", "features", "candidates"
        return replace(earlier, **{field: getattr(request, field) for field in asked})

    def _provisional(self, logged_id: Id) -> Choice:
        model = self.drawer.model
        decision = self._kept() or self.drawer.draw_for_user(self.request)
        decision.provisional = True
        self.source.backend.users.remember(model, self.user, decision)
        request = replace(self.request, id=logged_id)
        self.source.backend.ask(model.name, _proposing(request, decision, shown=True))
        return self._given(decision)

    def _given(self, decision: Decision) -> Choice:
        return self.drawer.dressed(as_choice(decision))


def _proposing(request: Request, own: Decision, shown: bool) -> bytes:
    proposal = Proposal(own.arm, own.propensity, own.slate, own.holdout, shown)
    return within_limit(replace(request, proposal=proposal))
