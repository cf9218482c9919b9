"""The real engine as a policy: each run is an experiment, and all it learns comes as events."""

from operator import attrgetter
from typing import Any

import numpy as np
from msgspec import structs

from stream_ts.compiled import Array
from stream_ts.engine.batch import Batch
from stream_ts.engine.engine import Engine
from stream_ts.errors import StreamTsError
from stream_ts.events.messages import Decision, Experiment, Request, Reward
from stream_ts.events.settings import Arm, Holdout, Settings
from stream_ts.events.values import text
from stream_ts.offline.simulation.policy import Policy, Stage, Visitors, Wins

NAME = "stream_ts"


class EnginePolicy(Policy):
    """Runs, arms and segments are named by their numbers. Every decision is a try."""

    def __init__(self, stage: Stage, random: np.random.Generator, settings: Settings) -> None:
        super().__init__(stage, random)
        self.engine = Engine()
        self._settings = settings
        self._seed = settings.seed ^ int(random.integers(2**62))
        self._offered = np.zeros_like(stage.playing)
        numbers = range(max(*stage.playing.shape, stage.segments))
        self._numbers: dict[Any, int] = {str(number): number for number in numbers}
        self._names = np.array(list(self._numbers), object)

    def choose(self, visitors: Visitors) -> Array:
        stage, names = self.stage, self._names
        time, count = visitors.step * stage.traffic.step_ms, len(stage.traffic.positions)
        for run in np.flatnonzero((self._offered != stage.playing).any(axis=1)).tolist():
            self._feed([self._experiment(run)], time)
            self._offered[run] = stage.playing[run]

        size = len(visitors.run)
        ids = map(str, range(visitors.first, visitors.first + size))
        columns: list[Any] = [names[visitors.run].tolist(), ids]
        if stage.segments > 1 or count > 1:
            segments = names[visitors.segment].tolist() if stage.segments > 1 else [None] * size
            columns += [None] * size, segments, [count if count > 1 else None] * size
        requests = list(map(Request, *columns))
        if kinds := stage.worlds[0].features:
            for request, kind in zip(requests, visitors.segment.tolist(), strict=True):
                request.segment, request.features = None, kinds[kind]
        choices: list[Any] = self._feed(requests, time)
        if count > 1:
            choices = [slot for decision in choices for slot in decision.slate]
        arms = map(self._numbers.__getitem__, map(attrgetter("arm"), choices))
        return np.fromiter(arms, np.int64).reshape(size, count)

    def learn(self, step: int, wins: Wins) -> None:
        runs, arms = self._names[wins.run].tolist(), self._names[wins.arm].tolist()
        rewards = map(Reward, runs, wins.visitor.tolist(), arms, wins.amount.tolist())
        step_ms = self.stage.traffic.step_ms
        self._feed(list(rewards), step * step_ms + step_ms // 2)

    def _experiment(self, run: int) -> Experiment:
        names, given = self.stage.worlds[run].arms, self._settings.arm_map()
        arms = {
            str(arm): Arm(given.get(names[arm], Arm()).prior, self.stage.values[run, arm].item())
            for arm in np.flatnonzero(self.stage.playing[run])
        }
        fields = structs.asdict(self._settings)
        if holdout := self._settings.holdout:
            arm = str(names.index(text(holdout.arm)))
            fields["holdout"] = Holdout(arm, holdout.share) if arm in arms else None
        fields |= {"arms": arms, "seed": self._seed, "trial": "decision", "choose_on_reward": False}
        return Experiment(experiment=str(run), **fields)

    def _feed(self, events: list[Any], time: int) -> list[Decision]:
        size = len(events)
        outputs = self.engine.feed(Batch([None] * size, events, lambda _: {}, [time] * size))
        if outputs.rejects:
            raise StreamTsError(f"cannot simulate this: {outputs.rejects[0].message}")
        return outputs.decisions
