"""Gathers the join's trials into one record for each try, for `evaluate` and `export --rows`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from stream_ts.choice.offer import offered_names
from stream_ts.compiled import Array
from stream_ts.engine.batch import Batch, Origin
from stream_ts.engine.program import Program
from stream_ts.events.messages import Candidate, Reward
from stream_ts.events.settings import Settings
from stream_ts.events.values import Name
from stream_ts.trial import MAIN_GOAL

_READ = [
    *("experiment", "segment", "arm", "position", "time", "key", "selections", "goal", "value"),
    *("tries", "total", "settled", "closed", "incident", "holdout", "propensity", "operation"),
]


@dataclass(slots=True)
class Try:
    """One position of a decision, or a reward that is a try by itself.

    Unless it is `tried`, it was chosen but never shown. `eligible` allows for `candidates` too.
    `raw` and `origin` are those of the event that made it, and `settings` were in force then.
    """

    experiment: str
    generation: int
    id: str | None
    time_ms: int
    arm: str
    position: int
    propensity: float | None
    segment: str | None
    holdout: bool
    user: Any
    features: dict[str, Any] | None
    candidates: dict[str, Candidate] | None
    eligible: Sequence[Name] | None
    settings: Settings
    raw: bytes | None
    origin: Origin
    tried: bool = False
    value: float = 0.0
    goals: dict[str, float] = field(default_factory=dict)  # Other than the first.
    closed: bool = False


class Tries:
    def __init__(self) -> None:
        self._ended: list[Try] = []
        # By experiment, and then by key: those that are open, oldest first. Two have one key only
        # if an id is used again a window later.
        self._open: dict[int, dict[int, list[Try]]] = {}

    def take(self) -> list[Try]:
        """Those that have closed since the last call, or whose experiment was reset or deleted."""
        ended, self._ended = self._ended, []
        return ended

    def rest(self) -> list[Try]:
        return [one for own in self._open.values() for alike in own.values() for one in alike]

    def drop(self, number: int) -> None:
        for alike in self._open.pop(number, {}).values():
            self._ended += alike

    def read(
        self, trials: Array, entries: Sequence[Any], run: tuple[Program, Batch, int] | None
    ) -> None:
        """`run` is the program that led to the trials, its batch, and where in that it starts."""
        for trial in trials[_READ].tolist():
            number, _, _, _, time, key, selected, goal, value, tried, paid, settled, closed = trial[
                :13
            ]
            if trial[13]:
                continue
            own, entry = self._open.setdefault(number, {}), entries[number]
            if run and selected:
                own.setdefault(key, []).append(_opened(trial, entry, *run))
            elif run and settled:
                one = self._settled(own, trial, entry, run)
                one.tried, one.value, one.closed = True, value, True
                self._ended.append(one)
                continue
            found = next((one for one in own.get(key, ()) if one.time_ms == time), None)
            if found is None:
                continue
            found.tried |= tried > 0
            if goal != MAIN_GOAL:
                found.goals[entry.profile.goals[goal - 1]] = value
            elif paid:
                found.value = value
            if closed:
                found.closed = True
                self._ended.append(_removed(own, key, found))

    def _settled(self, own: dict[int, list[Try]], trial: Any, entry: Any, run: Any) -> Try:
        """The open decision that lends this outcome its context, or else a try of its own."""
        one, key = _opened(trial, entry, *run), trial[5]
        for other in own.get(key, ()):
            is_near = abs(one.time_ms - other.time_ms) < other.settings.window_ms()
            if other.arm == one.arm and not other.tried and is_near:
                return _removed(own, key, other)
        return one


def _removed(own: dict[int, list[Try]], key: int, one: Try) -> Try:
    own[key] = [other for other in own[key] if other is not one]
    if not own[key]:
        del own[key]
    return one


def _opened(trial: Any, entry: Any, program: Program, batch: Batch, start: int) -> Try:
    _, segment, arm, position, time, _, selected, *_, holdout, propensity, at = trial
    event: Any = batch.events[start + at]
    is_asked = not isinstance(event, Reward)
    return Try(
        experiment=entry.name,
        generation=entry.profile.generation,
        id=(program.next_ids.get(at) if selected else None) or program.ids[at] or None,
        time_ms=time,
        arm=entry.arm_names[arm],
        position=position,
        propensity=propensity or None,
        segment=entry.segment_names[segment],
        holdout=holdout,
        user=event.user,
        features=event.features if is_asked else None,
        candidates=event.candidates if is_asked else None,
        eligible=offered_names(event) if is_asked else None,
        settings=entry.settings,
        raw=batch.raws[start + at],
        origin=batch.origin(start + at),
    )
