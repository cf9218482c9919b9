"""Run a learning policy over a log, on the real engine (after Dudík et al. 2012).

The policy chooses on every row, and every row is scored. But it may learn only what it would have
seen had it been live. So a row on which it agrees with the log enters its history with probability
`rate / propensity`: each of its choices is then answered at the same `rate`, whichever arm the
logging policy favoured.
"""

from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from stream_ts.engine.engine import Engine
from stream_ts.errors import Refused, StreamTsError
from stream_ts.events.messages import Decision, Experiment, Slot
from stream_ts.events.values import text
from stream_ts.model.chooser import Chooser
from stream_ts.offline.evaluation.target import NO_CHOICE, Target, arm_number, single_choices
from stream_ts.offline.evaluation.trials import Trials
from stream_ts.offline.files import Progress, unreported
from stream_ts.offline.tables.context import Context

_CHUNK_ROWS = 10_000
_FREAK_ROWS = 10
_FIELDS = ["decision", "line", "time", "segment", "offer", "position", "arm", "reward", "context"]
_AT_ONCE = {"trial": "reward", "choose_on_reward": False, "sticky": False, "goals": None}
# As in the engine, choices see new evidence once it has grown by this share, or this many tries.
_REFRESH_SHARE, _REFRESH_TRIES = 1 / 64, 32


class _Learner:
    """The engine under the given settings. It is told each outcome at once, as a try by itself."""

    def __init__(self, experiment: Experiment, trials: Trials) -> None:
        self._trials, self._name = trials, text(experiment.experiment)
        self._engine = Engine()
        self._events: list[dict[str, Any]] = []
        self._lines: list[int] = []
        self.lessons = self._due = 0
        arms = {
            name: replace(arm, features=arm.features or trials.arm_features.get(name))
            for name, arm in experiment.arm_map().items()
        }
        self._engine.process([msgspec.to_builtins(replace(experiment, arms=arms)) | _AT_ONCE])
        playing = {arm_number(trials, name) for name in arms if not arms[name].paused}
        self._offers = [[trials.arms[arm] for arm in offer] for offer in trials.offers]
        self._eligible = [
            None if playing.issubset(offer) else names
            for offer, names in zip(trials.offers, self._offers, strict=True)
        ]
        self._refresh()

    def choose(
        self, id: int, segment: int, offer: int, count: int, context: Context
    ) -> Decision | None:
        if self.lessons >= self._due:
            self._refresh()
        label, slate = self._trials.segments[segment], count if count > 1 else None
        features, candidates = context.features, context.candidates_for(self._offers[offer])
        try:
            return self._chooser.choose(
                str(id), self._eligible[offer], label, slate, None, features, candidates
            )
        except Refused as refusal:
            if refusal.reason != "no_eligible_arm":
                raise
            return None

    def learn(self, decision: Decision, arm: str, reward: float, time: int, line: int) -> None:
        shared = {"experiment": self._name, "id": decision.id, "ts": max(time, 0) / 1000}
        outcome = {"type": "reward", "arm": arm, "value": reward, "segment": decision.segment}
        self._events += [msgspec.to_builtins(decision) | shared, outcome | shared]
        self._lines += [line, line]
        self.lessons += 1

    def _refresh(self) -> None:
        for refusal in self._engine.process(self._events):
            line = self._lines[refusal["origin"]["index"]]
            raise StreamTsError(
                f"the policy cannot learn from {self._trials.unit} {line}: {refusal['message']}"
            )
        self._events, self._lines = [], []
        self._chooser = Chooser(self._engine.model(self._name))
        self._due = self.lessons + max(1, int(min(self.lessons * _REFRESH_SHARE, _REFRESH_TRIES)))


def learning(trials: Trials, experiment: Experiment, progress: Progress = unreported) -> Target:
    rows = trials.rows
    if experiment.half_life and rows["time"][0] < 0:
        raise StreamTsError("half_life needs the rows' times: name their column with --time")
    if experiment.learner == "contextual" and len(trials.contexts) == 1:
        trials.notes.append("the contextual policy had no features: in a table, see --features")
    learner = _Learner(experiment, trials)
    numbers = {name: number for number, name in enumerate(trials.arms)}
    # A few freak or thin rows must not starve the policy: rows below the rate are always kept.
    odds = rows["propensity"] / rows["weight"]
    freaks = min(_FREAK_ROWS, len(rows) // 100)
    rate = max(np.partition(odds, freaks)[freaks], trials.thin_propensity() / rows["weight"].max())
    kept = (
        np.random.default_rng([experiment.seed % 2**64, len(rows)]).random(len(rows)) < rate / odds
    )

    chosen = np.full(len(rows), NO_CHOICE, np.int32)
    at = 0
    for id, group in groupby(_tuples(trials, progress), itemgetter(0)):
        slots = list(group)
        _, _, time, segment, offer, *_, context = slots[0]
        count = max(slot[5] for slot in slots) + 1
        decision = learner.choose(id, segment, offer, count, trials.contexts[context])
        slate = (decision.slate or [Slot(decision.arm)]) if decision else []
        for _, line, _, _, _, position, arm, reward, _ in slots:
            if decision and position < len(slate):
                chosen[at] = mine = numbers[text(slate[position].arm)]
                if mine == arm and kept[at]:
                    learner.learn(decision, trials.arms[arm], reward, time, line)
            at += 1

    target = single_choices(trials, chosen)
    target.learned_from = learner.lessons
    return target


def _tuples(trials: Trials, progress: Progress) -> Iterator[tuple[Any, ...]]:
    for start in range(0, len(trials.rows), _CHUNK_ROWS):
        progress(start / len(trials.rows))
        yield from trials.rows[start : start + _CHUNK_ROWS][_FIELDS].tolist()
