"""The worlds that both learners face. Each is a list of requests with every arm's true rate."""

import csv
import gzip
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit, logit

from stream_ts.compiled import Array

ROUND_S = 120
_AD_FEATURES = {"device": 3, "country": 12, "page": 8, "hour": 24, "browser": 5, "source": 50}


@dataclass
class World:
    """Requests come in rounds, two minutes apart. No reward is seen before its round ends."""

    features: list[dict[str, Any]]
    rates: Array  # By request and arm; NaN where the arm is not on offer.
    seed: int
    round_size: int
    mean_delay_s: float = 0.0
    window_s: float = 600.0
    arm_features: list[dict[str, Any]] = field(default_factory=list)

    def luck(self) -> tuple[Array, Array]:
        """For each request: it wins if its arm's rate is above the first; the second is when."""
        random = np.random.default_rng([self.seed, 1])
        count = len(self.features)
        return random.random(count), random.exponential(self.mean_delay_s, count)

    def regret(self, chosen: Array) -> float:
        """The expected wins lost against the best arm for each request."""
        got = self.rates[np.arange(len(chosen)), chosen]
        return float(np.sum(np.nanmax(self.rates, axis=1) - got))


def _column(cells: tuple[str, ...]) -> list[float] | list[str]:
    try:
        return [float(cell) for cell in cells]
    except ValueError:
        return list(cells)


def classes(path: Path, seed: int, most: int = 10_000) -> World:
    """A classification set whose last column is the class. Each class is an arm that pays 1."""
    with gzip.open(path, "rt") as lines:
        names, *rows = csv.reader(lines)
    order = np.random.default_rng(seed).permutation(len(rows))[:most]
    *columns, labels = zip(*(rows[at] for at in order), strict=True)
    values = zip(*map(_column, columns), strict=True)
    arms, right = np.unique(labels, return_inverse=True)
    features = [dict(zip(names[:-1], row, strict=True)) for row in values]
    return World(features, np.eye(len(arms))[right], seed, round_size=10)


def _by_rank(random: np.random.Generator, values: int, count: int) -> Array:
    chances = 1 / np.arange(1, values + 1)
    return random.choice(values, count, p=chances / chances.sum())


def _visitors(random: np.random.Generator, count: int) -> tuple[list[dict[str, Any]], list[Array]]:
    drawn = [_by_rank(random, values, count) for values in _AD_FEATURES.values()]
    rows = zip(*(map(str, column.tolist()) for column in drawn), strict=True)
    return [dict(zip(_AD_FEATURES, row, strict=True)) for row in rows], drawn


def ads(seed: int, pairs: float = 0.35, late: bool = False, count: int = 100_000) -> World:
    """Ten ads and six features, of which the first three change which ad is best by `pairs`."""
    random = np.random.default_rng(seed)
    features, drawn = _visitors(random, count)
    odds = np.tile(logit(0.04) + 0.2 * random.standard_normal(10), (count, 1))
    for at, (values, column) in enumerate(zip(_AD_FEATURES.values(), drawn, strict=True)):
        odds += 0.3 * random.standard_normal((values, 1))[column]
        odds += pairs * (at < 3) * random.standard_normal((values, 10))[column]
    if late:
        return World(features, expit(odds), seed, 100, mean_delay_s=1800, window_s=4 * 3600)
    return World(features, expit(odds), seed, 100)


def catalogue(seed: int, described: bool = True, days: int = 8, daily: int = 12_500) -> World:
    """Forty ads, of which the oldest ten are replaced each day.

    An ad's topic, format and price set most of its rate, and each device and country has its own
    taste in topics and formats. The rest is the ad's own.
    """
    random = np.random.default_rng(seed)
    count, arms = days * daily, 40 + 10 * (days - 1)
    features, (device, country, *_) = _visitors(random, count)
    topic, form = random.integers(8, size=arms), random.integers(3, size=arms)
    price = random.standard_normal(arms)
    normal = random.standard_normal
    odds = logit(0.04) + 0.3 * (normal(8)[topic] + normal(3)[form] - price) + 0.15 * normal(arms)
    odds = odds + 0.35 * (normal((12, 8))[country][:, topic] + normal((3, 3))[device][:, form])
    age = np.arange(arms) - 10 * (np.arange(count)[:, None] // daily)
    world = World(features, np.where((age >= 0) & (age < 40), expit(odds), np.nan), seed, 100)
    if described:
        world.arm_features = [
            {"topic": str(topic[arm]), "format": str(form[arm]), "price": 20 * 1.5 ** price[arm]}
            for arm in range(arms)
        ]
    return world
