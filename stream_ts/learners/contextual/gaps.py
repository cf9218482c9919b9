"""What each weight says of its group's width: its gap from others, which a common shift leaves.

An arm that gets most of the traffic cannot tell what is its own from what all arms share. So the
weights that one feature of a request has for different arms, a *family*, are compared only with
each other, and one with no tried rival says nothing. Any other weight is compared with its group,
or a slope with 0.
"""

import numpy as np

from stream_ts.arrays import NONE
from stream_ts.compiled import Array, Record, kernel
from stream_ts.learners.contextual.layout import (
    FIELD_GROUPS,
    FIRST_ARM_GROUP,
    FIRST_CROSS_GROUP,
    FIRST_FIELD_GROUP,
    GROUPS,
)

_FAMILIES = 1 << 16
BANDS = 12
# Arms whose slopes differ are tried at different ends of the number, so a test discounts slopes.
_SLOPE_WORTH = 0.25


@kernel
def _family(site: Record) -> int:
    """The top of a tag names it, or is 0 for none. `terms.py` sees to that."""
    is_own = FIRST_FIELD_GROUP <= site.group < FIRST_ARM_GROUP and site.group & 1
    is_matched = site.group >= FIRST_CROSS_GROUP and not site.group & 1
    if site.tag >> 16 and (is_own or is_matched):
        return int((np.int64(site.tag >> 16) + 40503 * np.int64(site.group)) % _FAMILIES)
    return NONE


@kernel
def _stands_alone(weights: Record, group: int) -> bool:
    """A number's slope may be its group's only weight, and so may a cross that has no family."""
    if group >= FIRST_CROSS_GROUP:
        return not group & 1
    slot, part = divmod(group - FIRST_FIELD_GROUP, FIELD_GROUPS)
    return bool(group >= FIRST_FIELD_GROUP and part < 2 and weights.fields[slot].name & 1)


@kernel
def _weighed(state: Record, site: Record, if_alike: bool) -> tuple[float, float]:
    """Its pull and precision, as evidence of where the weights that it is compared with lie."""
    width = 0.0 if if_alike else state.groups[site.group].width
    left = 1 / (1 + site.precision * width)
    return site.pull * left, site.precision * left


@kernel
def gaps_by_band(state: Record, weights: Record, used: Array, if_alike: bool) -> Array:
    """By used group and band of precision: sums of 1, of precision, and of squared z-scores.

    `if_alike` takes a family's weights to be equal, which is what a test of any difference needs.
    """
    rows, bands = np.zeros(GROUPS, np.int32), np.zeros((len(used), BANDS, 3))
    for row in range(len(used)):
        rows[used[row]] = row
    sums = np.zeros((_FAMILIES + len(used), 2))  # Of each family, and then of each group.
    for site in state.sites:
        if site.tag:
            family = _family(site)
            pull, precision = _weighed(state, site, if_alike and family != NONE)
            at = _FAMILIES + rows[site.group] if family == NONE else family
            sums[at, 0], sums[at, 1] = sums[at, 0] + pull, sums[at, 1] + precision
    for site in state.sites:
        if site.precision <= 1e-9:
            continue
        row, family, precision = rows[site.group], _family(site), np.float64(site.precision)
        gap = site.pull / precision
        if family != NONE:
            own = _weighed(state, site, if_alike)
            others = sums[family, 1] - own[1]
            if others < 1e-6:
                continue
            gap -= (sums[family, 0] - own[0]) / others
            precision = 1 / (1 / precision + 1 / others)
            if if_alike and site.group & 1 and _stands_alone(weights, site.group):
                precision *= _SLOPE_WORTH
        elif not _stands_alone(weights, site.group):
            gap -= sums[_FAMILIES + row, 0] / max(sums[_FAMILIES + row, 1], 1e-9)
        power = (np.float32(precision).view(np.int32) >> 23) - 127
        band = min(max(int(power) // 2 + 4, 0), BANDS - 1)
        bands[row, band, 0] += 1
        bands[row, band, 1] += precision
        bands[row, band, 2] += gap * gap * precision
    return bands
