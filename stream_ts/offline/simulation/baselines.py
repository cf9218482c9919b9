"""Policies to compare with, in plain numpy. They share no learning code with the engine."""

from abc import abstractmethod

import numpy as np

from stream_ts.compiled import Array
from stream_ts.offline.simulation.policy import Maker, Policy, Stage, Visitors, Wins

EPSILON = 0.1
EQUAL = "equal split"


class Counting(Policy):
    """Counts a try as a loss at once, and turns it into a win when a reward comes.

    It takes no notice of positions or amounts, nor of segments unless `by_segment`.
    """

    def __init__(self, stage: Stage, random: np.random.Generator, by_segment: bool = False) -> None:
        super().__init__(stage, random)
        runs, arms = stage.playing.shape
        self._by_segment = by_segment
        self.tries, self.wins = np.zeros((2, runs, stage.segments if by_segment else 1, arms))

    @abstractmethod
    def scores(self, wins: Array, losses: Array, values: Array, visitors: int) -> Array:
        """A score for each visitor and arm. The highest is shown first."""

    def losses(self) -> Array:
        return self.tries - self.wins

    def choose(self, visitors: Visitors) -> Array:
        stage, losses = self.stage, self.losses()
        count, segments = len(stage.traffic.positions), visitors.segment * self._by_segment
        chosen = np.empty((len(segments), count), np.int64)
        bounds = np.searchsorted(visitors.run, np.arange(len(stage.worlds) + 1)).tolist()
        for run, playing in enumerate(stage.playing):
            here = slice(bounds[run], bounds[run + 1])
            if here.start == here.stop:
                continue
            (arms,) = playing.nonzero()
            cells = run, segments[here, None] if self._by_segment else 0, arms
            values = stage.values[run, arms]
            scores = self.scores(self.wins[cells], losses[cells], values, here.stop - here.start)
            ranking = (-scores).argsort()[:, :count] if count > 1 else scores.argmax(1)[:, None]
            chosen[here] = arms[ranking]
        np.add.at(self.tries, (visitors.run[:, None], segments[:, None], chosen), 1.0)
        return chosen

    def learn(self, step: int, wins: Wins) -> None:
        np.add.at(self.wins, (wins.run, wins.segment * self._by_segment, wins.arm), 1.0)


class Thompson(Counting):
    """The largest of one draw from each arm's Beta(1 + wins, 1 + losses)."""

    def scores(self, wins: Array, losses: Array, values: Array, visitors: int) -> Array:
        return values * self.random.beta(1 + wins, 1 + losses, (visitors, len(values)))


class EpsilonGreedy(Counting):
    """The arm with the best record, but a random one for a tenth of visitors."""

    def scores(self, wins: Array, losses: Array, values: Array, visitors: int) -> Array:
        noise = self.random.random((visitors, len(values)))
        greedy = values * (1 + wins) / (2 + wins + losses) * (1 + 1e-12 * noise)
        return np.where(self.random.random((visitors, 1)) < EPSILON, noise, greedy)


class EqualSplit(Counting):
    """A random arm."""

    def scores(self, wins: Array, losses: Array, values: Array, visitors: int) -> Array:
        return self.random.random((visitors, len(values)))


BASELINES: dict[str, Maker] = {
    "textbook Thompson": Thompson,
    "epsilon-greedy": EpsilonGreedy,
    EQUAL: EqualSplit,
}
