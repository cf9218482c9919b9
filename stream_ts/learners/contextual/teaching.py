"""Teach one outcome to the regression and the neighbours, and now and then review the model."""

import math

import numpy as np

from stream_ts.compiled import Array, Record, kernel
from stream_ts.learners.contextual.blending import train_blend, train_scales
from stream_ts.learners.contextual.drift import forget
from stream_ts.learners.contextual.fields import note, unlabelled
from stream_ts.learners.contextual.layout import ARMS, EXAMPLES, READING, SIGNALS
from stream_ts.learners.contextual.neighbours import locate, nearest, remember, set_signals
from stream_ts.learners.contextual.overall import set_overall
from stream_ts.learners.contextual.ranking import rank_fields
from stream_ts.learners.contextual.regression import damping, observe
from stream_ts.learners.contextual.table import add_up
from stream_ts.learners.contextual.terms import (
    arm_terms,
    partners_of,
    read_arm,
    readings_of,
    request_terms,
    room_for,
    usual_words,
)
from stream_ts.learners.contextual.widths import best_support, fit_widths, publish_all
from stream_ts.learners.layout import arm_features_of
from stream_ts.trial import BINARY

# The blend is trained on every outcome at first. Then on one in a few, or in many if it is idle.
_YOUNG, _FEW, _MANY = 2000, 6, 32
# It must see whole outcomes, so it rests while more than this share of rewards comes apart.
_MOST_APART = 0.1
_LEAST_DISPERSION, _RECENT = 0.02, 0.998
# A review comes after an eighth more outcomes, within these bounds.
_SOONEST, _LATEST = 4, 2048
# Features count as proved, and cease to, at these log Bayes factors.
_PROVED, _UNPROVED = 2.5, 1.0
# With this many wins the model is used, however many tries it missed.
_ENOUGH_WINS = 500.0
_EXAMPLE_HALF_LIVES = 2


@kernel
def _teach_blend(
    state: Record,
    weights: Record,
    seen: tuple[Array, Array],
    arm_id: int,
    outcome: tuple[float, float],
) -> None:
    (terms, point), memory, signals = seen, weights.memory, np.empty(SIGNALS)
    odds, variance = add_up(weights, terms, arm_id)
    found = nearest(memory, point)
    set_signals(memory, found, arm_id, damping(variance) * odds, signals)
    usual_odds = math.log((1 + max(state.won, 0.0)) / (1 + max(state.tries - state.won, 0.0)))
    error = train_blend(state.memory, memory, signals, outcome, usual_odds)
    train_scales(state.memory, memory, (point, found, signals), arm_id, error)


@kernel
def _worth(experiment: Record, state: Record) -> float:
    """How many wins and losses one outcome is worth. Fractions and amounts may vary less."""
    if experiment.reward == BINARY:
        return 1.0
    errors, binary = state.dispersion[0], state.dispersion[1]
    return float(1 / min(max((errors + 1) / (binary + 1), _LEAST_DISPERSION), 1.0))


@kernel
def teach(
    experiment: Record,
    learner: tuple[Record, Record],
    arm: int,
    words: tuple[Array, Array],
    outcome: tuple[float, float],
) -> None:
    """`words` are the request's and the arm's for it. `outcome` is tries and their reward."""
    (state, weights), (features, own) = learner, words
    tries, reward, arm_id = outcome[0], outcome[1] / weights.unit, weights.arms[arm % ARMS].id
    usual = unlabelled(usual_words(arm_features_of(experiment), arm))
    note(state, weights, features, False)
    note(state, weights, usual, True)
    note(state, weights, own, True)
    readings = readings_of(weights, features)
    of_arm = read_arm(weights, usual, own, np.empty(len(usual) + len(own), READING))
    terms = room_for(len(readings), len(of_arm))
    count = request_terms(weights, readings, terms)
    terms = terms[: arm_terms(weights, of_arm, partners_of(weights, readings), terms, count)]

    point, memory, worth = locate(weights, readings), weights.memory, _worth(experiment, state)
    paid, every = state.payments, _FEW if memory.in_use else _MANY
    if reward:
        paid[0] = _RECENT * paid[0] + abs(reward) * (tries == 0)
        paid[1] = _RECENT * paid[1] + abs(reward)
    if paid[0] > _MOST_APART * paid[1]:
        memory.in_use = False
    elif tries and (state.learned < _YOUNG or state.learned % every == 0):
        _teach_blend(state, weights, (terms, point), arm_id, (worth * tries, worth * reward))
    rate = observe(state, weights, terms, arm_id, worth * tries, worth * reward)
    at = remember(memory, point)
    past, state.memory.times[at] = memory.outcomes[at], experiment.clock
    past.arm, past.tries, past.reward, past.expected = arm_id, tries, reward, rate

    sums, size = state.dispersion, max(tries, 1.0)
    sums[0] = _RECENT * sums[0] + (reward - tries * rate) ** 2 / size
    sums[1] = _RECENT * sums[1] + tries * rate * (1 - rate) / size
    state.tries, state.won = state.tries + tries, state.won + reward
    state.learned += 1
    if state.learned >= state.review_due:
        review(experiment, state, weights)


@kernel
def review(experiment: Record, state: Record, weights: Record) -> None:
    now, half_life, memory = experiment.clock, experiment.half_life, weights.memory
    forget(state, 2.0 ** ((state.reviewed_at - now) / half_life) if half_life else 1.0)
    for at in range(EXAMPLES if half_life else 0):
        if now - state.memory.times[at] > _EXAMPLE_HALF_LIVES * half_life:
            memory.outcomes[at].tries = memory.outcomes[at].reward = 0.0
    support = best_support(state, weights)
    fit_widths(state, weights)
    publish_all(state, weights)
    rank_fields(state, weights)
    weights.proved = memory.in_use or support > (_UNPROVED if weights.proved else _PROVED)
    weights.in_use |= weights.proved or state.tries > state.missed or state.won > _ENOUGH_WINS
    if weights.proved:
        set_overall(experiment, weights)
    pause = min(max(state.learned // 8, _SOONEST), _LATEST)
    for arm in weights.arms[: experiment.arms]:
        arm.recent *= 1 - pause / (2 * _LATEST)
    state.reviewed_at, state.review_due = now, state.learned + pause
