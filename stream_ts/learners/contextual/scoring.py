"""Each candidate's posterior for one request, from the published weights alone."""

import numpy as np

from stream_ts.compiled import Array, Record, kernel
from stream_ts.learners.adaptive.beliefs import as_beta
from stream_ts.learners.contextual.fields import unlabelled
from stream_ts.learners.contextual.layout import ARMS, READING, SIGNALS, WEIGHTS
from stream_ts.learners.contextual.neighbours import (
    NEIGHBOUR,
    ODDS,
    blended,
    locate,
    nearest,
    set_signals,
)
from stream_ts.learners.contextual.regression import damping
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
from stream_ts.learners.layout import weights_in

_LEAST_VARIANCE, _MOST_VARIANCE = 1e-6, 1.0


@kernel
def _drop_slight(weights: Record, terms: Array) -> tuple[int, int]:
    """Close up the terms that can change a choice. Counts the shared ones, and all."""
    shared = count = 0
    for at in range(len(terms)):
        if weights.widths[terms[at].group] > 0:
            terms[count] = terms[at]
            shared, count = shared + 1 - (terms[at].group & 1), count + 1
    return shared, count


@kernel
def score_with(
    weights: Record,
    arm_features: Array,
    features: Array,
    candidates: Array,
    words: Array,
    posteriors: Array,
) -> None:
    """Doubt in what all arms share cannot change their order, so the variances leave it out."""
    readings, longest = readings_of(weights, unlabelled(features)), 0
    for one in candidates:
        longest = max(longest, len(usual_words(arm_features, one.arm)) + one.last - one.first)
    terms, room = room_for(len(readings), longest), np.empty(longest, READING)
    shared, count = _drop_slight(weights, terms[: request_terms(weights, readings, terms)])
    base, base_variance = add_up(weights, terms[:shared], 0)
    memory, partners = weights.memory, partners_of(weights, readings)
    found = nearest(memory, locate(weights, readings)) if memory.in_use else np.empty(0, NEIGHBOUR)
    signals = np.empty(SIGNALS)
    for index in range(len(candidates)):
        one, end = candidates[index], count
        arm = weights.arms[one.arm % ARMS]
        if longest:
            usual = usual_words(arm_features, one.arm)
            own = read_arm(weights, usual, words[one.first : one.last], room)
            end = arm_terms(weights, own, partners, terms, count)
        odds, variance = add_up(weights, terms[shared:end], arm.id)
        odds += base
        if len(found):
            damped = damping(variance + base_variance)
            set_signals(memory, found, arm.id, damped * odds, signals)
            odds = blended(memory, signals)
            variance *= (damped * (1 + memory.blend[ODDS])) ** 2
        alpha, beta = as_beta(odds, min(max(variance, _LEAST_VARIANCE), _MOST_VARIANCE))
        posterior = posteriors[index]
        posterior.alpha, posterior.beta = alpha + arm.prior[0], beta + arm.prior[1]
        posterior.unit = weights.unit


@kernel
def score(
    weights: Array,
    arm_features: Array,
    features: Array,
    candidates: Array,
    words: Array,
    posteriors: Array,
) -> None:
    model = weights_in(weights, WEIGHTS)
    if model.in_use:
        score_with(model, arm_features, features, candidates, words, posteriors)
