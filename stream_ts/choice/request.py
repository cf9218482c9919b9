"""Choose for one request. The worker and the client both call this.

A request is a record with the fields of `Asking`, and the address of its operands: the eligible
arms, its candidates, its features, and its candidates' features. `offer.py` writes them.
"""

import numpy as np

from stream_ts.arrays import NONE, view
from stream_ts.choice.draw import (
    choose_among,
    choose_any,
    holdout_share,
    restrict,
    table_for,
)
from stream_ts.choice.layout import CANDIDATE, POLICY, POSTERIOR, call_score
from stream_ts.compiled import Array, Record, kernel

_CANDIDATE_WORDS = CANDIDATE.itemsize // 8
# In an experiment with more arms, a request that offers a small share gets a table of its own.
_WIDE, _SMALL_SHARE = 256, 1 / 8
_LEAST, _MOST = 1e-3, 1e19


@kernel
def eligible_of(request: Record, operands: int) -> Array:
    return view(operands, request.eligible, np.int64)


@kernel
def candidates_of(request: Record, operands: int) -> Array:
    return view(operands + 8 * request.eligible, request.candidates, CANDIDATE)


@kernel
def features_of(request: Record, operands: int) -> tuple[Array, Array]:
    """The request's own, and those of all its candidates."""
    start = operands + 8 * (request.eligible + _CANDIDATE_WORDS * request.candidates)
    others = view(start + 8 * request.features, request.candidate_features, np.uint64)
    return view(start, request.features, np.uint64), others


@kernel
def is_offered(request: Record, operands: int, arm: int) -> bool:
    for other in eligible_of(request, operands):
        if other == arm:
            return True
    return bool(request.eligible == 0)


@kernel
def tidy(posterior: Record, value: float) -> None:
    """Bound what a learner gave, so that no figure is ever NaN, and rank it by the arm's value."""
    one = posterior
    one.alpha = min(max(one.alpha, _LEAST), _MOST) if one.alpha == one.alpha else 1.0
    one.beta = min(max(one.beta, _LEAST), _MOST) if one.beta == one.beta else 1.0
    one.unit = min(max(one.unit, 1e-100), 1e100) if one.unit == one.unit else 1.0
    one.scale = one.unit * value


@kernel
def _has_own_table(scorer: Record, request: Record, arms: int) -> bool:
    is_few = arms > _WIDE and 0 < request.eligible <= arms * _SMALL_SHARE
    return bool(scorer.score or request.candidates or is_few)


@kernel
def needs_table(scorer: Record, request: Record, arms: int) -> bool:
    """Whether `choose` needs the whole table of the posteriors, which is worth keeping."""
    is_plain = request.eligible == 0 and request.count <= 1
    return not (is_plain or _has_own_table(scorer, request, arms))


@kernel
def _on_offer(posteriors: Array, request: Record, operands: int) -> Array:
    """A candidate for each arm that the request may get."""
    eligible, given = eligible_of(request, operands), candidates_of(request, operands)
    offered = np.zeros(len(eligible) or len(posteriors), CANDIDATE)
    taken, count = np.zeros(len(posteriors), np.bool_), 0
    for index in range(len(offered)):
        arm = eligible[index] if len(eligible) else index
        if arm != NONE and posteriors[arm].scale > 0 and not taken[arm]:
            if len(given):
                offered[count] = given[index]
            offered[count].arm, taken[arm] = arm, True
            count += 1
    return offered[:count]


@kernel
def posteriors_for(
    posteriors: Array, scorer: Record, request: Record, operands: int
) -> tuple[Array, Array]:
    """The arms that a request may get, and their posteriors given its features and bids."""
    offered = _on_offer(posteriors, request, operands)
    own = np.empty(len(offered), POSTERIOR)
    for index in range(len(own)):
        own[index] = posteriors[offered[index].arm]
    if scorer.score and len(own):
        weights = view(scorer.weights[0], scorer.weights[1], np.uint8)
        arm_features = view(scorer.arm_features[0], scorer.arm_features[1], np.uint64)
        features, words = features_of(request, operands)
        call_score(scorer.score, (weights, arm_features, features, offered, words, own))
    for index in range(len(own)):
        usual = posteriors[offered[index].arm]
        tidy(own[index], offered[index].value or usual.scale / usual.unit)
    return offered, own


@kernel
def _choose_own(
    policy: Record, offered: Array, own: Array, request: Record, slots: Array
) -> tuple[int, bool, bool]:
    if len(own) == 0:
        return 0, False, False
    among = np.empty(1, POLICY)
    among[0] = policy
    among[0].holdout = 0
    for index in range(len(own)):
        if offered[index].arm == policy.holdout_arm:
            among[0].holdout, among[0].holdout_arm = policy.holdout, index
    if among[0].holdout == 0:
        among[0].holdout_arm = NONE
    table = table_for(policy, own, len(slots) > 1)
    count, held = choose_among(among[0], own, table, request.key, request.user_key, slots)
    for slot in slots[:count]:
        slot.arm = offered[slot.arm].arm
    return count, held, among[0].holdout > 0


@kernel
def choose(
    policy: Record,
    posteriors: Array,
    table: Array,
    scorer: Record,
    request: Record,
    operands: int,
    slots: Array,
) -> tuple[int, bool, bool]:
    """Fill `slots`. Returns how many, whether it is held out, and whether it could have been."""
    slots = slots[: max(1, request.count)]
    if _has_own_table(scorer, request, len(posteriors)):
        offered, own = posteriors_for(posteriors, scorer, request, operands)
        count, held, compared = _choose_own(policy, offered, own, request, slots)
    elif request.eligible or request.count > 1:
        if request.eligible:
            posteriors = restrict(posteriors, eligible_of(request, operands))
            table = table[: len(posteriors)]  # The spare rows hold only for all the arms.
        count, held = choose_among(policy, posteriors, table, request.key, request.user_key, slots)
        compared = holdout_share(policy, posteriors) > 0
    else:
        count, held = choose_any(policy, posteriors, request.key, request.user_key, slots)
        compared = holdout_share(policy, posteriors) > 0
    return count, held and not policy.concluded, compared and not policy.concluded
