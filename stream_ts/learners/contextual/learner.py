"""The contextual learner's side of the contract.

The adaptive learner hears of every trial too. It watches for rewards that stop, and chooses until
the model has caught up with the counts. Reports go by it until some feature has been seen to change
which arm is best. Choices cannot wait for that, since only trying other arms can show it.
"""

import numpy as np

from stream_ts.arrays import NEVER, clear
from stream_ts.compiled import Array, Record, kernel
from stream_ts.learners.adaptive.adoption import start as start_adaptive
from stream_ts.learners.adaptive.learner import believe as believe_adaptive
from stream_ts.learners.adaptive.learner import learn as learn_adaptive
from stream_ts.learners.adaptive.learner import step as step_adaptive
from stream_ts.learners.adaptive.silence import probing_share
from stream_ts.learners.contextual import waiting as queue
from stream_ts.learners.contextual.fields import mixed, unlabelled
from stream_ts.learners.contextual.layout import ARMS, SAMPLES, STATE, WEIGHTS
from stream_ts.learners.contextual.samples import add_labels, add_sample
from stream_ts.learners.contextual.teaching import review, teach
from stream_ts.learners.contextual.terms import usual_words
from stream_ts.learners.freaks import largest_believed
from stream_ts.learners.layout import (
    ROOT,
    arm_features_of,
    cells_of,
    group_of,
    state_of,
    weights_of,
)
from stream_ts.trial import AMOUNT, TRIAL_REWARD

# Draws are narrow, and centred one standard deviation above the mean.
_EXPLORATION, _OPTIMISM = 0.09, 1.0
# An arm that has long been left aside is raised further, by this share of the adaptive learner's
# hope for it. All of that would be too much, since the model already draws it toward the others.
_HOPE = 0.45
# Up to this many wins it spreads traffic as the adaptive learner would, in case the first are odd.
_CAUTIOUS_WINS = 100.0
_REVIEWS_A_HALF_LIFE = 8
# Larger sums of tries are scaled down, so that they fit 32-bit floats.
_MOST_AT_ONCE = 1e12


@kernel
def _has_new_prior(experiment: Record, weights: Record) -> bool:
    for number, cell in enumerate(cells_of(experiment, ROOT)):
        known = weights.arms[number % ARMS].prior
        for at in range(2):
            if known[at] != np.float32(cell.prior[at] * cell.has_prior):
                return True
    return False


@kernel
def start(experiment: Record, now: int, overall: Array) -> None:
    """Counts say nothing of features, so after a repair what was learned of them is dropped."""
    state, weights = state_of(experiment, STATE), weights_of(experiment, WEIGHTS)
    if weights.sampled and not _has_new_prior(experiment, weights):
        clear(state)
        clear(weights)
    if weights.sampled == 0:
        weights.unit, state.reviewed_at = 1.0, now
        state.waiting.hold, state.waiting.admitted, state.missed = NEVER, 1.0, 0.0
        for found in overall:
            state.missed += found.tries
    else:
        for arm in range(min(experiment.arms, ARMS)):
            _know_arm(experiment, state, weights, arm)
    start_adaptive(experiment, now, overall)


@kernel
def _know_arm(experiment: Record, state: Record, weights: Record, number: int) -> None:
    """An arm whose counts have fallen is a new one, in the place of one that was folded away."""
    cell, arm = cells_of(experiment, ROOT)[number], weights.arms[number % ARMS]
    counted = cell.selections + cell.wins + cell.losses
    if arm.id == 0 or 2 * counted < state.arm_counts[number % ARMS]:
        clear(arm)
        state.last_arm_id += 1
        arm.id = state.last_arm_id
    state.arm_counts[number % ARMS] = counted
    arm.prior[0], arm.prior[1] = cell.prior[0] * cell.has_prior, cell.prior[1] * cell.has_prior


@kernel
def _release(experiment: Record, state: Record, weights: Record, room: int) -> None:
    """Teach the tries that have waited long enough, and any that must make room for more words."""
    waiting = state.waiting
    while queue.is_ripe(waiting, experiment.clock, experiment.window) or queue.is_full(
        waiting, room
    ):
        one = queue.pop(waiting)
        if weights.arms[one.arm % ARMS].id == one.arm_id:
            words = queue.words_of(waiting, one)
            teach(experiment, (state, weights), one.arm, words, (float(one.tries), one.total))


