"""Answers a checked request, and logs the decision. Only a sticky user's first visit may wait."""

import itertools
import secrets
from typing import Any

from stream_ts.errors import Refused
from stream_ts.events.messages import Decision, Request
from stream_ts.events.values import Name, text
from stream_ts.model.model import Model
from stream_ts.serving.backend import Backend
from stream_ts.serving.choice import Choice
from stream_ts.serving.drawer import Drawer, spell, stripped
from stream_ts.serving.encoding import checked, within_limit
from stream_ts.serving.recent import Recent
from stream_ts.serving.signing import Signer
from stream_ts.serving.sticky import Visit


class Decider:
    """Safe to share between threads. A request whose `id` is "" gets one made up."""

    def __init__(self, backend: Backend, remembered: int, signer: Signer | None) -> None:
        self.backend, self.recent = backend, Recent(remembered)
        self._feed, self._outbox, self._signer = backend.feed, backend.outbox, signer
        self._drawers: dict[Name, Drawer] = {}
        # Ids are unique, and cannot be guessed without having seen one of this process's.
        self._prefix, self._numbers = secrets.token_hex(10), itertools.count()
        for model in {model.learner: model for model in self._feed.models.values()}.values():
            Drawer(model, signer)  # Loads its learner's code now, and not in a caller's time.

    def model(self, experiment: Name) -> Model:
        try:
            return self._feed.models[experiment]  # type: ignore[index]
        except (KeyError, TypeError):
            name = text(checked(Request(experiment, 0))[1].experiment)
        if (model := self._feed.models.get(name)) is None:
            self._drawers.pop(name, None)
            raise Refused("unknown_experiment", self.backend.why_missing(name))
        return model

    def drawer(self, experiment: Name) -> Drawer:
        try:
            drawer = self._drawers[experiment]
            if drawer.model is self._feed.models[experiment]:  # type: ignore[index]
                return drawer
        except (KeyError, TypeError):
            pass
        model = self.model(experiment)
        if model.name != experiment:  # It was given as a number.
            return self.drawer(model.name)
        if len(self._drawers) > len(self._feed.models):  # Some have been deleted.
            self._drawers.clear()
        drawer = self._drawers[model.name] = Drawer(model, self._signer)
        return drawer

    def new_id(self) -> str:
        return f"{self._prefix}-{next(self._numbers)}"

    def decide(self, drawer: Drawer, request: Request) -> Choice | Visit:
        if type(request.id) is not str or request.segment is not None:
            spell(request)
        model, recent = drawer.model, self.recent
        given: Any = request.id
        if not given:
            request.id = self.new_id()
        if request.user is not None and model.settings.sticky and model.settings.winner is None:
            return Visit(self, drawer, request, request.user, bool(given)).begin()
        key = model.name, model.generation, given
        with recent.lock:
            choice = recent.find(key, model) if key in recent.entries else None
            if choice is None or not drawer.may_repeat(choice, request):
                choice = drawer.draw(request, request.id)  # type: ignore[arg-type]
                logged = self._outbox.put_decision(model.name, within_limit(choice))
                stripped(choice)
                if logged and given:
                    recent.add(key, choice, self._outbox.receipt())
        return choice if drawer.is_bare else drawer.dressed(choice)

    def preview(self, drawer: Drawer, request: Request) -> Decision:
        """A decision that is not logged. Raises whatever `decide` would."""
        spell(request)
        user = request.user
        own: Choice = (
            drawer.draw(request, self.new_id()) if user is None else drawer.draw_for_user(request)
        )
        within_limit(own)
        if user is None or not drawer.model.settings.sticky:
            return own
        known = self.backend.users.find(drawer.model, user)
        return known.decision if known and drawer.may_repeat(known.decision, request) else own
