"""Thompson sampling with other ways of counting an open decision (Vernade et al. 2017)."""

import numpy as np

from stream_ts.compiled import Array
from stream_ts.offline.simulation.baselines import Thompson
from stream_ts.offline.simulation.policy import Stage, Visitors, Wins


class TrueCurve(Thompson):
    """Counts it as the fraction of a try by which its click would truly have come."""

    def __init__(self, stage: Stage, random: np.random.Generator, window_ms: int) -> None:
        super().__init__(stage, random)
        curve = stage.traffic.arrived(1 + np.arange(stage.traffic.steps_inside(window_ms)))
        self._not_yet = 1 - curve / curve[-1]
        self._recent = np.zeros((len(curve), *self.tries.shape))
        self._step = 0

    def choose(self, visitors: Visitors) -> Array:
        self._step, before = visitors.step, self.tries.copy()
        chosen = super().choose(visitors)
        self._recent[self._step % len(self._recent)] = self.tries - before
        return chosen

    def losses(self) -> Array:
        ages = (self._step - 1 - np.arange(len(self._recent))) % len(self._recent)
        not_yet: Array = np.einsum("s,s...->...", self._not_yet[ages], self._recent)
        return np.asarray(np.maximum(self.tries - not_yet - self.wins, 0))


class WaitForWindow(TrueCurve):
    """Counts it as nothing, click included, until its window closes."""

    def __init__(self, stage: Stage, random: np.random.Generator, window_ms: int) -> None:
        super().__init__(stage, random, window_ms)
        self._not_yet[:-1] = 1
        self._held = np.zeros_like(self._recent)

    def learn(self, step: int, wins: Wins) -> None:
        np.add.at(self._held[:, :, 0], (wins.step % len(self._held), wins.run, wins.arm), 1.0)
        closing = self._held[(step + 1) % len(self._held)]
        self.wins += closing
        closing[:] = 0
