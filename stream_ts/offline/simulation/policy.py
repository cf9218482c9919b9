"""What a policy sees and does. It plays many runs side by side, to share a step's cost."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from stream_ts.compiled import Array
from stream_ts.offline.simulation.world import Traffic, World


class Stage(NamedTuple):
    """The runs that are played together. `values` and `playing` have a row for each."""

    worlds: list[World]
    traffic: Traffic
    segments: int
    values: Array
    playing: Array


class Visitors(NamedTuple):
    """One step's visitors, in order of run. Their ids count up from `first`."""

    step: int
    first: int
    run: Array
    segment: Array


class Wins(NamedTuple):
    """Rewards, each with the step and the visitor that earned it, and the step it is `due` in."""

    due: Array
    step: Array
    visitor: Array
    run: Array
    segment: Array
    arm: Array
    amount: Array

    def where(self, chosen: Array) -> "Wins":
        return Wins(*(column[chosen] for column in self))

    def plus(self, more: "Wins") -> "Wins":
        return Wins(*map(np.concatenate, zip(self, more, strict=True)))


NO_WINS = Wins(*[np.empty(0, np.int64)] * len(Wins._fields))


class Policy(ABC):
    def __init__(self, stage: Stage, random: np.random.Generator) -> None:
        self.stage, self.random = stage, random

    @abstractmethod
    def choose(self, visitors: Visitors) -> Array:
        """A row of arms for each visitor, one for each position."""

    @abstractmethod
    def learn(self, step: int, wins: Wins) -> None:
        """Hear of the rewards that came during a step."""


Maker = Callable[[Stage, np.random.Generator], Policy]
