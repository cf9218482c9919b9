"""Each arm's rate if it were given every recent request, which reports show.

An arm is seldom tried where it is behind, so its rate there is mostly presumed from the leader's,
and too high. It is marked down by its lag times its variance, and that much is added to the doubt.
"""

import math

import numpy as np

from stream_ts.choice.layout import CANDIDATE, POSTERIOR
from stream_ts.compiled import Record, kernel
from stream_ts.learners.adaptive.beliefs import as_log_odds
from stream_ts.learners.contextual.layout import ARMS, SAMPLES
from stream_ts.learners.contextual.regression import rate_of
from stream_ts.learners.contextual.scoring import score_with
from stream_ts.learners.layout import ROOT, arm_features_of, cells_of

# An arm's rate is a mean over at most this many requests, and all arms' over this many.
_AVERAGED, _AVERAGED_IN_ALL = 64, 2048


@kernel
def set_overall(experiment: Record, weights: Record) -> None:
    arms = min(experiment.arms, ARMS)
    count = min(weights.sampled, SAMPLES, _AVERAGED, max(1, _AVERAGED_IN_ALL // arms))
    candidates, posteriors = np.zeros(arms, CANDIDATE), np.empty(arms, POSTERIOR)
    sums = np.zeros((arms, 4))  # Means of: the rate, its square, its variance, its markdown.
    for arm in range(arms):
        candidates[arm].arm = arm
    for sample in weights.samples[:count]:
        words, best = sample.words[: sample.features], -math.inf
        score_with(weights, arm_features_of(experiment), words, candidates, words, posteriors)
        for arm, one in enumerate(posteriors):
            if cells_of(experiment, ROOT)[arm].playing:
                best = max(best, math.log(one.alpha / one.beta))
        for arm, one in enumerate(posteriors):
            odds, variance = as_log_odds(one.alpha, one.beta)
            rate = rate_of(odds - variance * max(0.0, best - odds))
            sums[arm, 0] += rate / count
            sums[arm, 1] += rate * rate / count
            sums[arm, 2] += rate * (1 - rate) / (one.alpha + one.beta + 1) / count
            sums[arm, 3] += (rate_of(odds) - rate) / count
    for arm in range(arms if count else 0):
        mean, overall = sums[arm, 0], weights.arms[arm].overall
        variance = sums[arm, 2] + max(0.0, sums[arm, 1] - mean * mean) / count + sums[arm, 3] ** 2
        size = max(mean * (1 - mean) / variance, 2.0)
        overall[0], overall[1] = mean * size, (1 - mean) * size
