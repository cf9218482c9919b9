"""The figures that do not depend on the machine."""

import statistics
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.contextual import player, vowpal, worlds
from benchmarks.contextual.worlds import World
from benchmarks.tables import at_most, number, table
from stream_ts import Engine
from stream_ts.model.chooser import Chooser

_Maker = Callable[[int], World]
_BESIDE = ("World", "Vowpal Wabbit", "Its best setting", "stream_ts", "Ratio", "Target")
_DRAWS, _REQUESTS = 40_000, 4


def _ours(make: _Maker, seeds: int, learner: str = "contextual") -> float:
    made = map(make, range(seeds))
    return statistics.mean(world.regret(player.play(world, learner)[0]) for world in made)


def _beside(name: str, make: _Maker, seeds: int, target: float) -> tuple[float, list[str]]:
    theirs = dict.fromkeys(vowpal.SETTINGS, 0.0)
    for world in map(make, range(seeds)):
        for setting, options in vowpal.SETTINGS.items():
            theirs[setting] += world.regret(vowpal.play(world, options)[0]) / seeds
    best, ours = min(theirs, key=theirs.__getitem__), _ours(make, seeds)
    ratio = ours / theirs[best]
    return ratio, [
        name,
        number(theirs[best]),
        best,
        number(ours),
        f"{ratio:.2f}",
        at_most(ratio, target),
    ]


def sets(paths: list[Path], seeds: int) -> str:
    found = [
        _beside(path.name.partition(".")[0], partial(worlds.classes, path), seeds, 1.0)
        for path in paths
    ]
    mean = statistics.geometric_mean(ratio for ratio, _ in found)
    rows = [
        *(row for _, row in found),
        ["geometric mean", "", "", "", f"{mean:.2f}", at_most(mean, 0.6)],
    ]
    note = (
        f"Mistakes in up to 10,000 shuffled rows, with feedback every 10. Means of {seeds} seeds."
    )
    return table("Classification sets as bandits", _BESIDE, rows, note)


def ads(seeds: int) -> str:
    rows = [
        _beside("ads", worlds.ads, seeds, 0.7)[1],
        _beside("ads, clicks 30 minutes late", partial(worlds.ads, late=True), seeds, 0.5)[1],
    ]
    return table("Ads", _BESIDE, rows, f"Clicks lost in 100,000 requests. Means of {seeds} seeds.")


def _compared(title: str, other: str, pair: tuple[float, float], target: float, seeds: int) -> str:
    ratio = pair[1] / pair[0]
    row = [*map(number, pair), f"{ratio:.2f}", at_most(ratio, target)]
    note = f"Clicks lost in 100,000 requests. Means of {seeds} seeds."
    return table(title, (other, "Contextual", "Ratio", "Target"), [row], note)


def flat(seeds: int) -> str:
    make = partial(worlds.ads, pairs=0)
    pair = _ours(make, seeds, "adaptive"), _ours(make, seeds)
    return _compared("Ads where no feature matters", "Adaptive", pair, 1.25, seeds)


def catalogue(seeds: int) -> str:
    pair = _ours(partial(worlds.catalogue, described=False), seeds), _ours(worlds.catalogue, seeds)
    return _compared("Arms with features", "Without them", pair, 0.5, seeds)


def propensity(seeds: int) -> str:
    worst = 0.0
    for seed in range(seeds):
        world, engine = worlds.ads(seed, count=20_000), Engine()
        player.play(world, engine=engine)
        chooser = Chooser(engine.model(player.NAME))
        for features in world.features[:_REQUESTS]:
            made = (chooser.choose(str(draw), features=features) for draw in range(_DRAWS))
            for (_, logged), count in Counter((one.arm, one.propensity) for one in made).items():
                worst = max(worst, abs(count / _DRAWS - (logged or 0)))
    note = (
        f"Over {_DRAWS:,} draws for each of {seeds * _REQUESTS} requests, sampling error included."
    )
    row = [f"{worst:.4f}", at_most(worst, 0.01)]
    return table("Propensities", ("Largest gap from the frequency", "Target"), [row], note)
