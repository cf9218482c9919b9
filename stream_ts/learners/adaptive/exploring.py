"""How much the adaptive learner explores."""

import math

from stream_ts.compiled import Array, Record, kernel
from stream_ts.learners.adaptive.beliefs import as_beta, as_log_odds
from stream_ts.learners.adaptive.silence import probing_share
from stream_ts.learners.layout import ROOT, cells_of

# Draws are narrow, and centred some standard deviations above the mean. That settles whether an arm
# is good sooner than wide draws do, for the same number of tries. A short experiment has no time to
# profit from optimism, so each goes from its first figure to its second, half way at this many wins
# for each arm.
_EXPLORATION, _OPTIMISM, _GROWN_WINS = (0.14, 0.1), (0.0, 1.35), 62.0
# Among more than a few arms the first draws are wider, or the first good arm would end the search.
_FEW_ARMS, _MOST_GROUPS = 5, 64.0
# From about the second figure's wins on, traffic worth the first's is spread evenly each time that
# the wins grow e-fold. It is 3% at most, and gives the verdict its proof of a clear loser.
_CHECKING_WINS, _CHECKING_FROM = 100.0, 500.0
# Early in the first window, traffic stays even until there are about this many wins.
_HANDFUL = 12.0
# An arm with enough tries in flight loses its optimism, and this many standard deviations more.
_RESTRAINT = 0.4


@kernel
def _cautious_share(experiment: Record, state: Record, now: int) -> float:
    """How much traffic to spread evenly, because the first few wins may not be like the rest.

    Mail scanners open at once, and people hours later. Until a window has passed, the delay curve
    cannot know that more is to come.
    """
    if state.first_try_at == 0:
        return 0.0
    for cell in cells_of(experiment, ROOT):
        if cell.has_prior:
            return 0.0
    left = min(max(0.0, 1 - (now - state.first_try_at) / experiment.window), 1.0)
    return float(left**4 / (1 + (state.wins / _HANDFUL) ** 4))


@kernel
def set_policy(experiment: Record, state: Record, now: int, policy: Record) -> None:
    """A user's `exploration` leaves only the tries that tell whether rewards have stopped."""
    policy.uniform = probing_share(experiment, state)
    if state.wins > 0 and not experiment.has_exploration:
        grown = 1 / (1 + (_GROWN_WINS * experiment.arms / state.wins) ** 2)
        first = _EXPLORATION[0] * min(max(experiment.arms / _FEW_ARMS, 1.0), _MOST_GROUPS) ** 0.25
        policy.exploration = (1 - grown) * first + grown * _EXPLORATION[1]
        policy.optimism = (1 - grown) * _OPTIMISM[0] + grown * _OPTIMISM[1]
        checking = _CHECKING_WINS * state.wins**2 / (state.wins + _CHECKING_FROM) ** 3
        if experiment.slate_tries[0] + experiment.slate_tries[1] > 0:
            checking = 0.0  # A slate's low positions do that for less.
        policy.uniform = max(policy.uniform, checking, _cautious_share(experiment, state, now))


@kernel
def hold_back(state: Record, policy: Record, in_flight: Array, posteriors: Array) -> None:
    """Lower an arm by a multiple of the doubt that its tries in flight are about to settle.

    Otherwise a new arm would take all traffic until its first results came.
    """
    for arm in range(len(posteriors) if state.wins > 0 else 0):
        one = posteriors[arm]
        if in_flight[arm] > 0:
            mean, variance = as_log_odds(one.alpha, one.beta)
            open_share = in_flight[arm] / (one.alpha + one.beta + in_flight[arm])
            settled = min(math.sqrt(variance), 1.0) * (1 - math.sqrt(1 - open_share))
            mean -= (policy.optimism + _RESTRAINT) * settled
            one.alpha, one.beta = as_beta(mean, variance)
