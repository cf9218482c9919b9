"""Play policies against worlds. All of them meet the same visitors, with the same luck."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from stream_ts.compiled import Array
from stream_ts.offline.files import Progress, unreported
from stream_ts.offline.simulation.policy import NO_WINS, Maker, Stage, Visitors, Wins
from stream_ts.offline.simulation.world import Traffic, World

# Regret is recorded at this many points of a run.
POINTS = 50
# How many runs are played side by side, unless their steps would have more visitors than this.
_RUNS, _VISITORS = 64, 4096


@dataclass
class Outcome:
    """How one policy did in one run. Rewards are the expected ones, given the arms it showed.

    `curve` is the regret so far at each of the POINTS. `shown[position, arm]` counts choices, and
    `shown_last` those of the run's last tenth.
    """

    earned: float
    curve: Array
    shown: Array
    shown_last: Array

    @property
    def regret(self) -> float:
        return float(self.curve[-1])


def simulate(
    worlds: list[World],
    traffic: Traffic,
    policies: Mapping[str, Maker],
    window_ms: int,
    seed: int = 0,
    progress: Progress = unreported,
) -> dict[str, list[Outcome]]:
    """Each policy's outcome in each world. A reward later than the window reaches none of them."""
    outcomes: dict[str, list[Outcome]] = {name: [] for name in policies}
    together = max(1, min(_RUNS, _VISITORS // traffic.batch))
    served, total = 0, sum(world.visitors for world in worlds)
    for first in range(0, len(worlds), together):
        random = np.random.default_rng([seed, first])
        truth = _Truth(worlds[first : first + together], traffic, window_ms, random)
        players = {
            name: _Player(truth, maker, np.random.default_rng([seed, first, *name.encode()]))
            for name, maker in policies.items()
        }
        for step in range(truth.steps.max()):
            visitors = truth.arrive(step)
            for player in players.values():
                player.play(visitors)
            served += len(visitors.run)
            progress(served / total)
        for name, player in players.items():
            outcomes[name] += player.outcomes()
    return outcomes


class _Truth:
    """The worlds at one step, as arrays with a row for each run, and that step's luck."""

    def __init__(
        self, worlds: list[World], traffic: Traffic, window_ms: int, random: np.random.Generator
    ) -> None:
        runs, arms = len(worlds), max(len(world.arms) for world in worlds)
        segments = len(worlds[0].phases[0].rates)
        values, self.amounts = np.zeros((2, runs, arms))
        self.stage = Stage(worlds, traffic, segments, values, np.zeros((runs, arms), bool))
        self.rates, self.best = np.zeros((runs, segments, arms)), np.zeros((runs, segments))
        self.tracked = np.ones(runs, bool)
        self._changes = defaultdict(list)
        for run, world in enumerate(worlds):
            values[run, : len(world.arms)] = world.values
            self.amounts[run, : len(world.arms)] = world.amounts
            for phase in world.phases:
                self._changes[phase.start // traffic.batch].append((run, phase))
        self.worth = values * self.amounts
        self._visitors = np.array([world.visitors for world in worlds])
        self.steps = -(-self._visitors // traffic.batch)
        inside = min(traffic.steps_inside(window_ms), self.steps.max())
        self._curve = traffic.arrived(np.arange(1, inside + 1))
        self._random, self._served = random, 0

    def arrive(self, step: int) -> Visitors:
        stage, traffic, random = self.stage, self.stage.traffic, self._random
        for run, (_, rates, playing, tracked) in self._changes.get(step, ()):
            self.tracked[run] = tracked
            self.rates[run, :, : len(playing)], stage.playing[run, : len(playing)] = rates, playing
            ranked = -np.sort(-self.rates[run] * self.worth[run] * stage.playing[run])
            self.best[run] = ranked[:, : len(traffic.positions)] @ sorted(traffic.positions)[::-1]
        sizes = np.clip(self._visitors - step * traffic.batch, 0, traffic.batch)
        runs = np.repeat(np.arange(len(sizes)), sizes)
        visitors = Visitors(
            step, self._served, runs, random.integers(stage.segments, size=len(runs))
        )
        self._served += len(runs)
        shape = len(runs), len(traffic.positions)
        self._luck, self._patience = random.random((2, *shape))
        self._size = random.lognormal(-(traffic.spread**2) / 2, traffic.spread, shape)
        return visitors

    def respond(self, visitors: Visitors, arms: Array) -> tuple[Array, Wins]:
        """What each visitor is expected to bring, and the rewards that really follow."""
        step, first, run, segment = visitors
        chances = self.rates[run[:, None], segment[:, None], arms] * self.stage.traffic.positions
        won = (self._luck < chances).nonzero()
        who, arm, lag = won[0], arms[won], np.searchsorted(self._curve, self._patience[won])
        amount = self.amounts[run[who], arm] * self._size[won]
        steps = np.full(len(who), step)
        wins = Wins(step + lag, steps, first + who, run[who], segment[who], arm, amount)
        expected = (chances * self.worth[run[:, None], arms]).sum(axis=1)
        return expected, wins.where(lag < len(self._curve))


class _Player:
    """One policy, its score so far, and the rewards that are on their way to it."""

    def __init__(self, truth: _Truth, maker: Maker, random: np.random.Generator) -> None:
        self._truth, self._policy, self._coming = truth, maker(truth.stage, random), NO_WINS
        runs, arms = truth.worth.shape
        self._earned, self._regret = np.zeros(runs), np.zeros((runs, POINTS))
        self._shown = np.zeros((runs, 2, len(truth.stage.traffic.positions), arms), np.int64)

    def play(self, visitors: Visitors) -> None:
        truth, (step, _, run, segment) = self._truth, visitors
        arms = self._policy.choose(visitors)
        expected, wins = truth.respond(visitors, arms)
        runs = len(truth.steps)
        point = np.minimum(((step + 1) * POINTS - 1) // truth.steps, POINTS - 1)
        self._earned += np.bincount(run, expected, runs)
        lost = np.bincount(run, truth.best[run, segment] - expected, runs)
        self._regret[np.arange(runs), point] += lost
        is_last = (point >= 0.9 * POINTS).astype(int)[run, None]
        np.add.at(self._shown, (run[:, None], is_last, np.arange(arms.shape[1]), arms), 1)

        coming = self._coming.plus(wins)
        due = coming.due == step
        self._policy.learn(step, coming.where(due & truth.tracked[coming.run]))
        self._coming = coming.where(~due)

    def outcomes(self) -> list[Outcome]:
        rows = zip(self._truth.stage.worlds, self._earned, self._regret, self._shown, strict=True)
        return [
            Outcome(float(earned), regret.cumsum(), shown.sum(0)[:, :arms], shown[1, :, :arms])
            for world, earned, regret, shown in rows
            for arms in [len(world.arms)]
        ]
