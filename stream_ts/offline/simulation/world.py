"""What is true in a simulation: the arms' rates as time goes on, and how visitors behave."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammainc, ndtr

from stream_ts.compiled import Array

_TAIL_SIGMA = 1.5
# A new arm's rate has a standard deviation of about half the mean.
_RATE_SHAPE = 4
_TREND_STEPS = 200

# The share of rewards that have come by each age, in units of the mean delay.
DELAYS: dict[str, Callable[[Array], Array]] = {
    "none": np.ones_like,
    "exponential": lambda age: -np.expm1(-age),
    "long-tailed": lambda age: ndtr(np.log(age) / _TAIL_SIGMA + _TAIL_SIGMA / 2),
    "two-humped": lambda age: (-np.expm1(-age / 0.1) + gammainc(16, 16 * age / 1.9)) / 2,
}


class Phase(NamedTuple):
    """From this visitor on, `rates[segment, arm]` hold, and the `playing` arms are on offer.

    Unless it is `tracked`, the rewards that come during it reach no policy.
    """

    start: int
    rates: Array
    playing: Array
    tracked: bool = True


@dataclass(frozen=True)
class World:
    """One run. A win brings `amounts[arm]` on average, each unit of it worth `values[arm]`."""

    arms: list[str]
    visitors: int
    phases: list[Phase]
    values: Array
    amounts: Array
    # What each row of rates has for features, if requests carry those in place of a segment.
    features: Sequence[dict[str, Any]] = ()

    @classmethod
    def steady(cls, rates: Array, visitors: int, arms: list[str] | None = None) -> "World":
        """Rates that never change: one row of them, or a row for each segment."""
        rates = np.atleast_2d(rates)
        ones = np.ones(rates.shape[1])
        names = arms or [str(arm) for arm in range(len(ones))]
        return cls(names, visitors, [Phase(0, rates, ones > 0)], ones, ones)

    def with_drift(self, every: int, random: np.random.Generator) -> "World":
        """Shuffle the rates among the arms after each `every` visitors."""
        _, rates, playing, _ = self.phases[0]
        later = [
            Phase(start, random.permutation(rates, axis=1), playing)
            for start in range(every, self.visitors, every)
        ]
        return replace(self, phases=[self.phases[0], *later])

    def with_churn(self, every: int, random: np.random.Generator, mean: float) -> "World":
        """After each `every` visitors, replace a random arm by a new one of about `mean` rate."""
        starts = range(every, self.visitors, every)
        mean = min(max(mean, 1e-9), 1 - 1e-9)
        shape = len(self.phases[0].rates), len(starts)
        fresh = random.beta(_RATE_SHAPE, _RATE_SHAPE * (1 - mean) / mean, shape)
        changed = {phase.start: np.hstack([phase.rates, fresh]) for phase in self.phases}
        arrivals = {start: arm for arm, start in enumerate(starts, len(self.arms))}
        rates, playing, phases = changed[0], np.pad(self.phases[0].playing, (0, len(starts))), []
        for start in sorted(changed.keys() | arrivals.keys()):
            rates, playing = changed.get(start, rates), playing.copy()
            if start in arrivals:
                playing[random.choice(np.flatnonzero(playing))] = False
                playing[arrivals[start]] = True
            phases.append(Phase(start, rates, playing))
        return World(
            self.arms + [f"new {number}" for number in range(1, len(starts) + 1)],
            self.visitors,
            phases,
            np.pad(self.values, (0, len(starts)), "mean"),
            np.pad(self.amounts, (0, len(starts)), "mean"),
            self.features,
        )

    def with_trend(self, last_factor: float) -> "World":
        """All rates grow or fall steadily, to `last_factor` times their own by the end."""
        starts = range(0, self.visitors, -(-self.visitors // _TREND_STEPS))
        return self._changed(
            starts, lambda at: _scaled(at, last_factor ** (at.start / self.visitors))
        )

    def with_sale(self, visitors: range, factor: float) -> "World":
        """All rates are multiplied by `factor` for these visitors."""
        return self._during(visitors, lambda phase: _scaled(phase, factor))

    def with_outage(self, visitors: range) -> "World":
        """No reward is reported while these visitors come."""
        return self._during(visitors, lambda phase: phase._replace(tracked=False))

    def _during(self, visitors: range, change: Callable[[Phase], Phase]) -> "World":
        ends = visitors.start, visitors.stop
        return self._changed(
            ends, lambda phase: change(phase) if phase.start in visitors else phase
        )

    def _changed(self, cuts: Iterable[int], change: Callable[[Phase], Phase]) -> "World":
        """Start a phase at each of the `cuts` too, and then change every phase."""
        starts = [phase.start for phase in self.phases]
        phases = [
            change(self.phases[bisect_right(starts, start) - 1]._replace(start=start))
            for start in sorted({*starts, *cuts})
        ]
        return replace(self, phases=phases)


def _scaled(phase: Phase, factor: float) -> Phase:
    return phase._replace(rates=np.minimum(phase.rates * factor, 1))


@dataclass(frozen=True)
class Traffic:
    """Visitors come in steps of `batch`, and every policy hears of rewards between steps.

    `positions` is how often each position of a slate is seen. Amounts are log-normal, with
    `spread` as their sigma.
    """

    batch: int = 100
    step_ms: int = 30_000
    delay: str = "none"
    mean_delay_ms: int = 120_000
    positions: tuple[float, ...] = (1.0,)
    spread: float = 0.0

    def arrived(self, steps: Array) -> Array:
        """The share of rewards that have come so many steps after their decision."""
        return DELAYS[self.delay](steps * (self.step_ms / self.mean_delay_ms))

    def steps_inside(self, window_ms: int) -> int:
        """In how many steps a decision can be paid. A reward is stamped with its step's middle."""
        return -((self.step_ms // 2 - window_ms) // self.step_ms)
