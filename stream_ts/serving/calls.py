"""The calls that Python programs make, whether the install is on Kafka or in memory."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from stream_ts.events.messages import Decision, Impression, Request, Reward
from stream_ts.events.values import Id, Name
from stream_ts.limits import ID_CHARS, NAME_CHARS
from stream_ts.model.model import Model
from stream_ts.serving.choice import Choice
from stream_ts.serving.decider import Decider
from stream_ts.serving.encoding import checked, is_short_text
from stream_ts.serving.reporter import Reporter
from stream_ts.serving.sticky import Visit

Features = Mapping[str, Any]
Candidates = Mapping[str, Mapping[str, Any]]
_Asked: Any = Request  # Before its fields have been checked.


class Calls:
    """Safe to share between threads. A bad argument raises `Refused`, which is a `ValueError`."""

    def __init__(self, decider: Decider) -> None:
        self._decider, self._reporter = decider, Reporter(decider)

    def decide(
        self,
        experiment: Name,
        id: Id | None = None,
        eligible: Collection[Name] | None = None,
        segment: Name | None = None,
        count: int | None = None,
        *,
        user: Id | None = None,
        features: Features | None = None,
        candidates: Candidates | None = None,
    ) -> Choice:
        """Choose an arm, or a slate of `count`, and log the decision in the background.

        An id is made up if none is given. One that this client was given before, inside the window,
        gets its first decision again. If the buffer is full, the decision is returned unlogged.
        It waits only for a sticky user whom this client does not know, and at most half a second.
        """
        made = self._begin(
            _Asked(experiment, id, eligible, segment, count, None, user, features, candidates)
        )
        return made if isinstance(made, Choice) else made.wait()

    async def adecide(
        self,
        experiment: Name,
        id: Id | None = None,
        eligible: Collection[Name] | None = None,
        segment: Name | None = None,
        count: int | None = None,
        *,
        user: Id | None = None,
        features: Features | None = None,
        candidates: Candidates | None = None,
    ) -> Choice:
        """`decide`, for asyncio. Only sticky experiments need it."""
        made = self._begin(
            _Asked(experiment, id, eligible, segment, count, None, user, features, candidates)
        )
        return made if isinstance(made, Choice) else await made.arrival()

    def record(
        self,
        experiment: Name,
        id: Id | None = None,
        arm: Name | None = None,
        propensity: float | None = None,
        *,
        slate: Sequence[Mapping[str, Any]] | None = None,
        segment: Name | None = None,
        holdout: bool = False,
        eligible: Collection[Name] | None = None,
        user: Id | None = None,
        features: Features | None = None,
        candidates: Candidates | None = None,
    ) -> Choice:
        """Log an `arm` that the caller chose itself. An id is made up if none is given."""
        id = self._decider.new_id() if id is None else id
        fields: Any = id, arm, propensity, slate, segment, holdout, eligible
        context: Any = {"user": user, "features": features, "candidates": candidates}
        return self._reporter.record(Decision(experiment, *fields, **context))

    def impression(self, experiment: Name, id: Id, arm: Name | None = None) -> None:
        """Say that a decision, or one arm of a slate, was shown. Raises if the buffer is full."""
        self._reporter.impression(Impression(experiment, id, arm))

    def reward(
        self,
        experiment: Name,
        id: Id | None = None,
        value: float | bool | str = 1,
        arm: Name | None = None,
        segment: Name | None = None,
        *,
        user: Id | None = None,
        goal: Name | None = None,
        reward_id: Id | None = None,
    ) -> None:
        """Pay a decision, or a user's latest; for a slate, name the arm.

        Raises if the buffer is full. With `trial = "reward"` each reward is a try by itself: it
        needs `arm`, may have `segment`, and its `id` only removes repeats.
        """
        event = Reward(experiment, id, arm, value, segment, None, user, goal, reward_id)
        self._reporter.reward(event)

    def track(
        self, user: Id, goal: Name, value: float | bool | str = 1, reward_id: Id | None = None
    ) -> list[str]:
        """Pay this user's latest decision in every experiment that has the goal, and name those."""
        return self._reporter.track(user, goal, value, reward_id)

    def model(self, experiment: Name) -> Model:
        """The model that choices are now made from."""
        return self._decider.model(experiment)

    def model_age(self, experiment: Name) -> float:
        """Seconds since the model last held every event. It grows without workers or Kafka."""
        return self._decider.backend.feed.age_s(self.model(experiment))

    def report(self, segment: str | None = None) -> dict[str, Any]:
        """The report, from the models that this client holds."""
        return self._decider.backend.feed.report(segment)

    def _begin(self, asked: Any) -> Choice | Visit:
        id, segment, drawer = asked.id, asked.segment, self._decider.drawer(asked.experiment)
        if not (
            asked.user is asked.features is asked.candidates is None
            and asked.eligible is asked.count is None
            and (id is None or is_short_text(id, ID_CHARS))
            and (segment is None or is_short_text(segment, NAME_CHARS))
        ):
            asked.experiment, asked.id = drawer.model.name, 0 if id is None else id
            _, asked = checked(asked)
        if id is None:
            asked.id = ""
        return self._decider.decide(drawer, asked)
