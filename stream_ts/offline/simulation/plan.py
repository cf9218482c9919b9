"""What a user asked to simulate, checked and turned into worlds and policies."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from stream_ts import limits
from stream_ts.errors import StreamTsError
from stream_ts.events.settings import Arm, Settings
from stream_ts.events.values import text
from stream_ts.offline.files import Progress
from stream_ts.offline.simulation.audience import with_audience
from stream_ts.offline.simulation.baselines import BASELINES
from stream_ts.offline.simulation.engine_policy import NAME, EnginePolicy
from stream_ts.offline.simulation.loop import simulate
from stream_ts.offline.simulation.policy import Maker
from stream_ts.offline.simulation.summary import summarise
from stream_ts.offline.simulation.world import Traffic, World

MOST_VISITORS = 10**10
MOST_CHANGES = 1000


@dataclass(frozen=True)
class Plan:
    """Each test is run with every seed. Churn and drift come at these intervals, if not 0.

    `trend` is what all rates are multiplied by at the end. A sale or an outage lasts from one time
    to another.
    """

    tests: list[World]
    traffic: Traffic
    settings: Settings
    seeds: int
    seed: int = 0
    churn_ms: int = 0
    drift_ms: int = 0
    trend: float = 1.0
    sale_ms: tuple[int, int] | None = None
    sale_factor: float = 2.0
    outage_ms: tuple[int, int] | None = None
    audience: float = 0.0

    def __post_init__(self) -> None:
        if self.visitors > MOST_VISITORS:
            raise StreamTsError(
                f"that is {self.visitors:,} visitors over all seeds, and the limit is "
                f"{MOST_VISITORS:,}: lower --visitors or --seeds"
            )
        if self.traffic.steps_inside(self.settings.window_ms()) < 1:
            raise StreamTsError(
                f"feedback comes every {self.traffic.step_ms / 1000:g} s, too late for a window "
                f"of {self.settings.window}: lower --batch or raise --per-minute"
            )
        for test in self.tests:
            self._check(test)

    @property
    def visitors(self) -> int:
        return self.seeds * sum(test.visitors for test in self.tests)

    def share_too_late(self) -> float:
        """Of all rewards, those that come after the window."""
        steps = self.traffic.steps_inside(self.settings.window_ms())
        return float(1 - self.traffic.arrived(np.array([steps]))[0])

    def run(self, progress: Progress) -> dict[str, Any]:
        """The summary. `progress` is told what share of the visitors have come."""
        # Runs of like length are played side by side.
        tests = sorted(map(self._configured, self.tests), key=lambda test: test.visitors)
        random = np.random.default_rng(self.seed)
        worlds = [self._changing(test, random) for test in tests for _ in range(self.seeds)]
        engine: Maker = partial(EnginePolicy, settings=self.settings)
        policies = {NAME: engine, **BASELINES}
        window_ms = self.settings.window_ms()
        outcomes = simulate(worlds, self.traffic, policies, window_ms, self.seed, progress)
        return summarise(worlds, outcomes, self.seeds)

    def _check(self, test: World) -> None:
        holdout, count = self.settings.holdout, len(self.traffic.positions)
        if holdout and text(holdout.arm) not in test.arms:
            raise StreamTsError(f"the holdout's arm {holdout.arm!r} has no rate: give it one")
        playing = int(self._configured(test).phases[0].playing.sum())
        if playing < count or count > limits.SLATE_LENGTH:
            raise StreamTsError(
                f"cannot fill {count} position(s) from {playing} arm(s) that are not paused; "
                f"a slate has at most {limits.SLATE_LENGTH}"
            )
        for option, interval_ms in ("--churn", self.churn_ms), ("--drift", self.drift_ms):
            if interval_ms and test.visitors > MOST_CHANGES * self._visitors_in(interval_ms):
                raise StreamTsError(
                    f"{option} would change the arms more than {MOST_CHANGES:,} times in a run: "
                    "make it longer, or lower --visitors"
                )

        for option, span in ("--sale", self.sale_ms), ("--outage", self.outage_ms):
            if span and self._visitors_during(span).start >= test.visitors:
                minutes = test.visitors / self.traffic.batch * self.traffic.step_ms / 60_000
                raise StreamTsError(
                    f"{option} starts after the run's {minutes:,.0f} minutes: start it earlier, "
                    "or raise --visitors"
                )

    def _visitors_during(self, span_ms: tuple[int, int]) -> range:
        return range(*(self._visitors_in(time) if time else 0 for time in span_ms))

    def _visitors_in(self, interval_ms: int) -> int:
        return max(1, round(interval_ms / self.traffic.step_ms * self.traffic.batch))

    def _configured(self, test: World) -> World:
        """With the values and pauses that the settings give to arms of these names."""
        given = self.settings.arm_map()
        arms = [given.get(name, Arm()) for name in test.arms]
        phase = test.phases[0]._replace(playing=np.array([not arm.paused for arm in arms]))
        return replace(test, phases=[phase], values=np.array([arm.value for arm in arms]))

    def _changing(self, world: World, random: np.random.Generator) -> World:
        mean = float(world.phases[0].rates.mean())
        if self.audience:
            world = with_audience(world, self.audience, random)
        if self.drift_ms:
            world = world.with_drift(self._visitors_in(self.drift_ms), random)
        if self.churn_ms:
            world = world.with_churn(self._visitors_in(self.churn_ms), random, mean)
        if self.trend != 1:
            world = world.with_trend(self.trend)
        if self.sale_ms:
            world = world.with_sale(self._visitors_during(self.sale_ms), self.sale_factor)
        if self.outage_ms:
            world = world.with_outage(self._visitors_during(self.outage_ms))
        return world
