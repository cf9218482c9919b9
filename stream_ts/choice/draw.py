"""Draw an arm or a slate from a table of posteriors.

A choice is a mixture: the holdout's share goes to its arm, each arm's floor to a uniform pick, and
the rest to Thompson sampling. All randomness comes from the policy's seed and the request's `key`.
A `user`'s key, unless it is 0, decides whether they are held out.
"""

import math

import numpy as np

from stream_ts.choice.chances import chances_of_best, playing
from stream_ts.choice.layout import UNSHARED
from stream_ts.choice.ranks import chances_of_ranks, slate_chances, spare_rows
from stream_ts.choice.rough import rough_table
from stream_ts.choice.table import CHOICE_STEP, tabulate
from stream_ts.compiled import Array, Record, kernel

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_MIX_1, _MIX_2 = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)
_LEAST_PROPENSITY = 1e-12


@kernel
def _uniform(key: np.uint64, draw: int) -> float:
    """The `draw`-th number in (0, 1) of the SplitMix64 sequence that starts at `key`."""
    bits = key + np.uint64(draw + 1) * _GOLDEN
    bits = (bits ^ (bits >> np.uint64(30))) * _MIX_1
    bits = (bits ^ (bits >> np.uint64(27))) * _MIX_2
    return (float((bits ^ (bits >> np.uint64(31))) >> np.uint64(12)) + 0.5) * 2.0**-52


@kernel
def _rounded(propensity: float) -> float:
    """To six significant digits, and never 0."""
    propensity = min(max(propensity, _LEAST_PROPENSITY), 1.0)
    power = 1e6
    while propensity * power < 1e5:
        power *= 10
    return math.floor(propensity * power + 0.5) / power


@kernel
def holdout_share(policy: Record, posteriors: Array) -> float:
    """0 unless there is a holdout and its arm can be chosen."""
    if policy.holdout > 0 and posteriors[policy.holdout_arm].scale > 0:
        return float(policy.holdout)
    return 0.0


@kernel
def _floor(policy: Record, held: float, arms: int) -> float:
    """Each arm's least share: the floor, and its part of what the learner spreads evenly."""
    return float(policy.floor + policy.uniform * max(0.0, (1 - held) / max(arms, 1) - policy.floor))


@kernel
def _is_held_out(policy: Record, user: np.uint64) -> bool:
    return bool(_uniform(user ^ policy.seed, 0) < policy.holdout)


@kernel
def restrict(posteriors: Array, eligible: Array) -> Array:
    """A copy in which only the `eligible` arms can be chosen. Negative numbers are passed over."""
    restricted = posteriors.copy()
    for arm in range(len(restricted)):
        restricted[arm].scale = 0
    for arm in eligible:
        if arm >= 0:
            restricted[int(arm)].scale = posteriors[int(arm)].scale
    return restricted


@kernel
def set_shares(policy: Record, posteriors: Array, table: Array) -> None:
    """Work out the probability with which a single choice gets each arm."""
    arms = playing(posteriors)
    chances = chances_of_best(table, arms)
    held = holdout_share(policy, posteriors)
    floor = _floor(policy, held, len(arms))
    spare = max(0.0, 1 - held - len(arms) * floor)
    for arm in range(len(posteriors)):
        posteriors[arm].share = 0
    for index in range(len(arms)):
        posteriors[arms[index]].share = floor + spare * chances[index]
    if held > 0:
        posteriors[policy.holdout_arm].share += held


@kernel
def table_for(policy: Record, posteriors: Array, whole: bool) -> Array:
    """The table to draw from. Unless `whole`, it only tells which arm of them all is best."""
    if policy.rough:
        table = rough_table(posteriors, policy.exploration, policy.optimism, whole)
        if len(table):
            return table
    return tabulate(posteriors, policy.exploration, policy.optimism, CHOICE_STEP, whole)[1]


@kernel
def set_plain_shares(policy: Record, posteriors: Array) -> None:
    """The shares that `choose_plain` draws from."""
    set_shares(policy, posteriors, table_for(policy, posteriors, False))


@kernel
def whole_table(policy: Record, posteriors: Array) -> Array:
    """The table that `choose_among` draws from, with spare rows for what slates work out."""
    table = table_for(policy, posteriors, True)
    arms, nodes = table.shape
    roomy = np.zeros((arms + spare_rows(policy, arms, nodes), nodes), np.float32)
    for arm in range(arms):
        for node in range(nodes):
            roomy[arm, node] = table[arm, node]
    return roomy


