"""Check traffic events against their experiments and write them as operations for `machine.py`."""

from typing import Any

from stream_ts.engine import layout
from stream_ts.engine.experiments import Entry, Experiments
from stream_ts.engine.layout import OPERATIONS
from stream_ts.errors import Refused
from stream_ts.events.checks import reward_value
from stream_ts.events.messages import Decision, Impression, Request, Reward, Slot
from stream_ts.events.values import text
from stream_ts.learners.layout import NONE
from stream_ts.model.chooser import number_arms

_NO_ARM = [NONE]


class Program:
    """Operations for a run of events. An event that is refused adds nothing.

    A request's operands are its count, its eligible arms and the choice to record in place of the
    engine's own; each list follows its length. A reward's are its arm, its value, and whether it
    has an id.
    """

    def __init__(self, experiments: Experiments) -> None:
        self._experiments = experiments
        self.codes: list[int] = []
        self.ids: list[str] = []
        self.operands: list[float] = []

    def clear(self) -> None:
        for column in (self.codes, self.ids, self.operands):
            column.clear()

    def skip(self) -> None:
        self._add(layout.SKIP, 0, "")

    def request(self, entry: Entry, event: Request, logged: Decision | None) -> None:
        eligible: list[int] = []
        if event.eligible is not None:
            eligible = number_arms(entry.arms, event.eligible) or _NO_ARM
        given = recorded_choice(entry, logged, event) if logged else []
        self._add(layout.REQUEST, self._experiments.segment(entry, event.segment), text(event.id))
        self.operands += (event.count or 0, len(eligible), *eligible, len(given), *given)

    def plain_answered(self, entry: Entry, id: str, logged: Any) -> bool:
        """`request`, quickly, for the usual request and logged decision. False for any other."""
        arm = entry.arms.get(logged.arm)
        if arm is None or logged.slate or logged.holdout or entry.settings.holdout:
            return False
        self.codes.append(layout.REQUEST + entry.root * OPERATIONS)
        self.ids.append(id)
        self.operands += (0.0, 0.0, 3.0, 0.0, arm, logged.propensity or 0.0)
        return True

    def decision(self, entry: Entry, event: Decision) -> None:
        given = recorded_choice(entry, event, event)
        self._add(layout.RECORD, self._experiments.segment(entry, event.segment), text(event.id))
        self.operands += (0, 0, len(given), *given)

    def impression(self, entry: Entry, event: Impression) -> None:
        self.operands += (NONE if event.arm is None else entry.arm(event.arm), 0, True)
        self._add(layout.IMPRESSION, entry.root, text(event.id))

    def reward(self, entry: Entry, event: Reward) -> None:
        value = reward_value(entry.settings, event)
        arm = NONE if event.arm is None else entry.arm(event.arm)
        id = "" if event.id is None else text(event.id)
        if entry.settings.trial == "reward":
            self._add(layout.TRIAL, self._experiments.segment(entry, event.segment), id)
        else:
            self._add(layout.REWARD, entry.root, id)
        self.operands += (arm, value, event.id is not None)

    def follow(self, id: str, given: list[float]) -> None:
        """Choose again if the reward just added is counted."""
        self._add(layout.FOLLOW, self.codes[-1] // OPERATIONS, id)
        self.operands += (0, 0, len(given), *given)

    def _add(self, operation: int, segment: int, id: str) -> None:
        self.codes.append(operation + segment * OPERATIONS)
        self.ids.append(id)


def recorded_choice(entry: Entry, decision: Decision, asked: Request | Decision) -> list[float]:
    """A decision's flags, then its arm and propensity for each position."""
    flags = layout.HELD if decision.holdout else 0
    if holdout := entry.settings.holdout:
        arm = text(holdout.arm)
        offered = asked.eligible is None or arm in map(text, asked.eligible)
        # A client with an old model may still hold out the arm of an earlier holdout.
        current = not decision.holdout or text(decision.arm) == arm
        if offered and current and not entry.settings.is_paused(arm):
            flags |= layout.DRAWN
    if decision.slate is None:
        return [flags, entry.arm(decision.arm), decision.propensity or 0]

    arms = [entry.arm(slot.arm) for slot in decision.slate]
    if arms[0] != entry.arm(decision.arm) or len(set(arms)) < len(arms):
        raise Refused("bad_slate", "a slate's arms must all differ, and its first must be `arm`")
    first = Slot(decision.arm, decision.slate[0].propensity or decision.propensity)
    choice: list[float] = [flags | layout.SLATE]
    for number, slot in zip(arms, [first, *decision.slate[1:]], strict=True):
        choice += (number, slot.propensity or 0)
    return choice
