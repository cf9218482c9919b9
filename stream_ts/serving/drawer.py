"""Turns a checked request into a decision from one model. Logs nothing."""

from copy import deepcopy
from functools import cached_property

from msgspec.structs import astuple, replace

from stream_ts import limits
from stream_ts.choice.offer import offered_names
from stream_ts.errors import Refused
from stream_ts.events.messages import Decision, Request
from stream_ts.events.values import Id, text
from stream_ts.model.chooser import Chooser
from stream_ts.model.model import Model
from stream_ts.serving.choice import Choice, Position
from stream_ts.serving.signing import Signer


def as_choice(decision: Decision) -> Choice:
    choice = Choice(*astuple(decision))
    if decision.slate:
        choice.slate = [Position(slot.arm, slot.propensity) for slot in decision.slate]
    return stripped(choice)


def stripped(choice: Choice) -> Choice:
    """Takes away what the caller sent with it, which may be too long to remember."""
    choice.eligible = choice.features = choice.candidates = None
    return choice


def spell(request: Request) -> None:
    """Make its id and its segment text, as they are logged."""
    request.id = _spelled(request.id, "id", limits.ID_CHARS)
    if request.segment is not None:
        request.segment = _spelled(request.segment, "segment", limits.NAME_CHARS) or None


def _spelled(given: Id, field: str, most: int) -> str:
    """A number is logged as text, which has a limit that the number had not."""
    if len(spelled := text(given)) > most:
        raise Refused("bad_event", f"{field} has {len(spelled)} digits: the limit is {most}", field)
    return spelled


class Drawer(Chooser):
    """Safe to share between threads. It takes requests that `spell` has had."""

    _decision, _slot = Choice, Position

    def __init__(self, model: Model, signer: Signer | None) -> None:
        super().__init__(model)
        arms = model.settings.arms
        self._signer = signer
        self._arms = arms if isinstance(arms, dict) else {}
        self.is_bare = not (signer or self._arms)

    def draw_for_user(self, request: Request) -> Choice:
        """Processes that hold one model draw alike for a user, even while no worker answers.

        Whatever can end a user's try is in the key, so that their next try is a new draw.
        """
        model = self.model
        period = model.time_ms // model.settings.window_ms()
        life = model.generation, model.revision, period
        key = f"{life} {offered_names(request)} {text(request.user or 0)}"
        choice: Choice = self.draw(request, key)
        return choice

    def may_repeat(self, earlier: Decision, request: Request) -> bool:
        """Whether every arm of an earlier decision could be served to this request."""
        arms = {text(slot.arm) for slot in earlier.slate or ()} or {text(earlier.arm)}
        offered = offered_names(request)
        if not (arms <= self._playing and (offered is None or arms <= set(map(text, offered)))):
            return False
        winner = self.model.settings.winner
        return winner is None or text(winner) == earlier.arm

    def dressed(self, choice: Choice) -> Choice:
        """With payloads and links, if there are any."""
        if self.is_bare:
            return choice
        if not choice.slate:
            return replace(choice, **self._extras(choice, text(choice.arm)))
        slate = [replace(one, **self._extras(choice, text(one.arm))) for one in choice.slate]
        return replace(choice, slate=slate, payload=slate[0].payload, links=slate[0].links)

    def _extras(self, choice: Choice, arm: str) -> dict[str, object]:
        own, signer = self._arms.get(arm), self._signer
        return {
            "payload": deepcopy(own.payload) if own and own.payload is not None else None,
            "links": signer.links(self.model, choice, arm) if signer else None,
        }

    @cached_property
    def _playing(self) -> set[str]:
        return {name for name, arm in self.model.settings.arm_map().items() if not arm.paused}
