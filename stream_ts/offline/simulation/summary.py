"""Means and standard errors of runs, in the shape that `simulate --json` prints."""

from typing import Any, NamedTuple

import numpy as np

from stream_ts.compiled import Array
from stream_ts.offline.simulation.baselines import EQUAL
from stream_ts.offline.simulation.loop import POINTS, Outcome
from stream_ts.offline.simulation.world import World

VERSION = 1


class Estimate(NamedTuple):
    """A mean and its standard error."""

    mean: float
    error: float


def estimate(samples: Array) -> Estimate:
    return Estimate(float(samples.mean()), float(samples.std(ddof=1) / len(samples) ** 0.5))


def ratio(above: Array, below: Array) -> Estimate:
    """The ratio of the means of paired samples, with its error by the delta method."""
    mean = float(above.mean() / below.mean())
    return Estimate(mean, estimate((above - mean * below) / below.mean()).error)


def summarise(
    worlds: list[World], outcomes: dict[str, list[Outcome]], seeds: int
) -> dict[str, Any]:
    """`worlds` has all the seeds of one test, then those of the next. A seed's tests are summed."""
    tests = len(worlds) // seeds
    visitors = sum(world.visitors for world in worlds) // seeds

    def by_seed(figures: list[Any]) -> Array:
        sums: Array = np.reshape(figures, (tests, seeds, -1)).sum(axis=0)
        return sums.squeeze()

    earned = {name: by_seed([run.earned for run in runs]) for name, runs in outcomes.items()}
    policies = {}
    for name, runs in outcomes.items():
        curves = by_seed([run.curve for run in runs])
        gain = ratio(earned[name] - earned[EQUAL], earned[EQUAL]) if earned[EQUAL].any() else None
        policies[name] = {
            "regret": estimate(curves[:, -1])._asdict(),
            "reward": estimate(earned[name])._asdict(),
            "over_equal_split": gain._asdict() if gain else None,
            "regret_curve": curves.mean(axis=0).tolist(),
            "split": _split(worlds, runs) if tests == 1 else _split_by_rank(worlds, runs),
        }
    return {
        "version": VERSION,
        "seeds": seeds,
        "tests": tests,
        "visitors": visitors,
        "curve_visitors": [round(visitors * point / POINTS) for point in range(1, POINTS + 1)],
        "policies": policies,
    }


def _split(worlds: list[World], runs: list[Outcome]) -> dict[str, float]:
    """Each arm's share of first positions."""
    shown = np.sum([run.shown[0] for run in runs], axis=0)
    return dict(zip(worlds[0].arms, (shown / shown.sum()).tolist(), strict=True))


def _split_by_rank(worlds: list[World], runs: list[Outcome]) -> dict[str, float]:
    """Tests have arms of their own, so these are pooled by how good they were at the start."""
    names = "best arm", "second best", "the rest"
    shown = np.zeros(len(names))
    for world, run in zip(worlds, runs, strict=True):
        _, rates, playing, _ = world.phases[0]
        ranked = run.shown[0, np.argsort(-rates[0] * playing * world.values * world.amounts)]
        shown += ranked[0], ranked[1:2].sum(), ranked[2:].sum()
    return dict(zip(names, (shown / shown.sum()).tolist(), strict=True))
