"""The adaptive learner's side of the contract."""

import math

import numpy as np

from stream_ts.arrays import NONE
from stream_ts.compiled import Array, Record, kernel
from stream_ts.learners.adaptive.beliefs import as_beta
from stream_ts.learners.adaptive.epochs import add_tries, add_wins
from stream_ts.learners.adaptive.estimate import forecast, update
from stream_ts.learners.adaptive.exploring import hold_back, set_hopes, set_policy
from stream_ts.learners.adaptive.lateness import SUSPECT, note_delay
from stream_ts.learners.adaptive.layout import ARM_STATE, STATE
from stream_ts.learners.adaptive.outliers import allow_for_outliers
from stream_ts.learners.adaptive.proving import mark_unproven
from stream_ts.learners.adaptive.segments import add_to_segment, specialise
from stream_ts.learners.adaptive.silence import (
    heard_to,
    listen,
    note_tries,
    note_win,
)
from stream_ts.learners.amounts import scale_by_amounts
from stream_ts.learners.delay import delay_curve
from stream_ts.learners.layout import (
    ROOT,
    arm_states_of,
    cells_of,
    group_of,
    segments_of,
    state_of,
)
from stream_ts.trial import AMOUNT, TRIAL_REWARD

_STALE_MS = 1000


@kernel
def learn(experiment: Record, trial: Record, features: Array, own_features: Array) -> None:
    state, arms = state_of(experiment, STATE), arm_states_of(experiment, ARM_STATE)
    tries = trial.tries * experiment.visibility[group_of(trial.position)]
    wins = trial.wins if experiment.reward == AMOUNT else trial.total
    settled = trial.settled or experiment.trial == TRIAL_REWARD
    state.stepped_at = NONE
    if not settled:
        note_delay(experiment, arms[trial.arm], tries, trial.delay, trial.wins > 0)
    if tries > 0:
        if not (settled or state.first_try_at):
            state.first_try_at = max(trial.time, 1)
        add_tries(experiment, state, arms, trial.arm, trial.time, tries, settled)
        note_tries(state, 0.0 if wins > 0 else tries)
    if wins > 0:
        # The tries that were open at the start wait in an epoch of that time.
        was_open = tries == 0 and trial.time < state.started_at <= trial.time + trial.delay
        time = state.started_at if was_open else trial.time
        add_wins(state, arms[trial.arm], time, trial.delay, wins)
        note_win(experiment, state)
        arms[trial.arm].won += wins
    elif wins < 0:
        arms[trial.arm].refunded -= wins
    if trial.segment != ROOT and (wins > 0 or not experiment.paused):
        add_to_segment(experiment, trial.segment, trial.arm, max(wins, 0.0), tries)


@kernel
def _curve(experiment: Record, now: int) -> Array:
    return delay_curve(experiment, segments_of(experiment)[ROOT].tick, now)


@kernel
def _have_arms_changed(arms: Array, cells: Array) -> bool:
    for arm in range(len(arms)):
        if arms[arm].playing != cells[arm].playing or arms[arm].estimate.variance == 0:
            return True
    return False


@kernel
def _has_time_told(experiment: Record, state: Record, now: int) -> bool:
    """Whether waiting alone may have changed the estimate."""
    elapsed = now - state.estimated_at
    if 0 < experiment.half_life < 32 * elapsed:
        return True
    span = min(now - state.epochs[0].start, experiment.window)
    return bool(state.awaited >= state.due and elapsed >= max(_STALE_MS, span / 16))


@kernel
def step(experiment: Record, now: int, overall: Array) -> None:
    state, arms = state_of(experiment, STATE), arm_states_of(experiment, ARM_STATE)
    if _have_arms_changed(arms, cells_of(experiment, ROOT)):
        state.moved = math.inf
        for arm, cell in enumerate(cells_of(experiment, ROOT)):
            if cell.playing and not arms[arm].playing and state.wins > 0:
                state.sealed = state.launched = True
                state.wins_at_launch = state.wins
            arms[arm].playing = cell.playing
    curve = _curve(experiment, now)
    listen(experiment, curve, now)
    if state.moved >= state.due or _has_time_told(experiment, state, now):
        update(experiment, curve, now, heard_to(experiment, curve, now))
        mark_unproven(experiment, overall)
    state.stepped_at = now


@kernel
def _set_rates(experiment: Record, now: int, policy: Record, posteriors: Array) -> None:
    """A choice has just had its `step`. A report may not have, so it gets its own estimate."""
    state, arms = state_of(experiment, STATE), arm_states_of(experiment, ARM_STATE)
    cells = cells_of(experiment, ROOT)
    if state.queued == 0:
        for arm in range(len(arms)):
            posteriors[arm].alpha, posteriors[arm].beta = cells[arm].prior[0], cells[arm].prior[1]
    elif state.stepped_at == now and not _have_arms_changed(arms, cells):
        for arm in range(len(arms)):
            one = arms[arm].estimate
            posteriors[arm].alpha, posteriors[arm].beta = as_beta(one.mean, one.variance)
        policy.level_doubt = arms[0].estimate.loading ** 2
    else:
        curve = _curve(experiment, now)
        beliefs = forecast(experiment, curve, now, heard_to(experiment, curve, now))[0]
        for arm, one in enumerate(beliefs):
            posteriors[arm].alpha, posteriors[arm].beta = as_beta(one.mean, one.variance)
        policy.level_doubt = beliefs[0].loading ** 2


@kernel
def believe(
    experiment: Record,
    segment: int,
    now: int,
    own: Array,
    overall: Array,
    in_flight: Array,
    policy: Record,
    posteriors: Array,
) -> None:
    state, arms = state_of(experiment, STATE), arm_states_of(experiment, ARM_STATE)
    _set_rates(experiment, now, policy, posteriors)
    allow_for_outliers(experiment, overall, posteriors)
    policy.rough, policy.uneven = True, state.misfit > SUSPECT
    set_policy(experiment, state, now, policy)
    left = hold_back(state, in_flight, posteriors)
    if segment == ROOT:
        shares = np.ones(len(arms))
    else:
        shares = specialise(experiment, segment, now, own, overall, posteriors)
    scale_by_amounts(experiment, own, overall, shares, posteriors)
    for arm in range(len(arms)):
        if arms[arm].refunded:
            kept = max(arms[arm].won - arms[arm].refunded, 0.0)
            posteriors[arm].unit *= (1 + kept) / (1 + arms[arm].won)
    if policy.optimism > 0:
        set_hopes(experiment, segment, policy, own, left, posteriors)
