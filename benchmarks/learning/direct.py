"""Plays a world against an engine's experiment from compiled code, for runs too long for events.

Settings go in as events. Each request and reward then makes the calls that the engine's loop would
make, without the join. A test holds the two to the same decisions.
"""

from typing import Any, NamedTuple

import numpy as np

from stream_ts.arrays import record
from stream_ts.choice.draw import choose_plain, set_plain_shares
from stream_ts.choice.layout import SLOT, UNSHARED
from stream_ts.compiled import Array, kernel
from stream_ts.engine.engine import Engine
from stream_ts.learners.layout import ROOT, frozen_of, segments_of
from stream_ts.learners.learning import move_clock, needs_period, take_trial
from stream_ts.learners.refresh import is_stale, refresh
from stream_ts.model.model import Model
from stream_ts.trial import TRIAL

NAME, START_MS, CLICK_MS = "world", 1_700_000_000_000, 500
_VISITOR = record(key="<u8", luck="<f8")


class Course(NamedTuple):
    """`rates[step, arm]` is NaN while an arm is not on offer. Arms join in the order of columns.

    Steps are whole seconds.
    A step's requests come together, and their clicks half a second later, if it is `tracked`.
    """

    rates: Array
    batch: int
    step_ms: int
    tracked: Array

    @classmethod
    def of(cls, rates: Array, batch: int, step_ms: int) -> "Course":
        return cls(rates, batch, step_ms, np.ones(len(rates), bool))


@kernel
def _play(
    experiments: Array, trials: Array, course: Course, visitors: Array, first: int, end: int
) -> Any:
    """Returns the step at which it stopped for want of room for periods, and the expected wins."""
    experiment, earned = experiments[0], 0.0
    slots, words = np.zeros(1, SLOT), np.empty(0, np.uint64)
    tried, paid, shown = trials[0], trials[1], np.empty(course.batch, np.int64)
    tried.selections = tried.tries = paid.wins = paid.total = paid.squares = paid.value = 1
    paid.delay = CLICK_MS
    for step in range(first, end):
        tried.time = paid.time = START_MS + step * course.step_ms
        if needs_period(experiment, tried.time):
            return step, earned
        move_clock(experiment, tried.time)
        for index in range(course.batch):
            if is_stale(experiment, ROOT):
                refresh(experiment, ROOT)
            policy, posteriors = segments_of(experiment)[ROOT].policy, frozen_of(experiment, ROOT)
            if posteriors[0].share == UNSHARED:
                set_plain_shares(policy, posteriors)
            choose_plain(policy, posteriors, visitors[step, index].key, np.uint64(0), slots)
            tried.arm = shown[index] = slots[0].arm
            earned += course.rates[step, tried.arm]
            take_trial(experiment, tried, words, words)
        for index in range(course.batch if course.tracked[step] else 0):
            if visitors[step, index].luck < course.rates[step, shown[index]]:
                move_clock(experiment, paid.time + CLICK_MS)
                paid.arm = shown[index]
                take_trial(experiment, paid, words, words)
    return end, earned


class Run:
    """One experiment on one course. Runs with the same seed meet the same luck."""

    def __init__(self, course: Course, seed: int, **settings: Any) -> None:
        self.course, self.earned, self.step = course, 0.0, 0
        self.settings = {"type": "experiment", "experiment": NAME, **settings}
        random, shape = np.random.default_rng(seed), (len(course.rates), course.batch)
        self.visitors = np.empty(shape, _VISITOR)
        self.visitors["key"] = random.integers(2**64, size=shape, dtype=np.uint64)
        self.visitors["luck"] = random.random(shape)
        self._engine, self._offered = Engine(), ~np.isnan(course.rates)
        is_new = (self._offered[1:] != self._offered[:-1]).any(axis=1)
        self._changes = np.concatenate([[0], 1 + np.flatnonzero(is_new), [len(course.rates)]])
        self._configure()

    def play(self, steps: int | None = None) -> "Run":
        """So many more steps, or all."""
        end = min(len(self.course.rates), self.step + (steps or len(self.course.rates)))
        bandit = self._engine.experiments.find(NAME).bandit
        while self.step < end:
            change = int(self._changes[np.searchsorted(self._changes, self.step, "right")])
            bandit.make_period_room()
            self.step, earned = _play(
                bandit.record,
                np.zeros(2, TRIAL),
                self.course,
                self.visitors,
                self.step,
                min(change, end),
            )
            self.earned += earned
            if self.step == change < len(self.course.rates):
                self._configure()
        return self

    @property
    def regret(self) -> float:
        best = np.nanmax(self.course.rates[: self.step], axis=1)
        return float(best.sum() * self.course.batch - self.earned)

    def model(self) -> Model:
        return self._engine.model(NAME)

    def _configure(self) -> None:
        """An arm that leaves is paused, so that each keeps its number."""
        offered = self._offered[self.step]
        known = 1 + np.flatnonzero(self._offered[: self.step + 1].any(axis=0))[-1]
        arms = {str(arm): {"paused": not offered[arm]} for arm in range(known)}
        time = (START_MS + self.step * self.course.step_ms) / 1000
        if rejects := self._engine.process([self.settings | {"arms": arms, "ts": time}]):
            raise ValueError(rejects)
