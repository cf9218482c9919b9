"""A scenario's figures, each beside its target, as a Markdown table."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from benchmarks.tables import grid
from stream_ts.compiled import Array
from stream_ts.events.settings import Settings
from stream_ts.offline.simulation.engine_policy import NAME, EnginePolicy
from stream_ts.offline.simulation.loop import Outcome, simulate
from stream_ts.offline.simulation.policy import Maker
from stream_ts.offline.simulation.summary import estimate, ratio
from stream_ts.offline.simulation.world import Traffic, World


@dataclass
class Sheet:
    """Each scenario is run with at least `seeds` seeds, which `seed` picks."""

    seeds: int
    seed: int
    rows: list[list[str]] = field(default_factory=list)
    missed: int = 0

    def randoms(self, times: int = 1) -> list[np.random.Generator]:
        """One generator for each run's world."""
        return np.random.default_rng(self.seed).spawn(self.seeds * times)

    def play(
        self, worlds: list[World], traffic: Traffic, rivals: Mapping[str, Maker], **given: Any
    ) -> dict[str, list[Outcome]]:
        """Run the engine, with default settings but for those given, against its rivals."""
        settings = Settings(arms=list(worlds[0].arms), **given)
        policies: dict[str, Maker] = {NAME: partial(EnginePolicy, settings=settings), **rivals}
        return simulate(worlds, traffic, policies, settings.window_ms(), self.seed)

    def add(
        self, case: str, figure: str, measured: str, target: str = "", met: bool = True
    ) -> None:
        self.missed += not met
        verdict = ("met" if met else "**missed**") if target else ""
        self.rows.append([case, figure, measured, target, verdict])

    def add_share(self, case: str, figure: str, happened: Array) -> None:
        """Of something that may happen in a twentieth of the runs."""
        measured = f"{happened.sum():.0f} of {len(happened)} runs"
        self.add(case, figure, measured, "at most 5%", happened.mean() <= 0.05)

    def regrets(
        self, case: str, outcomes: dict[str, list[Outcome]], most: Mapping[str, float] | None = None
    ) -> None:
        """The engine's regret, then each rival's, with the engine's as a multiple of it."""
        ours = regrets(outcomes[NAME])
        self.add(case, f"regret of {NAME}", spread(ours))
        for name in list(outcomes)[1:]:
            theirs, limit = regrets(outcomes[name]), (most or {}).get(name)
            times = ratio(ours, theirs)
            self.add(
                "",
                f"regret of {name}",
                f"{spread(theirs)}; {NAME} has {times.mean:.2f}x ± {times.error:.2f}",
                f"at most {limit}x" if limit else "",
                limit is None or times.mean <= limit,
            )

    def markdown(self) -> str:
        return grid(["Case", "Figure", "Measured", "Target", "Verdict"], self.rows)


def regrets(outcomes: list[Outcome]) -> Array:
    return np.array([outcome.regret for outcome in outcomes])


def spread(samples: Array) -> str:
    found = estimate(samples)
    return f"{found.mean:,.0f} ± {found.error:,.0f}"
