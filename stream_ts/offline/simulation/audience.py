"""A made-up audience whose features change which arm is best."""

from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from scipy.special import expit, logit

from stream_ts.offline.simulation.world import World

_VALUES: dict[str, tuple[Any, ...]] = {
    "device": ("phone", "tablet", "desktop"),
    "country": ("BR", "DE", "IN", "JP", "NG", "US"),
    "age": (20, 30, 40, 50, 60),
    "browser": ("chrome", "firefox", "safari"),
}
# Every kind of visitor. They are equally common.
KINDS = [dict(zip(_VALUES, kind, strict=True)) for kind in product(*_VALUES.values())]


def with_audience(world: World, strength: float, random: np.random.Generator) -> World:
    """Give each kind of visitor its own rates, as a segment.

    Device, country and age each move an arm's log odds by about `strength`. The browser does not.
    """
    phase = world.phases[0]
    odds = np.tile(logit(phase.rates[0]), (len(KINDS), 1))
    for name in ("device", "country"):
        tastes = strength * random.standard_normal((len(_VALUES[name]), len(world.arms)))
        odds += tastes[[_VALUES[name].index(kind[name]) for kind in KINDS]]
    ages = np.array([[kind["age"]] for kind in KINDS])
    odds += strength * random.standard_normal(len(world.arms)) * (ages - ages.mean()) / ages.std()
    return replace(world, phases=[phase._replace(rates=expit(odds))], features=KINDS)
