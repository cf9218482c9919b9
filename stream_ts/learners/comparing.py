"""Keep the comparison of arms within each period, which the verdict needs, as periods merge.

Merged tries are weighed by how well all arms did in each period. That is fair to equal arms, but
takes the rise that comes from showing a better arm more for a trend, and so hides its lead. What is
lost is kept exactly for one arm, the period's favourite, against each of the others.
"""

from typing import Any

import numpy as np

from stream_ts.compiled import Array, Record, kernel
from stream_ts.learners.layout import periods_of, tallies_of

# Two periods are taken to have had one rate, with the weight of this many wins.
_TREND_WINS = 3.0
# The verdict's chance of error. Its bounds are tightest for gaps that take tens of wins to show.
_ERROR, _MIXTURE_WINS = 0.03, 6.0


def contrast(tries: Any, earned: Any, rival_tries: Any, rival_earned: Any) -> tuple[Any, Any]:
    """What an arm earned over its share of a pair's, and its weight. Takes numbers or arrays."""
    share = tries / (tries + rival_tries + 1e-300)
    both = earned + rival_earned
    return earned * (1 - share) - rival_earned * share, both * share * (1 - share)


def radius(variance: Any) -> Any:
    """How far a surplus may stray by chance, ever (Robbins' normal mixture). Numbers or arrays."""
    spread = variance + _MIXTURE_WINS
    return np.sqrt(spread * np.log(spread / _MIXTURE_WINS / _ERROR**2))


_contrast = kernel(contrast)


@kernel
def most_tried(experiment: Record) -> int:
    """Of the arms, in the whole history."""
    tries = np.zeros(experiment.arms)
    for index in range(experiment.period_count):
        for arm, tally in enumerate(tallies_of(experiment, index)):
            tries[arm] += tally.tries
    return int(tries.argmax())


@kernel
def _add_contrasts(
    experiment: Record, index: int, favourite: int, sign: float, sums: Array
) -> None:
    tallies = tallies_of(experiment, index)
    own = tallies[favourite]
    is_kept = periods_of(experiment)[index].favourite == favourite and own.tries > 0
    for arm, rival in enumerate(tallies):
        found = _contrast(
            own.tries + own.adjustment,
            own.reward_total,
            rival.tries + rival.adjustment,
            rival.reward_total,
        )
        for part in range(2):
            kept = is_kept * rival.blurred[part] * (own.reward_total + rival.reward_total)
            sums[arm, part] += sign * (found[part] + kept)


@kernel
def contrasts(experiment: Record, leader: int) -> Array:
    """The leader's surplus and weight against each arm, in the whole history."""
    sums = np.zeros((experiment.arms, 2))
    for index in range(experiment.period_count):
        _add_contrasts(experiment, index, leader, 1.0, sums)
    return sums


@kernel
def _allow_for_trend(experiment: Record, index: int) -> None:
    tries, wins = np.zeros(2), np.zeros(2)
    for side in range(2):
        for tally in tallies_of(experiment, index - side):
            tries[side] += tally.tries + tally.adjustment
            wins[side] += tally.wins
    for side in range(2 if tries[0] + tries[1] > 0 else 0):
        expected = tries[side] * (wins[0] + wins[1]) / (tries[0] + tries[1])
        factor = (wins[side] + _TREND_WINS) / (expected + _TREND_WINS)
        for tally in tallies_of(experiment, index - side):
            tally.adjustment += (factor - 1) * (tally.tries + tally.adjustment)


@kernel
def merge_tallies(experiment: Record, index: int, favourite: int) -> None:
    """Add a period's tallies to those of the one before it."""
    lost, tallies = np.zeros((experiment.arms, 2)), tallies_of(experiment, index - 1)
    for side in range(2):
        _add_contrasts(experiment, index - side, favourite, 1.0, lost)
    _allow_for_trend(experiment, index)
    for arm, kept in enumerate(tallies):
        gone = tallies_of(experiment, index)[arm]
        kept.selections, kept.tries = kept.selections + gone.selections, kept.tries + gone.tries
        kept.wins, kept.reward_total = kept.wins + gone.wins, kept.reward_total + gone.reward_total
        kept.adjustment, kept.p_best = kept.adjustment + gone.adjustment, gone.p_best
        kept.blurred[0] = kept.blurred[1] = 0.0
    _add_contrasts(experiment, index - 1, favourite, -1.0, lost)
    periods_of(experiment)[index - 1].favourite = favourite
    for arm, kept in enumerate(tallies):
        both = kept.reward_total + tallies[favourite].reward_total
        for part in range(2 if both > 0 else 0):
            kept.blurred[part] = min(max(lost[arm, part] / both, -1.0), 1.0)