@kernel
def choose_plain(
    policy: Record, posteriors: Array, key: np.uint64, user: np.uint64, slots: Array
) -> tuple[int, bool]:
    """Put one arm, drawn by share, in `slots`. Returns how many it put, and if it is held out."""
    key ^= policy.seed
    by_user = holdout_share(policy, posteriors) if user else 0.0
    held = by_user > 0 and _is_held_out(policy, user)
    left, chosen = _uniform(key, 0) * (1 - by_user), policy.holdout_arm if held else -1
    for arm in range(0 if held else len(posteriors)):
        if posteriors[arm].share > 0:
            chosen = arm
            left -= posteriors[arm].share - (by_user if arm == policy.holdout_arm else 0.0)
            if left < 0:
                break
    if chosen < 0:
        return 0, False
    share = posteriors[chosen].share
    slots[0].arm, slots[0].propensity = chosen, _rounded(share)
    if by_user > 0:
        return 1, held
    return 1, chosen == policy.holdout_arm and _uniform(key, 1) * share < policy.holdout


@kernel
def choose_any(
    policy: Record, posteriors: Array, key: np.uint64, user: np.uint64, slots: Array
) -> tuple[int, bool]:
    """`choose_plain`, working out the shares if no request has needed them yet."""
    if posteriors[0].share == UNSHARED:
        set_plain_shares(policy, posteriors)
    return choose_plain(policy, posteriors, key, user, slots)


@kernel
def _draw(cdf: Array, uniform: float) -> float:
    """A draw from one arm's posterior, as a position on the grid."""
    low, high = 0, len(cdf) - 1
    while high - low > 1:
        middle = (low + high) >> 1
        if cdf[middle] < uniform:
            low = middle
        else:
            high = middle
    return float(low + (uniform - cdf[low]) / (cdf[high] - cdf[low]))


@kernel
def _choose_slate(
    policy: Record, posteriors: Array, table: Array, key: np.uint64, user: np.uint64, slots: Array
) -> tuple[int, bool]:
    """Rank the arms by one draw each. A held-out slate has the holdout's arm first."""
    key ^= policy.seed
    arms = playing(posteriors)
    count = min(len(slots), len(arms))
    if count == 0:
        return 0, False
    held = holdout_share(policy, posteriors)
    floor = _floor(policy, held, len(arms))
    floored, branch = len(arms) * floor, _uniform(key, 0)
    if user and held > 0:
        branch = 0.0 if _is_held_out(policy, user) else held + branch * (1 - held)
    ranking = arms[:count].copy()
    draws = np.full(count, -math.inf)
    for arm in arms:
        draw = _uniform(key, arm + 1)
        if branch < held and arm == policy.holdout_arm:
            draw = math.inf
        elif not held <= branch < held + floored:
            if draws[-1] >= 0 and draw <= table[arm, int(min(draws[-1], table.shape[1] - 1))]:
                continue  # It lies below the slate's last draw so far, so its place is not needed.
            draw = _draw(table[arm], draw)
        at = count
        while at > 0 and draw > draws[at - 1]:
            at -= 1
            if at + 1 < count:
                draws[at + 1], ranking[at + 1] = draws[at], ranking[at]
        if at < count:
            draws[at], ranking[at] = draw, arm

    chances = slate_chances(table, len(posteriors), arms, ranking)
    for at in range(count):
        chances[at] = floor + max(0.0, 1 - held - floored) * chances[at]
    if held > 0:
        _add_held_out(policy, posteriors, table, ranking, chances)
    for at in range(count):
        slots[at].arm, slots[at].propensity = ranking[at], _rounded(chances[at])
    return count, branch < held


@kernel
def _add_held_out(
    policy: Record, posteriors: Array, table: Array, ranking: Array, chances: Array
) -> None:
    """Add the chance that a held-out slate has each arm of `ranking` in its position."""
    if ranking[0] == policy.holdout_arm:
        chances[0] += policy.holdout
    if len(ranking) == 1:
        return
    others = posteriors.copy()
    others[policy.holdout_arm].scale = 0
    # The holdout's arm is never further down a held-out slate: the first arm stands in for it.
    rest = ranking[1:].copy()
    for at in range(len(rest)):
        if rest[at] == policy.holdout_arm:
            rest[at] = ranking[0]
    below_first = chances_of_ranks(table, playing(others), rest)
    for at in range(1, len(ranking)):
        if ranking[at] != policy.holdout_arm:
            chances[at] += policy.holdout * below_first[at - 1]


@kernel
def choose_among(
    policy: Record, posteriors: Array, table: Array, key: np.uint64, user: np.uint64, slots: Array
) -> tuple[int, bool]:
    """As `choose_plain`, for an arm in each slot. A single choice overwrites the shares."""
    if len(slots) > 1:
        return _choose_slate(policy, posteriors, table, key, user, slots)
    set_shares(policy, posteriors, table)
    return choose_plain(policy, posteriors, key, user, slots)
