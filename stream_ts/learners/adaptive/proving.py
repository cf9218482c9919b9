"""Finish the proof that the verdict needs, when that is cheap.

Earning well takes fewer tries of a loser than proving it worse does. So once every rival is far
enough behind, those that the verdict's own test has not yet beaten are tried until it has. While
one rival is close there can be no winner, and nothing is spent on the others.
"""

import math

import numpy as np

from stream_ts.compiled import Array, Record, kernel
from stream_ts.learners.adaptive.beliefs import rate_at
from stream_ts.learners.adaptive.layout import ARM_STATE, STATE
from stream_ts.learners.comparing import contrasts, radius
from stream_ts.learners.layout import ROOT, arm_states_of, cells_of, state_of
from stream_ts.trial import AMOUNT

# A rival's proof may take, in all, the tries in which the leader would have this many wins, times
# the fourth root of all wins, over the root of the number of rivals. A new arm undoes a verdict,
# so that is scaled by the share of wins that have come since the last launch.
_BUDGET = 25.0
# All proofs together may take this share of the experiment.
_MOST_SHARE = 0.1

_radius = kernel(radius)


@kernel
def _worths(experiment: Record, overall: Array) -> Array:
    """Each arm's mean reward, or 0 if it is out of play."""
    worths = np.zeros(experiment.arms)
    for arm, one in enumerate(arm_states_of(experiment, ARM_STATE)):
        worths[arm] = one.playing * rate_at(one.estimate.mean)
        if experiment.reward == AMOUNT:
            worths[arm] *= max(overall[arm].total, 0.0) / max(overall[arm].wins, 1.0)
    return worths


@kernel
def mark_unproven(experiment: Record, overall: Array) -> None:
    """None is marked if arms have different bids, or in slates, whose low positions try them."""
    arms, cells = arm_states_of(experiment, ARM_STATE), cells_of(experiment, ROOT)
    state, worths = state_of(experiment, STATE), _worths(experiment, overall)
    leader, rivals, total, squares = int(worths.argmax()), -1, 0.0, 0.0
    is_plain = not (experiment.has_bids or experiment.slate_tries[0] or experiment.slate_tries[1])
    for arm, one in enumerate(arms):
        one.unproven = False
        rivals += one.playing
        is_plain = is_plain and (cells[arm].value == cells[leader].value or not one.playing)
        total, squares = total + overall[arm].total, squares + overall[arm].squares
    if not is_plain or min(rivals, total, squares, worths[leader]) <= 0:
        return
    unit, sums = squares / total, contrasts(experiment, leader)
    losing = max(0.0, 1 - worths[leader] / unit)
    known = total / unit * losing
    budget = min(_BUDGET * math.sqrt(math.sqrt(known) / rivals), _MOST_SHARE * known / rivals)
    budget *= 1 - state.wins_at_launch / max(state.wins, 1.0)
    unproven = np.zeros(len(arms), np.bool_)
    for arm, one in enumerate(arms):
        surplus, weight = sums[arm, 0] / unit, max(0.0, sums[arm, 1] / unit)
        if one.playing and arm != leader and surplus <= _radius(weight * losing):
            more, shortfall = max(0.0, budget - weight), 1 - worths[arm] / worths[leader]
            if surplus + more * shortfall <= _radius((weight + more) * losing):
                return
            unproven[arm] = True
    for arm, one in enumerate(arms):
        one.unproven = unproven[arm]
