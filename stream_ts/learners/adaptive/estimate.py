"""Run the filters over the epochs: once and for all over those whose rewards are in, and afresh
over those that still wait, so that a late win counts at the time of its decision.
"""

import math

import numpy as np

from stream_ts.compiled import Array, Record, kernel
from stream_ts.learners.adaptive.beliefs import centre, drift_together, observe, rate_at
from stream_ts.learners.adaptive.epochs import arrived, maturity, remove
from stream_ts.learners.adaptive.filters import advance, expect_jump, mixture
from stream_ts.learners.adaptive.lateness import SUSPECT, own_curves
from stream_ts.learners.adaptive.layout import ARM_STATE, EPOCHS, FILTERS, PROGRESS, STATE
from stream_ts.learners.adaptive.population import fade, load
from stream_ts.learners.layout import ROOT, arm_states_of, cells_of, state_of

# The first wins all stay in the queue, so that the prior is fitted to them.
_FIRST_WINS = 100.0
# An epoch leaves when it has waited this much longer than this share of rewards take.
_MARGIN, _MATURE = 1.5, 0.98
# Doubt about the level of all arms, over 1 + wins. It keeps the first few wins from deciding much.
_EARLY_DOUBT = 0.5
# Arms are often launched with a sale or a campaign, so the level may take a step of this variance
# then. A new arm is thus judged beside the old ones, and not against their past.
_LAUNCH_VARIANCE = 0.2
# Now and then the step is far larger, as when a sale triples all rates.
_JUMP_CHANCE, _JUMP_VARIANCE = 0.1, 1.0
_LEAST_DUE = 0.25
_PACES, _LEAST_PACE = 3, 1e-3


@kernel
def _maturities(
    experiment: Record, curve: Array, odd: Array, curves: Array, now: int, heard_to: int
) -> Array:
    """Each epoch's `maturity`. If arms are `odd`, each arm's over the likeliest follows."""
    state = state_of(experiment, STATE)
    shares = np.ones((EPOCHS, _PACES + (experiment.arms if len(odd) else 0)))
    shares[state.queued :] = 0
    for index in range(state.queued):
        share, epoch = shares[index], state.epochs[index]
        share[0], share[1], share[2] = maturity(experiment, epoch, curve, now, heard_to)
        for at in range(len(odd) if share[1] > 0 else 0):
            own = maturity(experiment, epoch, curves[at], now, heard_to)[1]
            share[_PACES + odd[at]] = max(own / share[1], _LEAST_PACE)
    return shares


@kernel
def _pace(share: Array, arm: int) -> float:
    return float(share[_PACES + arm]) if len(share) > _PACES else 1.0


@kernel
def _outcomes(
    epoch: Record, arms: Array, index: int, share: Array, beliefs: Array
) -> tuple[tuple[Array, Array, Array], float]:
    """An epoch's arms, wins and losses, and the wins that they were expected to bring.

    Its wins tell what share of its rewards are in, within the bounds of its maturity. That share
    can be as low as 0 in a silent epoch, which then teaches nothing.
    """
    tried, rates = np.empty(len(arms), np.int64), np.empty(len(arms))
    count, expected = 0, 0.0
    for arm in range(len(arms)):
        if arms[arm].tries[index] > 0 or arms[arm].wins[index] > 0:
            tried[count], rates[count] = arm, rate_at(beliefs[arm].mean)
            tries = max(arms[arm].tries[index], arms[arm].wins[index])
            expected += tries * rates[count] * _pace(share, arm)
            count += 1
    least = 0.0 if epoch.silent else share[0]
    come = min(max(epoch.wins / expected, least), share[2]) if count else 0.0
    wins, losses = np.empty(count), np.empty(count)
    for at in range(count):
        one, rate = arms[tried[at]], rates[at]
        wins[at], own = one.wins[index], min(come * _pace(share, tried[at]), 1.0)
        losses[at] = max(0.0, one.tries[index] - wins[at]) * own * (1 - rate) / (1 - rate * own)
    return (tried[:count], wins, losses), expected * come


@kernel
def _fade_to(experiment: Record, bank: Array, progress: Record, time: float, spread: float) -> None:
    if experiment.half_life and time > progress.time and progress.age > 0:
        kept = 2.0 ** ((progress.time - time) / experiment.half_life)
        for index in range(len(bank)):
            fade(bank[index], cells_of(experiment, ROOT), kept, spread)
    progress.time = max(progress.time, time)


@kernel
def _take(
    experiment: Record, index: int, share: Array, bank: Array, progress: Record, spread: float
) -> None:
    """Pass one epoch through the filters."""
    epoch, arms = state_of(experiment, STATE).epochs[index], arm_states_of(experiment, ARM_STATE)
    _fade_to(experiment, bank, progress, epoch.middle, spread)
    outcomes, expected = _outcomes(epoch, arms, index, share, bank[progress.weights.argmax()])
    if expected > 0 and progress.age > 0:
        for at in range(FILTERS if epoch.after_launch else 0):
            drift_together(bank[at], _LAUNCH_VARIANCE)
        if epoch.after_launch:
            expect_jump(bank, progress.weights, _JUMP_CHANCE, _JUMP_VARIANCE)
        advance(bank, progress, expected, spread, outcomes)
    elif expected > 0:  # Nothing can have changed before the first epoch, so all filters agree.
        observe(bank[0], *outcomes)
        for other in range(1, FILTERS):
            for arm in range(len(arms)):
                bank[other, arm] = bank[0, arm]
        progress.age = min(expected, epoch.wins + 1)


