"""Join one experiment's rewards to its decisions, and keep every try as a row.

The engine keeps only counts, so the rules of `engine/join.py` are followed here again, row by row.
A property test holds the two together.
"""

from collections import deque
from dataclasses import dataclass

import numpy as np

from stream_ts.compiled import Array
from stream_ts.offline.evaluation.trials import TRIAL

ANY_ARM = -1
_CHUNK_ROWS = 100_000


@dataclass(slots=True)
class Slot:
    arm: int
    propensity: float
    tried: bool
    reward: float = 0.0


@dataclass(slots=True)
class Choice:
    """A decision. One with no slots stands for a request whose answer is not in the log."""

    line: int
    time: int
    window: int
    segment: int
    offer: int
    slots: list[Slot]
    final: bool = False  # Its rewards are tries by themselves, so none is still to come.


@dataclass(slots=True, order=True)
class Outcome:
    """A reward or an impression. Those that wait for one decision apply in this order."""

    time: int
    is_impression: bool
    value: float
    arm: int
    window: int
    is_try: bool = False


class Join:
    def __init__(self) -> None:
        self._near: dict[str, list[Choice | Outcome]] = {}
        self._lanes: dict[int, deque[tuple[str, Choice | Outcome]]] = {}
        self._rows: list[tuple[float, ...]] = []
        self._chunks: list[Array] = []

    def decide(self, id: str, choice: Choice) -> bool:
        """False if the id already has a decision."""
        if self._decision(id, choice.time):
            return False
        early = [one for one in self._around(id, choice.time) if isinstance(one, Outcome)]
        self._keep(id, choice)
        for outcome in sorted(one for one in early if not one.is_try):
            self._near[id] = [one for one in self._near[id] if one is not outcome]
            _pay(choice, outcome)
        return True

    def pay(self, id: str, outcome: Outcome) -> None:
        if choice := self._decision(id, outcome.time):
            _pay(choice, outcome)
        else:
            self._keep(id, outcome)

    def count_try(self, id: str | None, outcome: Outcome, alone: Choice) -> bool:
        """Count a reward that is a try by itself: as `alone`, unless its decision is known.

        False if it is a repeat.
        """
        slots: list[Slot] = []
        if id is not None:
            choice = self._decision(id, outcome.time) or alone
            slots = [slot for slot in choice.slots if slot.arm == outcome.arm]
            in_slate = bool(slots) and len(choice.slots) > 1
            if any(
                isinstance(one, Outcome) and one.is_try and (not in_slate or one.arm == outcome.arm)
                for one in self._around(id, outcome.time)
            ):
                return False
            self._keep(id, outcome)
        slot = slots[0] if slots and not slots[0].tried else alone.slots[0]
        slot.tried, slot.reward = True, outcome.value
        self.record(alone)
        return True

    def close(self, time: int) -> None:
        """Settle the windows that end by this time."""
        for window, lane in self._lanes.items():
            while lane and lane[0][1].time + window <= time:
                id, one = lane.popleft()
                if others := [other for other in self._near.pop(id, ()) if other is not one]:
                    self._near[id] = others
                if isinstance(one, Choice):
                    self.record(one)

    def record(self, choice: Choice) -> None:
        """Add a row for each of a decision's tries. Until `finish`, a line numbers the decision."""
        shared = choice.line, choice.time, choice.line
        self._rows += [
            (
                *shared,
                slot.reward,
                slot.propensity,
                1,
                1,
                0,
                slot.arm,
                choice.segment,
                choice.offer,
                at,
            )
            for at, slot in enumerate(choice.slots)
            if slot.tried
        ]
        if len(self._rows) >= _CHUNK_ROWS:
            self._chunks.append(np.array(self._rows, TRIAL))
            self._rows = []

    def finish(self, end: int) -> tuple[Array, Array]:
        """All rows in time order, and which of them can still be paid at `end`."""
        unsettled = []
        for lane in self._lanes.values():
            for _, one in lane:
                if isinstance(one, Choice):
                    self.record(one)
                    if not one.final and one.time + one.window > end:
                        unsettled.append(one.line)
        rows = np.concatenate([*self._chunks, np.array(self._rows, TRIAL)])
        rows = rows[np.lexsort((rows["line"], rows["time"]))]
        rows["decision"] = (np.diff(rows["line"], prepend=rows["line"][:1]) != 0).cumsum()
        return rows, np.isin(rows["line"], unsettled)

    def _keep(self, id: str, one: Choice | Outcome) -> None:
        self._near.setdefault(id, []).append(one)
        self._lanes.setdefault(one.window, deque()).append((id, one))

    def _around(self, id: str, time: int) -> list[Choice | Outcome]:
        return [one for one in self._near.get(id, ()) if abs(time - one.time) < one.window]

    def _decision(self, id: str, time: int) -> Choice | None:
        """If the id was used again a window later and both are near, the earlier is meant."""
        if id not in self._near:
            return None
        choices = [one for one in self._around(id, time) if isinstance(one, Choice)]
        return min(choices, key=lambda choice: choice.time, default=None)


def _pay(choice: Choice, outcome: Outcome) -> None:
    if outcome.is_impression and choice.final:
        return
    if not outcome.is_impression and outcome.arm == ANY_ARM and len(choice.slots) > 1:
        return
    for slot in choice.slots:
        if outcome.arm in (ANY_ARM, slot.arm):
            slot.tried, slot.reward = True, slot.reward or outcome.value
