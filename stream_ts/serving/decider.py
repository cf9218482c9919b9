"""Check a call by the engine's rules, choose if it asks for a choice, and log it. Never waits."""

import itertools
import secrets
from collections.abc import Collection
from typing import Any, TypeVar, cast

from stream_ts import limits
from stream_ts.engine.engine import Engine
from stream_ts.engine.experiments import check_size
from stream_ts.errors import Refused
from stream_ts.events.checks import reward_value, which_arm
from stream_ts.events.codec import encode, from_object, too_large
from stream_ts.events.messages import Decision, Impression, Request, Reward
from stream_ts.events.values import Id, Name, text
from stream_ts.model.chooser import Chooser
from stream_ts.model.model import Model
from stream_ts.serving.link import Link
from stream_ts.serving.recent import Recent

REMEMBERED_IDS = 200_000
_E = TypeVar("_E")


def checked(event: _E) -> tuple[bytes, _E]:
    """An event's bytes, and the event as a worker will read them. Raises what it would refuse."""
    raw, read = from_object(event)
    if isinstance(read, Refused):
        raise read
    return raw, cast(_E, read)


def warm_up() -> Model:
    """Compile or load the code that chooses, so that no caller waits for it. Returns a sample."""
    engine = Engine()
    engine.process([{"type": "experiment", "experiment": "x", "arms": ["a", "b"]}])
    chooser = Chooser(engine.model("x"))
    chooser.choose("1")
    chooser.choose("1", ["a"])
    return chooser.model


class Decider:
    """Safe to share between threads. A bad argument raises `Refused`, which is a `ValueError`."""

    def __init__(self, link: Link, remembered_ids: int = REMEMBERED_IDS) -> None:
        self._feed, self._outbox = link.feed, link.outbox
        self._choosers: dict[str, Chooser] = {}
        self._recent = Recent(remembered_ids)
        # Ids are unique, and cannot be guessed without having seen one of this process's.
        self._prefix, self._numbers = secrets.token_hex(10), itertools.count()

    def decide(
        self,
        experiment: Name,
        id: Id | None = None,
        eligible: Collection[Name] | None = None,
        segment: Name | None = None,
        count: int | None = None,
    ) -> Decision:
        """Choose an arm, or a slate of `count`, and log the decision in the background.

        An id is made up if none is given. One that this client was given before, inside the window,
        gets its first decision again. If the buffer is full, the decision is returned unlogged.
        """
        model = self.model(experiment)
        chooser = self._choosers.get(model.name)
        if chooser is None or chooser.model is not model:
            chooser = self._choosers[model.name] = Chooser(model)
        plain = eligible is None and segment is None and count is None
        if plain and id is None:
            unnamed = chooser.choose(self._new_id())
            self._outbox.put_decision(model.name, encode(unnamed))
            return unnamed

        remember, among = id is not None, None
        # Checking costs a sixth of a call, and a short ASCII id by itself always passes.
        if not (plain and type(id) is str and 0 < len(id) <= limits.ID_CHARS and id.isascii()):
            given: Any = eligible
            id = self._new_id() if id is None else id
            _, request = checked(Request(model.name, id, given, segment, count))
            id, among = text(request.id), request.eligible
            segment, count = request.segment, request.count
        if not remember:
            return self._answer(chooser, id, among, segment, count)[0]
        with self._recent.lock:
            if (decision := self._recent.find(model, id)) is None:
                decision, logged = self._answer(chooser, id, among, segment, count)
                if logged:
                    self._recent.add(model, id, decision, self._outbox.receipt())
        return decision

    def impression(self, experiment: Name, id: Id, arm: Name | None = None) -> None:
        """Say that a decision, or one arm of a slate, was shown. Raises if the buffer is full."""
        model = self.model(experiment)
        raw, impression = checked(Impression(model.name, id, arm))
        _check_arm(model, impression.arm)
        self._outbox.put(model.name, raw)

    def reward(
        self,
        experiment: Name,
        id: Id | None = None,
        value: float | bool | str = 1,
        arm: Name | None = None,
        segment: Name | None = None,
    ) -> None:
        """Pay a decision; for a slate, name the arm. Raises if the buffer is full.

        With `trial = "reward"` each reward is a try by itself: it needs `arm`, may have `segment`,
        and its `id` only removes repeats.
        """
        model = self.model(experiment)
        raw, reward = checked(Reward(model.name, id, arm, value, segment))
        reward_value(model.settings, reward)
        _check_arm(model, reward.arm)
        if model.settings.trial == "reward":
            _segment(model, reward.segment)
        elif reward.arm is None and self._recent.is_slate(model, reward.id):
            raise which_arm()
        self._outbox.put(model.name, raw)

    def model(self, experiment: Name) -> Model:
        """The model that choices are now made from."""
        try:
            return self._feed.models[experiment]  # type: ignore[index]
        except (KeyError, TypeError):
            name = text(checked(Request(experiment, 0))[1].experiment)
        if (model := self._feed.models.get(name)) is None:
            raise Refused(
                "unknown_experiment",
                f"there is no experiment {name!r}: create it with `stream-ts apply`, or with PUT",
            )
        return model

    def model_age(self, experiment: Name) -> float:
        """Seconds since the model last held every event. It grows without workers or Kafka."""
        return self._feed.age_s(self.model(experiment))

    def _new_id(self) -> str:
        return f"{self._prefix}-{next(self._numbers)}"

    def _answer(
        self,
        chooser: Chooser,
        id: str,
        eligible: list[Name] | None,
        segment: Name | None,
        count: int | None,
    ) -> tuple[Decision, bool]:
        """The decision for checked arguments, and whether there was room to log it."""
        decision = chooser.choose(id, eligible, _segment(chooser.model, segment), count)
        decision.eligible = eligible
        raw = encode(decision)
        decision.eligible = None  # The caller has it, and it may be too long to remember.
        if len(raw) > limits.EVENT_BYTES:
            raise too_large(raw)
        return decision, self._outbox.put_decision(chooser.model.name, raw)


def _check_arm(model: Model, arm: Name | None) -> None:
    if arm is not None and text(arm) not in model.arm_numbers:
        raise Refused("unknown_arm", f"experiment {model.name!r} has no arm {text(arm)!r}")


def _segment(model: Model, given: Name | None) -> str | None:
    """A segment's name. A new one must fit in the experiment."""
    if given is None or given == "":
        return None
    name = text(given)
    if (row := model.row(name)) > len(model.segments):
        check_size(model.name, len(model.arms), row)
    return name
