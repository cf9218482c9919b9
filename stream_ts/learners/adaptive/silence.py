"""Notice when rewards stop.

A silence is measured in the wins that should have come during it, so a night with little traffic is
a short one. When it grows long, traffic is spread over all arms. If another arm then wins, the
leader has died, and its losses count. If none does, tracking is down, and learning pauses.
"""

import math

import numpy as np

from stream_ts.compiled import Array, Record, kernel
from stream_ts.learners.adaptive.epochs import BIN, arrived
from stream_ts.learners.adaptive.layout import ARM_STATE, EPOCHS, STATE
from stream_ts.learners.layout import arm_states_of, state_of
from stream_ts.learners.periods import leave_out

# Missing wins after which a silence counts as losses, all arms are tried, and learning pauses.
# Each is raised by a multiple of the usual silence, because some trackers report in batches.
_OVERDUE, _SUSPECT, _STOPPED = (2.0, 1.5), (6.0, 1.5), (20.0, 2.5)
# To pause, this many must be missing from arms other than the one that is missing most.
_OTHERS_MISSING = 10.0
# The usual silence is the longest of late: it shrinks by this with each one that ends.
_FORGETTING = 0.95
# The share of traffic that is spread evenly.
_SUSPECT_UNIFORM, _PAUSED_UNIFORM = 0.8, 0.05
# Tries that should bring this many wins, with none yet, start an epoch that a pause can leave out.
_UNANSWERED = 4.0


@kernel
def _limit(state: Record, limit: tuple[float, float]) -> float:
    return float(limit[0] + limit[1] * state.usual_silence)


@kernel
def note_tries(state: Record, tries: float) -> None:
    before = state.unanswered
    state.unanswered += tries * state.rate
    if before < _UNANSWERED <= state.unanswered and state.wins > 0:
        state.sealed = True


@kernel
def note_win(experiment: Record, state: Record) -> None:
    if state.missing > 0:
        ended = min(state.missing, _limit(state, _STOPPED))
        state.usual_silence = max(state.usual_silence * _FORGETTING, ended)
    if experiment.paused:
        experiment.paused, state.sealed, state.moved = False, True, math.inf
    state.heard_at, state.missing, state.unanswered = experiment.clock, 0.0, 0.0


@kernel
def _due_since(experiment: Record, curve: Array, now: int) -> Array:
    """The least share of each epoch's rewards that should have come since the last win."""
    state, shares = state_of(experiment, STATE), np.zeros(EPOCHS)
    for index in range(state.queued):
        epoch = state.epochs[index]
        age = (now - epoch.middle) / BIN
        if len(curve) == 0 or age >= experiment.tick:
            shares[index] = arrived(experiment, curve, age)
        if state.heard_at >= epoch.start:
            come = arrived(experiment, curve, (state.heard_at - epoch.middle) * BIN)
            shares[index] = max(0.0, shares[index] - come) * (1 - epoch.settled / epoch.tries)
    return shares


@kernel
def _missing(experiment: Record, shares: Array) -> tuple[float, float]:
    """The wins that are missing from all arms, and from all but the one that is missing most."""
    queued = state_of(experiment, STATE).queued
    total, most, playing = 0.0, 0.0, 0
    for arm in arm_states_of(experiment, ARM_STATE):
        tries = 0.0
        for index in range(queued):
            tries += shares[index] * arm.tries[index]
        total, most = total + tries * arm.rate, max(most, tries * arm.rate)
        playing += arm.playing
    return total, total - most if playing > 1 else total


@kernel
def heard_to(experiment: Record, curve: Array, now: int) -> int:
    """The time up to which rewards are taken to be in: the last win's, unless more are overdue."""
    state = state_of(experiment, STATE)
    if state.wins > 0:
        missing = _missing(experiment, _due_since(experiment, curve, now))[0]
        if missing <= _limit(state, _OVERDUE):
            return int(state.heard_at)
    return now


@kernel
def listen(experiment: Record, curve: Array, now: int) -> None:
    """Measure the silence, and pause if no arm breaks it."""
    state = state_of(experiment, STATE)
    if state.wins == 0 or experiment.paused:
        return
    shares = _due_since(experiment, curve, now)
    missing, from_others = _missing(experiment, shares)
    # Minus the log of the silence's chance, given that the rates rest on only so many wins.
    state.missing = state.wins * math.log1p(missing / state.wins)
    if state.missing > _limit(state, _STOPPED) and from_others > _OTHERS_MISSING:
        experiment.paused, state.moved = True, math.inf
        leave_out(experiment, state.heard_at, now + 1)
        for index in range(state.queued):
            epoch = state.epochs[index]
            epoch.silent = epoch.silent or shares[index] > 0 or epoch.end > state.heard_at


@kernel
def probing_share(experiment: Record, state: Record) -> float:
    """How much traffic to spread evenly, to learn whether any arm still wins."""
    if experiment.paused:
        return _PAUSED_UNIFORM
    return _SUSPECT_UNIFORM if state.missing > _limit(state, _SUSPECT) else 0.0
