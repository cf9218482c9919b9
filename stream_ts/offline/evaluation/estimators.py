"""IPS, self-normalised IPS and the doubly robust estimate, with 95% intervals."""

import math
from typing import NamedTuple

import numpy as np

from stream_ts.compiled import Array
from stream_ts.offline.evaluation.reward_model import predict
from stream_ts.offline.evaluation.target import Target

_Z = 1.959964


class Estimate(NamedTuple):
    value: float
    low: float
    high: float

    def reaching(self, value: float) -> "Estimate":
        """This interval, stretched to hold another estimate of the same thing."""
        return Estimate(value, min(self.low, value), max(self.high, value))


def logged(target: Target) -> Estimate:
    """The mean reward that the logging policy earned."""
    return _weighted_mean(target.trials.rows, target.trials.rows["weight"])


def ips(target: Target) -> Estimate:
    rows = target.trials.rows
    plain, shares = rows["weight"] / rows["weight"].sum(), target.weights / rows["weight"].sum()
    value = shares @ rows["reward"]
    return _interval(rows, value, shares, shares * rows["reward"] - plain * value)


def snips(target: Target) -> Estimate:
    return _weighted_mean(target.trials.rows, target.weights)


def doubly_robust(target: Target) -> Estimate:
    """The reward model's estimate, plus each arm's weighted mean error in the policy's proportions.

    Where an arm was all but not shown, its rows weigh as 1 / sqrt(propensity) (after Hadad
    et al. 2021), so that the estimate leans on the stretches in which it was.
    """
    rows = target.trials.rows
    of_logged, of_policy = predict(target)
    plain = rows["weight"] / rows["weight"].sum()
    stratum, weights = target.strata[rows["arm"]], target.steadied
    wanted = np.bincount(target.strata, target.traffic) / rows["weight"].sum()
    found = np.bincount(stratum, weights, len(wanted))
    scale = np.divide(wanted, found, out=np.zeros(len(wanted)), where=found > 0)
    shares = weights * scale[stratum]

    errors, direct = rows["reward"] - of_logged, plain @ of_policy
    terms = shares * errors + plain * (of_policy - direct - shares @ errors)
    value, blind = direct + shares @ errors, wanted[found == 0].sum()
    return _interval(rows, value, shares, terms, blind, thin=bool((weights < target.weights).any()))


def _weighted_mean(rows: Array, weights: Array) -> Estimate:
    shares = weights / weights.sum()
    value = shares @ rows["reward"]
    return _interval(rows, value, shares, shares * (rows["reward"] - value))


def _interval(
    rows: Array, value: float, shares: Array, terms: Array, blind: float = 0, thin: bool = False
) -> Estimate:
    """A score interval: like Wilson's, it lets the variance follow the mean that is being tested.

    So it leans away from zero when wins are few. `shares` are the rewards' weights in the estimate,
    `terms` the rows' parts in its error, and `blind` the share of traffic with no row behind it.

    The tested mean differs from the estimate equally in every row or, if some are `thin`, mostly in
    the heavy ones: an arm that was dropped for bad luck is where the estimate is likeliest wrong.
    """
    rewards = rows["reward"]
    variance = np.square(np.bincount(rows["decision"], terms / np.sqrt(rows["count"]))).sum()
    mean = np.average(rewards, weights=rows["count"])
    least, most = min(0, rewards.min()), max(1, rewards.max())
    if ((rewards == 0) | (rewards == 1)).all():
        slope, curve = 1 - 2 * min(max(value, 0), 1), 1
    else:
        spread = rewards - mean
        slope, curve = rows["count"] @ spread**3 / (rows["count"] @ spread**2 or 1), 0
    # Solve d^2 = z^2 (variance + sum(shares^2 (slope e - curve e^2))), where e = d * shifts.
    squares = shares**2 / rows["count"]
    shifts = shares / rows["count"] / squares.sum() if thin else np.ones(len(shares))
    a, b = 1 + _Z**2 * curve * (squares @ shifts**2), _Z**2 * slope * (squares @ shifts) / 2
    reach = math.sqrt(b * b + a * _Z**2 * variance)
    low = value + (b - reach) / a - blind * max(0, mean - least)
    high = value + (b + reach) / a + blind * max(0, most - mean)
    if curve:
        high = min(high, max(1, value))
    if least == 0:
        low = max(low, min(0, value))
    return Estimate(float(value), float(low), float(high))
