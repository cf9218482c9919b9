"""Give the learned prior a heavy lower tail: an arm may be broken, and so unlike all the others.

An arm that is far better needs no such care, since it gets the tries that outweigh its prior.
"""

import math

from stream_ts.compiled import Array, Record, kernel
from stream_ts.learners.adaptive.layout import ARM_STATE
from stream_ts.learners.layout import ROOT, arm_states_of, cells_of
from stream_ts.learners.posterior import log_beta

# The chance that an arm is unlike the others, and the wins that its prior is then worth.
_ODD_CHANCE, _ODD_WINS = 0.2, 0.5
# Past tries count for more if all rates have fallen since, but for no more than this.
_MOST_WORTH = 2.0


@kernel
def _fit(alpha: float, beta: float, wins: float, losses: float) -> float:
    return log_beta(alpha + wins, beta + losses) - log_beta(alpha, beta)


@kernel
def _mix(posterior: Record, alpha: float, beta: float, share: float) -> None:
    """Match two moments of the posterior mixed with a share of another Beta."""
    tries, other_tries = posterior.alpha + posterior.beta, alpha + beta
    rate, other = posterior.alpha / tries, alpha / other_tries
    mean = (1 - share) * rate + share * other
    variance = (1 - share) * (rate * (1 - rate) / (tries + 1) + share * (rate - other) ** 2)
    variance += share * other * (1 - other) / (other_tries + 1)
    strength = mean * (1 - mean) / variance - 1
    posterior.alpha, posterior.beta = mean * strength, (1 - mean) * strength


@kernel
def allow_for_outliers(experiment: Record, overall: Array, posteriors: Array) -> None:
    """Take the learned prior back out of an arm, as far as its lack of wins speaks against it."""
    arms, cells, usual = arm_states_of(experiment, ARM_STATE), cells_of(experiment, ROOT), 0.0
    for one in posteriors:
        usual += one.alpha / (one.alpha + one.beta) / len(posteriors)
    for arm, one in enumerate(posteriors):
        wins = arms[arm].won
        lent = one.alpha - wins
        if lent <= _ODD_WINS or cells[arm].has_prior or not 0 < usual < 1:
            continue
        tries = min(one.alpha + one.beta - lent / usual, _MOST_WORTH * overall[arm].tries)
        expected = tries * usual
        if expected > wins and (expected - wins) ** 2 > expected * (1 - usual) * (
            1 + expected / lent
        ):
            losses, odds = tries - wins, (1 - usual) / usual
            odd_losses = _ODD_WINS * max(odds, 1.0)
            support = _fit(lent, lent * odds, wins, losses) - _fit(
                _ODD_WINS, odd_losses, wins, losses
            )
            if support < 0:
                against = (1 - _ODD_CHANCE) * math.exp(support)
                # Only what the evidence adds to the chance, so that other arms stay as they are.
                share = (_ODD_CHANCE / (_ODD_CHANCE + against) - _ODD_CHANCE) / (1 - _ODD_CHANCE)
                _mix(one, _ODD_WINS + wins, odd_losses + losses, share)
