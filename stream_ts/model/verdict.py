"""Whether an experiment has found its answer, by tests that hold however often they are read.

The leader is compared with each rival period by period (Mantel and Haenszel), so that a trend which
they share is no evidence. The bounds are Robbins' normal mixture confidence sequence, at 3%.
"""

import numpy as np

from stream_ts.compiled import Array
from stream_ts.learners.comparing import contrast, radius

# The learner must be this sure of the winner too, since it knows if arms have changed of late.
# Without periods, only the learner can allow for a trend, so it must be surer.
_LIKELY, _LIKELY_WITHOUT_PERIODS = 0.8, 0.99
# A gap of less than this share of the leader's reward is no difference.
_MARGIN = 0.05


def verdict(
    evidence: Array, posteriors: Array, p_best: list[float], history: tuple[Array, Array] | None
) -> str:
    """`history` is the periods and their tallies. A segment has none."""
    (playing,) = np.nonzero(posteriors["scale"] > 0)
    leader, earned = int(np.argmax(p_best)), evidence["total"].sum()
    if len(playing) < 2 or earned <= 0:
        return "collecting"
    rivals = playing[playing != leader]
    bids = posteriors["scale"] / posteriors["unit"]
    bids = bids[rivals] / bids[leader]
    if history is not None and len(history[0]):
        likely, tallies = _LIKELY, history[1]
        tries, totals = tallies["tries"] + tallies["adjustment"], tallies["reward_total"]
        blurred = _blurred(*history, leader)[:, rivals] * np.isclose(bids, 1)
    else:
        likely, blurred = _LIKELY_WITHOUT_PERIODS, np.zeros((2, 1))
        tries, totals = evidence["tries"][None], evidence["total"][None]
    with np.errstate(all="ignore"):  # A rival that never met the leader has no bounds.
        unit = evidence["squares"].sum() / earned
        low, high = _lead(tries, totals / unit, leader, rivals, bids, blurred / unit)
    if p_best[leader] >= likely and (low > 0).all():
        return "winner"
    return "no_difference" if (low > -_MARGIN).all() and (high < _MARGIN).any() else "collecting"


def _blurred(periods: Array, tallies: Array, leader: int) -> Array:
    """The leader's surplus and weight against each arm that were lost as periods merged."""
    kept = tallies[(periods["favourite"] == leader) & (tallies["tries"][:, leader] > 0)]
    both = kept["reward_total"] + kept["reward_total"][:, [leader]]
    return np.asarray((kept["blurred"] * both[..., None]).sum(axis=0).T)


def _lead(
    tries: Array, wins: Array, leader: int, rivals: Array, bids: Array, blurred: Array
) -> tuple[Array, Array]:
    """Bounds on how far the leader is ahead of each rival, as a share of their mean reward.

    `bids` are the rivals', over the leader's.
    """
    own_tries, own_wins = tries[:, [leader]], wins[:, [leader]]
    # A try at twice the bid must earn half as much to be level, so it counts as half a try.
    rival_tries, rival_wins = tries[:, rivals] / bids, wins[:, rivals]
    surplus, weight = np.sum(contrast(own_tries, own_wins, rival_tries, rival_wins), axis=1)
    rate = weight / np.nansum(own_tries * rival_tries / (own_tries + rival_tries), axis=0)
    surplus, weight = surplus + blurred[0], np.maximum(weight + blurred[1], 0)
    stray = radius(weight * np.clip(1 - rate / np.maximum(bids, 1), 0, 1))
    return (surplus - stray) / weight, (surplus + stray) / weight
