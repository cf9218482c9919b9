"""What a policy would have done on each row of a log."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from stream_ts.bandit.compiled import Array
from stream_ts.errors import StreamTsError
from stream_ts.offline.evaluation.trials import Trials

NO_CHOICE = -1


@dataclass
class Target:
    """On row i, the policy picks evenly among the arms `choices[picks[i]]`."""

    trials: Trials
    choices: list[tuple[int, ...]]
    picks: Array
    learned_from: int | None = None  # How many rows a learning policy saw the reward of.
    doubts: list[str] = field(default_factory=list)

    @cached_property
    def chances(self) -> csr_array:
        """For each of `choices`, the chance of each arm."""
        sizes = np.array([len(choice) for choice in self.choices])
        arms = [arm for choice in self.choices for arm in choice]
        return csr_array(
            (np.repeat(1 / sizes, sizes), arms, np.append(0, sizes.cumsum())),
            shape=(len(sizes), len(self.trials.arms)),
        )

    @cached_property
    def weights(self) -> Array:
        """Importance weights: how many of the policy's rows each logged row stands for."""
        rows = self.trials.rows
        found: Array = self.chances[self.picks, rows["arm"]] / rows["propensity"] * rows["weight"]
        return found

    @cached_property
    def traffic(self) -> Array:
        """How many rows the policy would have given each arm."""
        picked = np.bincount(self.picks, self.trials.rows["weight"], len(self.choices))
        return np.asarray(picked @ self.chances)


def uniform(trials: Trials) -> Target:
    return Target(trials, trials.offers, trials.rows["offer"])


def one_arm(trials: Trials, name: str) -> Target:
    arm = arm_number(trials, name)
    offered = np.array([arm in offer for offer in trials.offers])[trials.rows["offer"]]
    return single_choices(trials, np.where(offered, arm, NO_CHOICE))


def single_choices(trials: Trials, arms: Array) -> Target:
    """The policy that shows `arms[i]` on row i. Rows where it has nothing to show are left out."""
    stuck = arms == NO_CHOICE
    if stuck.all():
        raise StreamTsError("none of the policy's arms was eligible on any row of the log")
    if stuck.any():
        note = f"left out {stuck.sum():,} rows on which the policy had no eligible arm"
        trials = trials.without(stuck, note)
    return Target(trials, [(arm,) for arm in range(len(trials.arms))], arms[~stuck])


def arm_number(trials: Trials, name: str) -> int:
    if name not in trials.arms:
        raise StreamTsError(
            f"the policy shows the arm {name!r}, but the log says nothing of it: "
            f"its arms are {listed(trials.arms)}"
        )
    return trials.arms.index(name)


def listed(names: list[str], most: int = 10) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + more