@kernel
def _is_complete(experiment: Record, state: Record, curve: Array, curves: Array) -> bool:
    """Whether the oldest epoch's rewards are in. Time without any reward does not count."""
    if state.queued < 2 or state.wins < _FIRST_WINS:
        return False
    epoch = state.epochs[0]
    waited = state.heard_at - epoch.end
    if waited >= experiment.window or (epoch.settled >= epoch.tries and waited > 0):
        return True
    least = arrived(experiment, curve, max(waited, 0) / _MARGIN)
    for own in curves:
        least = min(least, arrived(experiment, own, max(waited, 0) / _MARGIN))
    return bool(waited >= 2 * experiment.tick and least >= _MATURE)


@kernel
def retire(experiment: Record, curve: Array, now: int) -> None:
    """Take the complete epochs out of the queue, and into the stored beliefs."""
    state, arms = state_of(experiment, STATE), arm_states_of(experiment, ARM_STATE)
    odd, curves, state.misfit = own_curves(experiment, curve, now)
    while _is_complete(experiment, state, curve, curves):
        shares = _maturities(experiment, curve, odd, curves, now, state.heard_at)
        bank, spread = load(state, arms, cells_of(experiment, ROOT), shares)
        for arm in range(len(arms)):
            if arms[arm].first_variance == 0 and arms[arm].tries[0] > 0:
                arms[arm].first_variance = bank[0, arm].variance
        _take(experiment, 0, shares[0], bank, state.progress, spread)
        for arm in range(len(arms)):
            for index in range(FILTERS):
                arms[arm].beliefs[index] = bank[index, arm]
        state.waited = now - state.epochs[0].end
        remove(state, arms, 0)


@kernel
def forecast(
    experiment: Record, curve: Array, now: int, heard_to: int
) -> tuple[Array, float, float]:
    """Each arm's belief from all that is known, and the filters' age and drift. Changes nothing.

    A variance is that of the arm against the one whose rate now is known best, which is the one on
    show. So the doubt falls on the arms that could settle it. `loading` is what all share.
    """
    state, cells = state_of(experiment, STATE), cells_of(experiment, ROOT)
    odd, curves, _ = own_curves(experiment, curve if state.misfit > SUSPECT else curve[:0], now)
    shares, copy = _maturities(experiment, curve, odd, curves, now, heard_to), np.empty(1, PROGRESS)
    bank, spread = load(state, arm_states_of(experiment, ARM_STATE), cells, shares)
    copy[0] = state.progress
    for index in range(state.queued):
        _take(experiment, index, shares[index], bank, copy[0], spread)
    _fade_to(experiment, bank, copy[0], float(now), spread)
    beliefs = mixture(bank, copy[0].weights)
    shared = math.inf
    for one in beliefs:
        shared = min(shared, one.loading)
    for arm in range(len(beliefs)):
        beliefs[arm].variance += (beliefs[arm].loading - shared) ** 2
        beliefs[arm].loading = shared
        if not cells[arm].has_prior:
            beliefs[arm].variance += _EARLY_DOUBT / (1 + state.wins)
    return beliefs, copy["age"][0], copy["drift"][0]


@kernel
def update(experiment: Record, curve: Array, now: int, heard_to: int) -> None:
    """Store a new estimate, and set how much evidence may come before the next."""
    state, arms = state_of(experiment, STATE), arm_states_of(experiment, ARM_STATE)
    knew_level = state.progress.age > 0 and state.estimated_at > 0
    retire(experiment, curve, now)
    beliefs, age, drift = forecast(experiment, curve, now, heard_to)
    rate = weight = 0.0
    for arm in range(len(arms)):
        old, new = arms[arm].estimate, beliefs[arm]
        if heard_to == state.heard_at or state.wins == 0 or old.variance == 0:
            arms[arm].rate = rate_at(new.mean)
        old.mean, old.variance, old.loading = new.mean, new.variance, new.loading
        rate, weight = rate + arms[arm].rate / new.variance, weight + 1 / new.variance
    average = centre(beliefs)[0]
    if knew_level:  # Learning it at first is no trend.
        state.level += average - state.average
    state.average = average
    state.rate, state.drift = rate / weight, max(state.drift, drift)
    queued_tries = 0.0
    for index in range(state.queued):
        queued_tries += state.epochs[index].tries
    state.awaited = queued_tries * state.rate - (age - state.progress.age)
    state.due = max(_LEAST_DUE, min(age / 32, (age - state.progress.age) / 8))
    state.moved, state.estimated_at = 0.0, now
