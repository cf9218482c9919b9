"""The prior of an arm that the user gave none: it is like the other arms (empirical Bayes)."""

import math

import numpy as np

from stream_ts.compiled import Array, Record, kernel
from stream_ts.learners.adaptive.beliefs import as_beta, as_log_odds, centre
from stream_ts.learners.adaptive.layout import BELIEF, FILTERS

# The variance of log odds among arms is taken to be this, with the weight of this many arms.
_USUAL_SPREAD, _USUAL_ARMS = 0.35, 2.0
_LEAST_SPREAD, _MOST_SPREAD = 0.02, 9.0
_ROUNDS = 4
# The best arm is at most this many standard deviations ahead of a new one, which thus gets a trial.
_REACH = 1.3
# The standard deviation of the level of all arms, before anything is known of it.
_UNKNOWN_LEVEL = 2.0


@kernel
def _spread(excess: float, known_arms: float) -> float:
    """By the method of moments, for estimates that were shrunk toward the mean."""
    spread = (excess + _USUAL_ARMS * _USUAL_SPREAD) / (known_arms + _USUAL_ARMS)
    return min(max(spread, _LEAST_SPREAD), _MOST_SPREAD)


@kernel
def _fit_to_queue(state: Record, arms: Array, maturities: Array) -> tuple[float, float]:
    """The arms' mean log odds and their variance, from plain counts."""
    tries, wins = np.zeros(len(arms)), np.zeros(len(arms))
    for arm in range(len(arms)):
        for index in range(state.queued):
            won = arms[arm].wins[index]
            wins[arm] += won
            tries[arm] += won + max(0.0, arms[arm].tries[index] - won) * maturities[index, 1]
    won, lost = wins.sum() + 1, max(tries.sum() - wins.sum(), 0.0) + 1
    rate, spread = won / (won + lost), _USUAL_SPREAD
    for _ in range(_ROUNDS):
        excess = known_arms = 0.0
        for arm in range(len(arms)):
            information = tries[arm] * rate * (1 - rate)
            variance = 1 / (1 / spread + information)
            known = information * variance
            excess += ((wins[arm] - rate * tries[arm]) * variance) ** 2 - known * variance
            known_arms += known**2
        spread = _spread(excess, known_arms)
    return math.log(won / lost), spread


@kernel
def _fit_to_beliefs(arms: Array, likeliest: int, average: Array) -> tuple[float, float]:
    """Set each filter's average arm. Returns the variance around it, and the best arm's lead.

    Both are 0 if no arm is known.
    """
    count = 0
    for arm in arms:
        if arm.first_variance > 0:
            count += 1
            for index in range(FILTERS):
                average[index].mean += (arm.beliefs[index].mean - average[index].mean) / count
                gap = arm.beliefs[index].loading - average[index].loading
                average[index].loading += gap / count
    excess = known_arms = lead = 0.0
    for arm in arms:
        if arm.first_variance > 0:
            one = arm.beliefs[likeliest]
            lead = max(lead, (one.mean - average[likeliest].mean) * arm.playing)
            known = max(0.0, 1 - one.variance / arm.first_variance)
            excess += (one.mean - average[likeliest].mean) ** 2 - known * one.variance
            known_arms += known**2
    return _spread(excess, known_arms) if count else 0.0, lead


@kernel
def load(state: Record, arms: Array, cells: Array, maturities: Array) -> tuple[Array, float]:
    """The filters as of the queue's start, with priors for new arms, and the arms' spread."""
    average: Array = np.zeros(FILTERS, BELIEF)
    spread, lead = _fit_to_beliefs(arms, state.progress.weights.argmax(), average)
    if spread == 0:
        mean, spread = _fit_to_queue(state, arms, maturities)
        for one in average:
            one.mean, one.loading = mean, _UNKNOWN_LEVEL
    newcomers = max(spread, (lead / _REACH) ** 2)
    bank = np.zeros((FILTERS, len(arms)), BELIEF)
    for arm in range(len(arms)):
        for index in range(FILTERS):
            one = bank[index, arm]
            if arms[arm].first_variance > 0:
                bank[index, arm] = arms[arm].beliefs[index]
            elif cells[arm].has_prior:
                one.mean, one.variance = as_log_odds(cells[arm].prior[0], cells[arm].prior[1])
            else:
                bank[index, arm] = average[index]
                one.variance = newcomers
    return bank, spread


@kernel
def fade(beliefs: Array, cells: Array, kept: float, spread: float) -> None:
    """Keep only a share of each arm's wins and losses, as a half-life asks."""
    mean, loading = centre(beliefs)
    usual = as_beta(mean, 2 * spread)
    for arm in range(len(beliefs)):
        one, cell = beliefs[arm], cells[arm]
        prior = (cell.prior[0], cell.prior[1]) if cell.has_prior else usual
        alpha, beta = as_beta(one.mean, one.variance)
        own = kept * (alpha + beta) / (kept * (alpha + beta) + (1 - kept) * (prior[0] + prior[1]))
        alpha, beta = kept * alpha + (1 - kept) * prior[0], kept * beta + (1 - kept) * prior[1]
        one.mean, one.variance = as_log_odds(alpha, beta)
        one.loading = own * one.loading + (1 - own) * (0.0 if cell.has_prior else loading)
