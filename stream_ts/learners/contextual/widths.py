"""Learn each group's prior width from its weights' evidence, which is what spares users any tuning.

A width is inferred on a grid, from the marginal likelihood of the group's sites. Groups of one kind
share a prior over the grid, which is fitted too: where most features are useless, the next is
presumed so. Sites are treated as independent, which they are not, so widths move in small steps.
"""

import math

import numpy as np

from stream_ts.compiled import Array, Record, kernel
from stream_ts.learners.contextual.fields import differs
from stream_ts.learners.contextual.gaps import BANDS, gaps_by_band
from stream_ts.learners.contextual.layout import (
    FIELD_GROUPS,
    FIRST_ARM_GROUP,
    FIRST_CROSS_GROUP,
    FIRST_FIELD_GROUP,
    GROUPS,
    OWN_INTERCEPTS,
    SHARED_INTERCEPT,
)
from stream_ts.learners.contextual.table import FIRST_WIDTH, publish

_POWERS = np.arange(-13.0, 6.0, 1.5)
_GRID, _ROOTS = 2**_POWERS, 2 ** (_POWERS / 2)
_ROUNDS = 4

# The kinds of group, in pairs of shared and own: intercepts; values, coarse bends and fine bends of
# requests' fields; the same of arms' fields. Last come crosses of two fields of a request. A cross
# with an arm's field is of one kind with arms' own weights for a value, since both are *tastes*.
# Before any fitting, each kind's widths are log-normal around these powers of 2, with the weight of
# two groups.
_CENTRES = np.array([-2, -2, -4, -4, -5, -5, -7, -7, -4, -4, -5, -5, -7, -7, -9])
_PRESUMED = np.exp(-(((_POWERS - _CENTRES[:, None]) / 4) ** 2) / 2)
_PRESUMED /= _PRESUMED.sum(axis=1, keepdims=True)
_PRESUMED_GROUPS = 2.0
_TASTES, _ARM_VALUES = FIRST_FIELD_GROUP + 1, FIRST_FIELD_GROUP + FIELD_GROUPS
_PAIRS = len(_CENTRES) - 1
# These kinds are few weights that stand for many. Kept wide, they take an effect first.
_LEAST = np.zeros(len(_CENTRES))
_LEAST[OWN_INTERCEPTS], _LEAST[FIRST_FIELD_GROUP], _LEAST[_ARM_VALUES] = 0.03, 0.08, 0.1

_STEP, _MOST_AT_FIRST, _MOST = 1.6, 0.02, 8.0
# A handful of wins cannot justify wide priors: each one allows this much more.
_MOST_A_WIN = 0.002
_SLIGHT = 0.005
_RECENT = 0.8


@kernel
def _kind(group: int) -> int:
    if group < FIRST_FIELD_GROUP:
        return group
    if group >= FIRST_CROSS_GROUP:
        return _PAIRS if group & 1 else _TASTES
    first = _ARM_VALUES if group >= FIRST_ARM_GROUP else FIRST_FIELD_GROUP
    return first + (group - FIRST_FIELD_GROUP) % FIELD_GROUPS


@kernel
def _log_likelihoods(bands: Array) -> Array:
    """For each group and width, against a width of 0."""
    found = np.zeros((len(bands), len(_GRID)))
    for row in range(len(bands)):
        for band in range(BANDS):
            count = bands[row, band, 0]
            if count:
                precision = bands[row, band, 1] / count
                for at in range(len(_GRID)):
                    ratio = precision * _GRID[at]
                    explained = bands[row, band, 2] * ratio / (1 + ratio)
                    found[row, at] += (explained - count * math.log(1 + ratio)) / 2
    return found


@kernel
def _exponentiate(likely: Array, presumed: Array) -> float:
    """Turn one group's log likelihoods into relative ones. Returns its log Bayes factor."""
    peak, average = -math.inf, 0.0
    for one in likely:
        peak = max(peak, one)
    for at in range(len(likely)):
        likely[at] = math.exp(max(likely[at] - peak, -200.0))
        average += likely[at] * presumed[at]
    return peak + math.log(average)


@kernel
def _infer(likely: Array, used: Array) -> Array:
    """Each group's expected deviation, under priors fitted by expectation-maximisation."""
    prior, deviations = np.zeros(_PRESUMED.shape), np.zeros(len(used))
    for _ in range(_ROUNDS):
        following = np.zeros(_PRESUMED.shape)
        for row in range(len(used)):
            kind, total, chances = _kind(used[row]), 0.0, np.empty(len(_GRID))
            for at in range(len(_GRID)):
                presumed = _PRESUMED_GROUPS * _PRESUMED[kind, at]
                chances[at] = likely[row, at] * (prior[kind, at] + presumed)
                total += chances[at]
            deviations[row] = 0.0
            for at in range(len(_GRID)):
                following[kind, at] += chances[at] / total
                deviations[row] += chances[at] / total * _ROOTS[at]
        prior = following
    return deviations


@kernel
def _move(group: Record, kind: int, wanted: float, most: float) -> None:
    wanted = max(wanted, _LEAST[kind])
    if kind > OWN_INTERCEPTS:
        # A value that never comes again, such as an id, has nothing to teach.
        wanted *= min(max(4 * (1 - group.firsts / (group.uses + 1)), 1e-3), 1.0)
    wanted = min(wanted, most)
    if group.width == FIRST_WIDTH:
        group.width = min(wanted, _MOST_AT_FIRST)
    else:
        group.width = min(max(wanted, group.width / _STEP), group.width * _STEP)


@kernel
def _used(state: Record) -> Array:
    used, count = np.empty(GROUPS, np.int64), 0
    for number in range(GROUPS):
        used[count] = number
        count += state.groups[number].width > 0
    return used[:count]


@kernel
def best_support(state: Record, weights: Record) -> float:
    """The best log Bayes factor of any feature that sets arms apart and is in use."""
    used, best = _used(state), -math.inf
    likely = _log_likelihoods(gaps_by_band(state, weights, used, True))
    for row, number in enumerate(used):
        if number > OWN_INTERCEPTS and differs(number) and weights.widths[number] > 0:
            best = max(best, _exponentiate(likely[row], _PRESUMED[_kind(number)]))
    return best


@kernel
def fit_widths(state: Record, weights: Record) -> None:
    used = _used(state)
    likely = _log_likelihoods(gaps_by_band(state, weights, used, False))
    for row in range(len(used)):
        _exponentiate(likely[row], _PRESUMED[_kind(used[row])])
    deviations = _infer(likely, used)
    rarer = max(0.0, min(state.won, state.tries - state.won))
    most = min(_MOST_A_WIN * (1 + rarer) * (1 + 50 * rarer / max(state.tries, 1.0)) / 3, _MOST)
    for row in range(len(used)):
        number, group = used[row], state.groups[used[row]]
        if number != SHARED_INTERCEPT:
            _move(group, _kind(number), deviations[row] ** 2, most)
        group.uses, group.firsts = group.uses * _RECENT, group.firsts * _RECENT
        group.relevance = 0.0
        weights.widths[number] = group.width * (group.width > _SLIGHT or number <= OWN_INTERCEPTS)


@kernel
def publish_all(state: Record, weights: Record) -> None:
    """Under the new widths. It also adds up what each group explains."""
    sites, groups = state.sites, state.groups
    for at in range(len(sites)):
        if sites[at].tag:
            site, group = sites[at], groups[sites[at].group]
            publish(weights, at, site, group.width)
            mean = site.pull * group.width / (1 + site.precision * group.width)
            group.relevance += site.precision * mean * mean
