"""Answers a checked request, and logs the decision. Only a sticky user's first visit may wait."""

import itertools
import secrets

from stream_ts.errors import Refused
from stream_ts.events.codec import encode
from stream_ts.events.messages import Decision, Request
from stream_ts.events.values import Name, text
from stream_ts.model.model import Model
from stream_ts.serving.backend import Backend
from stream_ts.serving.choice import Choice
from stream_ts.serving.drawer import Drawer, as_choice
from stream_ts.serving.encoding import checked, within_limit
from stream_ts.serving.recent import Recent
from stream_ts.serving.signing import Signer
from stream_ts.serving.sticky import Visit


class Decider:
    """Safe to share between threads. A request whose `id` is "" gets one made up."""

    def __init__(self, backend: Backend, remembered: int, signer: Signer | None) -> None:
        self.backend, self.recent = backend, Recent(remembered)
        self._feed, self._outbox, self._signer = backend.feed, backend.outbox, signer
        self._drawers: dict[str, Drawer] = {}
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
        model = self.model(experiment)
        drawer = self._drawers.get(model.name)
        if drawer is None or drawer.model is not model:
            if len(self._drawers) > len(self._feed.models):  # Some have been deleted.
                self._drawers.clear()
            drawer = self._drawers[model.name] = Drawer(model, self._signer)
        return drawer

    def new_id(self) -> str:
        return f"{self._prefix}-{next(self._numbers)}"

    def plain(self, drawer: Drawer, id: str | None) -> Choice | Visit:
        """`decide` for a request with no field but a sound id, which is worth a shorter way."""
        model, recent = drawer.model, self.recent
        if id is None:
            choice = self._logged_plain(drawer, self.new_id())[0]
        else:
            with recent.lock:
                if recent.find(model, id):
                    return self.decide(drawer, Request(model.name, id))
                choice, logged = self._logged_plain(drawer, id)
                if logged:
                    recent.add(model, id, choice, self._outbox.receipt())
        return choice if drawer.is_bare else drawer.dressed(choice)

    def decide(self, drawer: Drawer, request: Request) -> Choice | Visit:
        model, id = drawer.model, text(request.id)
        request.id = id or self.new_id()
        if model.settings.sticky and request.user is not None and model.settings.winner is None:
            return Visit(self, drawer, request, request.user, bool(id)).begin()
        if not id:
            return drawer.dressed(self._logged(drawer, request)[0])
        with self.recent.lock:
            choice = self.recent.find(model, id)
            if choice is None or not drawer.may_repeat(choice, request):
                choice, logged = self._logged(drawer, request)
                if logged:
                    self.recent.add(model, id, choice, self._outbox.receipt())
        return drawer.dressed(choice)

    def preview(self, drawer: Drawer, request: Request) -> Decision:
        """A decision that is not logged. Raises whatever `decide` would."""
        user = request.user
        own = drawer.draw(request, self.new_id()) if user is None else drawer.draw_for_user(request)
        within_limit(own)
        if user is None or not drawer.model.settings.sticky:
            return own
        known = self.backend.users.find(drawer.model, user)
        return known.decision if known and drawer.may_repeat(known.decision, request) else own

    def _logged(self, drawer: Drawer, request: Request) -> tuple[Choice, bool]:
        """A new decision, and whether there was room to log it."""
        decision = drawer.draw(request, text(request.id))
        logged = self._outbox.put_decision(drawer.model.name, within_limit(decision))
        return as_choice(decision), logged

    def _logged_plain(self, drawer: Drawer, id: str) -> tuple[Choice, bool]:
        made = drawer.choose(id)
        choice = Choice(made.experiment, id, made.arm, made.propensity, None, None, made.holdout)
        return choice, self._outbox.put_decision(drawer.model.name, encode(made))
