"""What a policy would have done on each row of a log."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from stream_ts.compiled import Array
from stream_ts.errors import StreamTsError
from stream_ts.offline.evaluation.trials import Trials
from stream_ts.offline.wording import listed

NO_CHOICE = -1
_OWN_STRATUM_ROWS = 30


@dataclass
class Target:
    """On row i, the policy picks evenly among the arms `choices[picks[i]]`."""

    trials: Trials
    choices: list[tuple[int, ...]]
    picks: Array
    learned_from: int | None = None  # How many rows a learning policy saw the reward of.

    @cached_property
    def chances(self) -> csr_array:
        """For each of `choices`, the chance of each arm."""
        sizes = np.array([len(choice) for choice in self.choices])
        arms = [arm for choice in self.choices for arm in choice]
        return csr_array(
            (1 / np.repeat(sizes, sizes), arms, np.append(0, sizes.cumsum())),
            shape=(len(sizes), len(self.trials.arms)),
        )

    @cached_property
    def weights(self) -> Array:
        """Importance weights: how many of the policy's rows each logged row stands for."""
        rows = self.trials.rows
        found: Array = self.chances[self.picks, rows["arm"]] / rows["propensity"] * rows["weight"]
        return found

    @cached_property
    def steadied(self) -> Array:
        """The weights, but growing only with the root of the propensity where that is thin."""
        thinness = self.trials.rows["propensity"] / self.trials.thin_propensity()
        found: Array = self.weights * np.sqrt(np.minimum(1, thinness))
        return found

    @cached_property
    def strata(self) -> Array:
        """For each arm, its number plus 1; or 0 if the policy shows it too seldom to tell."""
        return np.where(self.traffic >= _OWN_STRATUM_ROWS, np.arange(len(self.traffic)) + 1, 0)

    @cached_property
    def traffic(self) -> Array:
        """How many rows the policy would have given each arm."""
        picked = np.bincount(self.picks, self.trials.rows["weight"], len(self.choices))
        return np.asarray(picked @ self.chances)


def uniform(trials: Trials) -> Target:
    offers = np.array(
        [number if offer else NO_CHOICE for number, offer in enumerate(trials.offers)]
    )
    return _choosing(trials, trials.offers, offers[trials.rows["offer"]])


def one_arm(trials: Trials, name: str) -> Target:
    arm = arm_number(trials, name)
    offered = np.array([arm in offer for offer in trials.offers])[trials.rows["offer"]]
    return single_choices(trials, np.where(offered, arm, NO_CHOICE))


def single_choices(trials: Trials, arms: Array) -> Target:
    """The policy that shows `arms[i]` on row i."""
    return _choosing(trials, [(arm,) for arm in range(len(trials.arms))], arms)


def _choosing(trials: Trials, choices: list[tuple[int, ...]], picks: Array) -> Target:
    stuck = picks == NO_CHOICE
    if stuck.all():
        raise StreamTsError("none of the policy's arms was eligible on any row of the log")
    if stuck.any():
        note = f"left out {stuck.sum():,} rows on which the policy had no eligible arm"
        trials = trials.without(stuck, note)
    return Target(trials, choices, picks[~stuck])


def arm_number(trials: Trials, name: str) -> int:
    if name not in trials.arms:
        raise StreamTsError(
            f"the policy shows the arm {name!r}, but the log says nothing of it: "
            f"its arms are {listed(trials.arms)}"
        )
    return trials.arms.index(name)
