"""How much the adaptive learner explores."""

import math

import numpy as np

from stream_ts.compiled import Array, Record, kernel
from stream_ts.learners.adaptive.silence import probing_share
from stream_ts.learners.layout import ROOT, cells_of

# Draws are narrow, and centred above the mean. That settles whether an arm is good sooner than wide
# draws do, for the same number of tries. A short experiment has less time to profit from optimism,
# so each goes from its first figure to its second, half way at this many wins for each arm.
_EXPLORATION, _OPTIMISM, _GROWN_WINS = (0.07, 0.02), (0.6, 1.0), 50.0
# Among more than a few arms the first draws are wider, or the first good arm would end the search.
_FEW_ARMS, _MOST_GROUPS = 5, 64.0
# An arm is raised by this many standard deviations times a power of log(1 + x), where x is this
# share of what is known of all arms, over what is known of it (after Lai 1987). With a fixed
# number, a best arm that had a bad start would be given up for good.
_HOPE, _HOPE_POWER, _HORIZON = 1.25, 0.4, 0.2
# A clear loser is cheap to prove worse, as the verdict needs. So the number is at least that
# logarithm less the first figure, up to the second.
_PROOF_LAG, _PROOF = 1.3, 3.4
# Where arms come and go, what is learned is of use for less long. This share of optimism stays.
_LEAST_LASTING = 0.5
# Where wins are common, a few tries can put an arm beyond hope. So from about the second figure's
# tries on, the first's are spread evenly each time that tries grow e-fold. That is 3% at most, and
# less where fewer than half of the tries win.
_CHECKS, _CHECKING_FROM = 130.0, 650.0
# Early in the first window, traffic stays even until there are about this many wins.
_HANDFUL = 12.0
# An arm with enough tries in flight is marked down by this many standard deviations.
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
        playing = ever = tries = 0
        for cell in cells_of(experiment, ROOT):
            playing += cell.playing
            ever += cell.playing or cell.selections > 0
            tries += cell.wins + cell.losses + cell.pending
        grown = 1 / (1 + (_GROWN_WINS * playing / state.wins) ** 2)
        groups = min(max(playing / _FEW_ARMS, 1.0), _MOST_GROUPS)
        first = _EXPLORATION[0] * math.sqrt(math.sqrt(groups))
        policy.exploration = (1 - grown) * first + grown * _EXPLORATION[1]
        lasting = max(math.sqrt(playing / max(ever, 1)), _LEAST_LASTING)
        policy.optimism = lasting * ((1 - grown) * _OPTIMISM[0] + grown * _OPTIMISM[1])
        checking = _CHECKS * float(tries) ** 2 / (tries + _CHECKING_FROM) ** 3
        checking *= min(2 * state.wins / max(tries, 1), 1.0)
        policy.uniform = max(policy.uniform, checking, _cautious_share(experiment, state, now))


@kernel
def hold_back(state: Record, in_flight: Array, posteriors: Array) -> Array:
    """Lower each arm by a multiple of the doubt that its tries in flight are about to settle.

    Otherwise a new arm would take all traffic until its first results came. Returns the share of
    each standard deviation that will be left.
    """
    left = np.ones(len(posteriors))
    for arm in range(len(posteriors) if state.wins > 0 else 0):
        one = posteriors[arm]
        if in_flight[arm] > 0:
            tries, variance = one.alpha + one.beta, 1 / one.alpha + 1 / one.beta
            left[arm] = math.sqrt(tries / (tries + in_flight[arm]))
            lowered = _RESTRAINT * min(math.sqrt(variance), 1.0) * (1 - left[arm])
            odds = one.alpha / one.beta * math.exp(-lowered)
            one.alpha, one.beta = (1 + odds) / variance, (1 + 1 / odds) / variance
    return left


@kernel
def _deviation(posterior: Record) -> float:
    return min(math.sqrt(1 / posterior.alpha + 1 / posterior.beta), 1.0)


@kernel
def _keep_behind(cells: Array, leader: int, optimism: float, posteriors: Array) -> None:
    """Hope takes an arm no higher than the leader, which so stays on show to be compared with."""
    first = posteriors[leader]
    odds = first.alpha / first.beta * math.exp(optimism * first.hope * _deviation(first))
    top = cells[leader].value * first.unit * odds / (1 + odds)
    for arm, one in enumerate(posteriors):
        most = cells[arm].value * one.unit
        if arm != leader and cells[arm].playing and 0 < top < most:
            odds, step = top / (most - top) * one.beta / one.alpha, optimism * _deviation(one)
            one.hope = min(one.hope, max(0.0, math.log(odds) / step))


@kernel
def set_hopes(
    experiment: Record, optimism: float, own: Array, left: Array, posteriors: Array
) -> None:
    """`left` is what `hold_back` returned: tries in flight are not hoped for twice."""
    cells = cells_of(experiment, ROOT)
    known, playing, leader, best = 0.0, 0, 0, 0.0
    for arm, one in enumerate(posteriors):
        if cells[arm].playing:
            rate = one.alpha / (one.alpha + one.beta)
            # What has been forgotten counts too: it tells how long the experiment may go on.
            known += max(one.alpha, own[arm].wins) * (1 - rate)
            playing += 1
            if cells[arm].value * one.unit * rate > best:
                leader, best = arm, cells[arm].value * one.unit * rate
    groups = max(playing, 2) / _FEW_ARMS  # The more arms, the less each can be looked into.
    horizon = _HORIZON * known / (groups * math.sqrt(groups))
    for arm, one in enumerate(posteriors):
        if cells[arm].playing:
            variance = (1 / one.alpha + 1 / one.beta) * left[arm] ** 2
            unknown = math.log(1 + horizon * variance)
            hope = _HOPE * unknown**_HOPE_POWER
            if unknown - _PROOF_LAG > hope:  # The verdict forgets no wins.
                unproven = unknown - math.log(max(own[arm].wins / one.alpha, 1.0))
                hope = max(hope, min(unproven - _PROOF_LAG, _PROOF))
            one.hope = left[arm] * hope
    _keep_behind(cells, leader, optimism, posteriors)
