"""Logistic regression with a Gaussian for each weight, updated by matching moments.

The update is that of Graepel, Candela, Borchert and Herbrich (2010), except that a weight's
evidence (its *site*) is kept apart from its prior, so the prior's width can change at any time.
"""

import math

import numpy as np

from stream_ts.arrays import NONE
from stream_ts.compiled import Array, Record, kernel
from stream_ts.learners.contextual.drift import note_error
from stream_ts.learners.contextual.fields import differs
from stream_ts.learners.contextual.table import claim, publish

_MOST_ODDS = 30.0


@kernel
def damping(variance: float) -> float:
    """By what doubt in the log odds draws the mean rate toward a half (MacKay, 1992)."""
    return 1 / math.sqrt(1 + math.pi / 8 * variance)


@kernel
def rate_of(odds: float) -> float:
    return 1 / (1 + math.exp(-min(max(odds, -_MOST_ODDS), _MOST_ODDS)))


@kernel
def slope_and_bend(
    odds: float, variance: float, tries: float, reward: float
) -> tuple[float, float]:
    """The derivative of an outcome's log likelihood by the mean log odds, and minus the second.

    A reward with no tries pays for a try that was learned as a loss. In log odds that is a straight
    line, so it moves the means and leaves the variances.
    """
    damped = damping(variance)
    rate = rate_of(damped * odds)
    bend = damped * damped * rate * (1 - rate)
    outcomes = max(tries, abs(reward))
    if outcomes <= 1:
        return damped * (reward - tries * rate), tries * bend
    # Many outcomes at once would overshoot, so take the curve where they lead if that is steeper.
    seen = min(abs(reward) / outcomes, 0.5) if reward < outcomes / 2 else 1 - reward / outcomes
    steepest = max(bend, damped * damped * seen * (1 - seen) / 2)
    crowding = 1 + (outcomes - 1) * steepest * variance
    return damped * (reward - tries * rate) / crowding, tries * steepest / crowding


@kernel
def observe(
    state: Record, weights: Record, terms: Array, arm_id: int, tries: float, reward: float
) -> float:
    """Learn that `tries` brought `reward` in all. Returns the rate that was expected."""
    places, sites, groups = claim(state, weights, terms, arm_id), state.sites, state.groups
    priors = np.empty((len(terms), 2))
    odds = variance = differing = 0.0
    for index in range(len(terms)):
        term, mean = terms[index], 0.0
        doubt = float(groups[np.uint32(term.group)].width)
        if places[index] != NONE:
            site = sites[np.uint64(places[index])]
            doubt /= 1 + doubt * site.precision
            mean = doubt * site.pull
        priors[index, 0], priors[index, 1] = mean, doubt
        odds += term.x * mean
        variance += term.x * term.x * doubt
        differing += term.x * mean * differs(term.group)

    slope, bend = slope_and_bend(odds, variance, tries, reward)
    note_error(state, differing, slope, bend)
    for index in range(len(terms)):
        if places[index] != NONE:
            x, site = terms[index].x, sites[np.uint64(places[index])]
            kept = 1 / max(1 - priors[index, 1] * x * x * bend, 1e-6)
            site.precision += x * x * bend * kept
            site.pull += (x * x * bend * priors[index, 0] + x * slope) * kept
            if weights.widths[site.group] > 0:
                publish(weights, places[index], site, groups[site.group].width)
    return rate_of(damping(variance) * odds)
