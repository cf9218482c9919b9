"""Checks what callers report, by the engine's rules, and logs it. Never waits."""

import logging
from collections import defaultdict
from functools import lru_cache

from msgspec.structs import replace

from stream_ts.errors import Refused
from stream_ts.events.checks import reward_value, which_arm
from stream_ts.events.codec import encode
from stream_ts.events.messages import Decision, Impression, Reward
from stream_ts.events.values import Id, Name, text
from stream_ts.limits import ID_CHARS
from stream_ts.model.model import Model
from stream_ts.serving.choice import Choice
from stream_ts.serving.decider import Decider
from stream_ts.serving.drawer import as_choice
from stream_ts.serving.encoding import check_context, checked, is_short_text

log = logging.getLogger(__name__)


class Reporter:
    """Safe to share between threads. Each call raises `Undelivered` if the buffer is full."""

    def __init__(self, decider: Decider) -> None:
        self._decider, self._backend = decider, decider.backend
        # The models that the index was made from, and the experiments that have each goal.
        self._goals: tuple[dict[str, Model], dict[str, list[Model]]] = {}, {}

    def impression(self, event: Impression) -> None:
        model = self._decider.model(event.experiment)
        raw, event = checked(event)
        _check_arm(model, event.arm)
        self._backend.outbox.put(model.name, raw)

    def reward(self, event: Reward) -> None:
        model = self._decider.model(event.experiment)
        self._backend.outbox.put(model.name, self._sound(model, event))

    def track(
        self, user: Id, goal: Name, value: float | bool | str, reward_id: Id | None
    ) -> list[str]:
        """Pay each experiment that has the goal, and name them. If one would refuse, pay none."""
        _, event = checked(Reward("any", value=value, user=user, goal=goal, reward_id=reward_id))
        for field in ("user", "goal"):
            if getattr(event, field) is None:
                raise Refused("bad_event", f"{field} is missing: track needs it", field)
        raws = {
            model.name: self._sound(model, replace(event, experiment=model.name))
            for model in self._with_goal(text(goal))
        }
        for name, raw in raws.items():
            self._backend.outbox.put(name, raw)
        if not raws:  # No error, or deleting an experiment would break the shop's checkout.
            _warn_once(text(goal))
        return list(raws)

    def record(self, event: Decision) -> Choice:
        drawer = self._decider.drawer(event.experiment)
        model = drawer.model
        raw, event = checked(event)
        check_context(event)
        arms = [text(slot.arm) for slot in event.slate or ()] or [text(event.arm)]
        if arms[0] != text(event.arm) or len(set(arms)) < len(arms):
            raise Refused("bad_event", "a slate must start with `arm`, and repeat none", "slate")
        for arm in arms:
            _check_arm(model, arm)
        self._backend.outbox.put(model.name, raw)
        if model.settings.sticky and event.user is not None:
            self._backend.users.remember(model, event.user, event)
        return drawer.dressed(as_choice(event))

    def _sound(self, model: Model, event: Reward) -> bytes:
        if (
            event.arm is event.segment is event.user is event.goal is event.reward_id is None
            and type(event.value) is int
            and event.value in (0, 1)
            and is_short_text(event.id, ID_CHARS)
        ):
            event.experiment = model.name
            raw = encode(event)
        else:
            raw, event = checked(event)
        reward_value(model.settings, event)
        _check_arm(model, event.arm)
        if event.arm is None and self._decider.recent.is_slate(model, event.id):
            raise which_arm()
        return raw

    def _with_goal(self, goal: str) -> list[Model]:
        models, (indexed, index) = self._backend.feed.models, self._goals
        if indexed is not models:
            index = defaultdict(list)
            for model in models.values():
                for name in model.settings.goals or ():
                    index[text(name)].append(model)
            self._goals = models, index
        return index.get(goal, [])


@lru_cache(maxsize=1024)
def _warn_once(goal: str) -> None:
    log.warning("No experiment has the goal %r, so tracking it counts nothing.", goal)


def _check_arm(model: Model, arm: Name | None) -> None:
    if arm is not None and text(arm) not in model.arm_numbers:
        raise Refused("unknown_arm", f"experiment {model.name!r} has no arm {text(arm)!r}")
