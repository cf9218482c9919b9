"""Where weights lie: a hash table of fixed size, in buckets of two, a term's arms side by side.

A weight earns credit when it is used and loses it to newcomers, so common ones stay and values
that come once cannot crowd them out. Weights that change choices go before those that do not yet.
"""

import math

import numpy as np

from stream_ts.arrays import NONE
from stream_ts.compiled import Array, Record, kernel
from stream_ts.learners.contextual.layout import SHARED_INTERCEPT, TABLE

_MEAN_STEPS, _DEVIATION_STEPS = 1024.0, 65535.0
_MOST_MEAN = 31.0
_MOST_CREDIT = 64
# Of a group until its first review.
FIRST_WIDTH = 2.0**-14
INTERCEPT_WIDTH = 4.0


@kernel
def _address(term: Record, arm_id: int) -> tuple[np.uint64, np.uint32]:
    """A weight's bucket and its tag, which is never 0."""
    owner = np.uint64(arm_id * (term.group & 1))
    bucket = (term.key + owner) % np.uint64(TABLE // 2) * np.uint64(2)
    return bucket, np.uint32((term.key >> np.uint64(32)) + owner + owner | np.uint64(1))


@kernel
def publish(weights: Record, at: int, site: Record, width: float) -> None:
    weight = weights.table[at]
    if weights.widths[site.group] == 0:
        weight.tag = weight.mean = weight.deviation = 0
        return
    left = 1 / (1 + site.precision * width)
    mean = min(max(site.pull * width * left, -_MOST_MEAN), _MOST_MEAN)
    weight.tag, weight.mean = np.uint16(site.tag), math.floor(mean * _MEAN_STEPS + 0.5)
    weight.deviation = int(math.sqrt(left) * _DEVIATION_STEPS)


@kernel
def add_up(weights: Record, terms: Array, arm_id: int) -> tuple[float, float]:
    """The mean and variance of the terms' sum for one arm, by the published weights."""
    mean = variance = 0.0
    table, widths = weights.table, weights.widths
    for term in terms:
        width = widths[np.uint32(term.group)]
        if width > 0:
            at, tag = _address(term, arm_id)
            weight = table[at + np.uint64(table[at].tag != np.uint16(tag))]
            found = weight.tag == np.uint16(tag)
            mean += term.x * (weight.mean * found)
            deviation = term.x * (weight.deviation if found else _DEVIATION_STEPS)
            variance += deviation * deviation * width
    return mean / _MEAN_STEPS, variance / _DEVIATION_STEPS**2


@kernel
def _make_room(sites: Array, widths: Array, bucket: int, matters: bool) -> int:
    """The weaker of two, if it has no credit left or the newcomer `matters` and it does not."""
    chosen, least = NONE, (_MOST_CREDIT + 1) * matters
    for at in range(bucket, bucket + 2):
        site = sites[at]
        holds = site.tag != 0 and widths[site.group] > 0
        worth = site.credit + (_MOST_CREDIT + 1) * holds
        if worth <= least:
            chosen, least = at, worth
        if site.credit and holds == matters:
            site.credit -= 1
    return chosen


@kernel
def claim(state: Record, weights: Record, terms: Array, arm_id: int) -> Array:
    """Where each term's weight lies, or NONE if it is new and there is no room for it yet."""
    places, sites, groups = np.empty(len(terms), np.int64), state.sites, state.groups
    for index in range(len(terms)):
        term = terms[index]
        bucket, tag = _address(term, arm_id)
        at, group = np.int64(bucket) + (sites[bucket].tag != tag), groups[np.uint32(term.group)]
        group.uses += 1
        if sites[at].tag == tag and sites[at].group == term.group:
            sites[at].credit = min(sites[at].credit + 1, _MOST_CREDIT)
        else:
            group.firsts += 1
            if group.width == 0:
                group.width = INTERCEPT_WIDTH if term.group == SHARED_INTERCEPT else FIRST_WIDTH
            at = _make_room(
                sites, weights.widths, int(np.int64(bucket)), weights.widths[term.group] > 0
            )
            if at != NONE:
                site = sites[at]
                site.tag, site.group, site.credit = tag, term.group, 1
                site.precision = site.pull = 0.0
                publish(weights, at, site, group.width)
        places[index] = at
    return places
