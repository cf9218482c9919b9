"""An arm's mean amount is its win rate times the mean size of a win, and each is learned apart.

So one large order makes its own arm's size uncertain, and does nothing for an arm that never sold.
Changing the currency changes no choice.
"""

import math

from stream_ts.compiled import Array, Record, kernel
from stream_ts.trial import AMOUNT

# An arm's wins are taken to be of the usual size, with the weight of this many of them.
_USUAL_WINS = 4.0
# They are taken to scatter as the experiment's do, and this much more (as a variance over the
# squared mean), which leaves room for a large one that is yet to come.
_EXTRA_SCATTER = 1.0


@kernel
def _sizes(wins: float, total: float, squares: float) -> tuple[float, float, float]:
    """How many wins there are, their mean, and their variance over its square."""
    if min(total, squares) <= 0:
        return 0.0, 0.0, 0.0
    worth = total * (total / squares)  # The number of equal wins with these sums.
    wins = max(wins, worth)
    return (wins, total / wins, wins / worth - 1) if worth > 0 else (0.0, 0.0, 0.0)


@kernel
def _usual(overall: Array) -> tuple[float, float]:
    """The size and scatter of a win, as geometric means, which one arm cannot pull far.

    An arm whose total is mostly one order counts as one win toward the size.
    """
    weight = log_size = all_wins = all_scatter = 0.0
    for one in overall:
        wins, size, scatter = _sizes(one.wins, one.total, one.squares)
        if size > 0:
            weight += wins / (1 + scatter)
            log_size += wins / (1 + scatter) * math.log(size)
            all_wins, all_scatter = all_wins + wins, all_scatter + wins * math.log1p(scatter)
    if weight <= 0:
        return 0.0, 0.0
    return math.exp(log_size / weight), math.expm1(all_scatter / all_wins)


@kernel
def scale_by_amounts(
    experiment: Record, own: Array, overall: Array, shares: Array, posteriors: Array
) -> None:
    """Turn posteriors of the win rate into ones of the mean reward, by matching two moments.

    `shares` says how much of the other segments' evidence each arm borrows.
    """
    usual_size, usual_scatter = _usual(overall) if experiment.reward == AMOUNT else (0.0, 0.0)
    for arm in range(len(posteriors)):
        one = posteriors[arm]
        one.unit = 1.0
        if usual_size == 0:
            continue
        mine, everyone, share = own[arm], overall[arm], shares[arm]
        wins, size, scatter = _sizes(
            (1 - share) * mine.wins + share * everyone.wins,
            (1 - share) * mine.total + share * everyone.total,
            (1 - share) * mine.squares + share * everyone.squares,
        )
        weight = wins + _USUAL_WINS
        mean = (wins * size + _USUAL_WINS * usual_size) / weight
        scatter = (wins * scatter + _USUAL_WINS * (usual_scatter + _EXTRA_SCATTER)) / weight
        # Beta(a, n - a) has a variance of (n - a) / (a (n + 1)) times its squared mean.
        tries = one.alpha + one.beta
        odds = one.beta / one.alpha + scatter / weight * (tries + 1)
        one.unit = mean * one.alpha / tries * (1 + odds)
        one.alpha, one.beta = tries / (1 + odds), tries * odds / (1 + odds)