@kernel
def _note_amount(experiment: Record, state: Record, weights: Record, trial: Record) -> float:
    """Amounts are learned as shares of a unit well above most. Returns this one, freaks capped."""
    sums, total, squares = state.amounts, trial.total, trial.squares
    cap, before = largest_believed(experiment, trial.arm), trial.value - trial.total
    if max(trial.value, before) > cap:
        after, before = min(trial.value, cap), min(before, cap)
        total, squares = after - before, after * after - before * before
    sums[0], sums[1] = sums[0] + total, sums[1] + squares
    if sums[0] > 0 and sums[1] > 0:
        weights.unit = 2 * sums[1] / sums[0]
    return float(total)


@kernel
def _outcome(
    experiment: Record, state: Record, weights: Record, trial: Record
) -> tuple[float, float]:
    """A trial's tries and reward, as they are learned from."""
    tries, total = trial.tries * experiment.visibility[group_of(trial.position)], trial.total
    if experiment.reward == AMOUNT and total:
        total = _note_amount(experiment, state, weights, trial)
    kept = _MOST_AT_ONCE / max(tries, abs(total) / weights.unit, _MOST_AT_ONCE)
    return kept * tries, kept * total


@kernel
def _note_try(
    experiment: Record, weights: Record, trial: Record, features: Array, own: Array
) -> None:
    weights.arms[trial.arm % ARMS].recent += min(trial.tries, _MOST_AT_ONCE)
    is_labelled = len(unlabelled(features)) + len(unlabelled(own)) < len(features) + len(own)
    if is_labelled or weights.sampled < SAMPLES:
        add_sample(weights, unlabelled(features), unlabelled(own))
        add_labels(weights, features)
        add_labels(weights, own)
        add_labels(weights, usual_words(arm_features_of(experiment), trial.arm))


@kernel
def learn(experiment: Record, trial: Record, features: Array, own_features: Array) -> None:
    was_paused = experiment.paused
    learn_adaptive(experiment, trial, features, own_features)
    state, weights = state_of(experiment, STATE), weights_of(experiment, WEIGHTS)
    waiting, usual = state.waiting, usual_words(arm_features_of(experiment), trial.arm)
    if weights.sampled == 0:
        if trial.tries == 0 or len(features) + len(own_features) + len(usual) == 0:
            state.missed += trial.tries
            return
        waiting.opened_at = trial.time
    if was_paused:
        queue.empty(waiting, experiment.clock)
        return
    _know_arm(experiment, state, weights, trial.arm)
    words, key = (unlabelled(features), unlabelled(own_features)), mixed(trial.key)
    outcome = _outcome(experiment, state, weights, trial)
    if trial.tries:
        _note_try(experiment, weights, trial, features, own_features)
    if trial.tries and (trial.settled or experiment.trial == TRIAL_REWARD):
        teach(experiment, (state, weights), trial.arm, words, outcome)
    elif trial.tries:
        _release(experiment, state, weights, len(words[0]) + len(words[1]))
        if queue.admits(waiting, key):
            one = queue.push(waiting, key, words[0], words[1])
            one.time, one.tries, one.total = trial.time, outcome[0], outcome[1]
            one.arm, one.arm_id = trial.arm, weights.arms[trial.arm % ARMS].id
    elif trial.time >= waiting.opened_at:
        if trial.wins > 0:
            queue.note_delay(waiting, trial.delay)
        if not queue.pay(waiting, key, outcome[1]) and queue.lot(key) < waiting.admitted:
            teach(experiment, (state, weights), trial.arm, words, outcome)


@kernel
def step(experiment: Record, now: int, overall: Array) -> None:
    step_adaptive(experiment, now, overall)
    state, weights = state_of(experiment, STATE), weights_of(experiment, WEIGHTS)
    if weights.sampled == 0:
        return
    for arm in range(min(experiment.arms, ARMS)):
        _know_arm(experiment, state, weights, arm)
    if not experiment.paused:
        _release(experiment, state, weights, 0)
        if 0 < experiment.half_life < _REVIEWS_A_HALF_LIFE * (now - state.reviewed_at):
            review(experiment, state, weights)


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
    """An arm's record flatters it if it is shown where it does well, so the model's is used."""
    believe_adaptive(experiment, segment, now, own, overall, in_flight, policy, posteriors)
    state, weights = state_of(experiment, STATE), weights_of(experiment, WEIGHTS)
    if not weights.in_use:
        return
    policy.exploration, policy.optimism = _EXPLORATION, _OPTIMISM
    for one in posteriors:
        one.hope = max(1.0, _HOPE * one.hope)
    if weights.proved or state.won > _CAUTIOUS_WINS:
        policy.uniform = probing_share(experiment, state.adaptive)
    for arm in range(min(len(posteriors), ARMS) if weights.proved and segment == ROOT else 0):
        beta, one = weights.arms[arm].overall, posteriors[arm]
        if beta[0] > 0:
            one.alpha, one.beta, one.unit = beta[0], beta[1], weights.unit
