"""How much the adaptive learner explores."""

import math

import numpy as np

from stream_ts.compiled import Array, Record, kernel
from stream_ts.learners.adaptive.layout import ARM_STATE, STATE
from stream_ts.learners.adaptive.silence import probing_share
from stream_ts.learners.layout import ROOT, arm_states_of, cells_of, state_of

# Draws are narrow, and centred above the mean. That settles whether an arm is good sooner than wide
# draws do, for the same number of tries. A short experiment has less time to profit from optimism,
# so each goes from its first figure to its second, half way at this many wins for each arm.
_EXPLORATION, _OPTIMISM, _GROWN_WINS = (0.04, 0.02), (0.6, 1.0), 50.0
# Among more than a few arms the first draws are wider, or the first good arm would end the search.
_FEW_ARMS, _MOST_GROUPS = 5, 64.0
# An arm is raised by this many standard deviations times a power of log(1 + x), where x is this
# share of what is known of all arms, over what is known of it (after Lai 1987). With a fixed
# number, a best arm that had a bad start would be given up for good.
_HOPE, _HOPE_POWER, _HORIZON = 1.1, 0.4, 0.2
# The more arms, the less each can be looked into: x is divided by this power of the groups.
_CROWDING = (1.5, 0.75)
# Hope takes an arm to this many widths of their draws behind the leader at most: about two fifths
# of traffic. One that the verdict waits for is taken to the second figure at least: a ninth.
_NEAREST, _PROVING = 0.3, 1.2
_MOST_HOPE = 10.0
# Where arms come and go, what is learned is of use for less long. This share of optimism stays.
_LEAST_LASTING = 0.65
# In slates, arms are compared fairly only if they change places. So from about the second figure's
# wins on, traffic worth the first's is shuffled each time that wins grow e-fold: 2% at most.
_SHUFFLED_WINS, _SHUFFLING_FROM = 30.0, 200.0
# Early in the first window, traffic stays even until there are about this many wins.
_HANDFUL = 12.0
# An arm with enough tries in flight is marked down by this many standard deviations.
_RESTRAINT = 0.4


@kernel
def _with_age(figures: tuple[float, float], state: Record, playing: int) -> float:
    young = (_GROWN_WINS * playing) ** 2
    return float(figures[1] + (figures[0] - figures[1]) * young / (young + state.wins**2))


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
        playing = ever = 0
        for cell in cells_of(experiment, ROOT):
            playing += cell.playing
            ever += cell.playing or cell.selections > 0
        groups = min(max(playing / _FEW_ARMS, 1.0), _MOST_GROUPS)
        first = _EXPLORATION[0] * math.sqrt(math.sqrt(groups))
        policy.exploration = _with_age((first, _EXPLORATION[1]), state, playing)
        lasting = max(math.sqrt(playing / max(ever, 1)), _LEAST_LASTING)
        policy.optimism = lasting * _with_age(_OPTIMISM, state, playing)
        if experiment.slate_tries[0] + experiment.slate_tries[1] > 0:
            shuffled = _SHUFFLED_WINS * state.wins**2 / (state.wins + _SHUFFLING_FROM) ** 3
            policy.uniform = max(policy.uniform, shuffled)
        policy.uniform = max(policy.uniform, _cautious_share(experiment, state, now))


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
def _variance(posterior: Record) -> float:
    return float(1 / posterior.alpha + 1 / posterior.beta)


@kernel
def _step(policy: Record, posterior: Record) -> float:
    """What a hope of 1 adds to the log odds."""
    return float(policy.optimism * min(math.sqrt(_variance(posterior)), 1.0))


@kernel
def _unskewed(policy: Record, posterior: Record, hope: float) -> float:
    """With few wins, the upper tail of the log odds is short (Wilson and Hilferty 1931)."""
    losing = posterior.beta / (posterior.alpha + posterior.beta)
    third = hope * _step(policy, posterior) * losing / 3
    return float(hope + 3 * (math.log1p(third) - third) / _step(policy, posterior))


@kernel
def _follow_leader(
    experiment: Record, segment: int, leader: int, policy: Record, posteriors: Array
) -> None:
    """Keep the leader on show to be compared with, and the arms that the verdict waits for."""
    cells, arms = cells_of(experiment, ROOT), arm_states_of(experiment, ARM_STATE)
    first = posteriors[leader]
    raised = first.hope * _step(policy, first)
    odds = first.alpha / first.beta * math.exp(raised)
    top = cells[leader].value * first.unit * odds / (1 + odds)
    for arm, one in enumerate(posteriors):
        most = cells[arm].value * one.unit
        if arm != leader and cells[arm].playing and 0 < top < most:
            gap, step = math.log(top / (most - top) * one.beta / one.alpha), _step(policy, one)
            width = math.sqrt(policy.exploration * (_variance(one) + _variance(first)))
            if arms[arm].unproven and segment == ROOT:
                one.hope = max(one.hope, min((gap - _PROVING * width) / step, _MOST_HOPE))
            one.hope = min(one.hope, max(0.0, min(raised, gap), gap - _NEAREST * width) / step)


@kernel
def set_hopes(
    experiment: Record, segment: int, policy: Record, own: Array, left: Array, posteriors: Array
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
    crowding = _with_age(_CROWDING, state_of(experiment, STATE), playing)
    horizon = _HORIZON * known / (max(playing, 2) / _FEW_ARMS) ** crowding
    for arm, one in enumerate(posteriors):
        if cells[arm].playing:
            unknown = math.log(1 + horizon * _variance(one) * left[arm] ** 2)
            one.hope = _unskewed(policy, one, left[arm] * _HOPE * unknown**_HOPE_POWER)
    _follow_leader(experiment, segment, leader, policy, posteriors)
