"""Rank fields by how much they explain, to choose which are crossed and which place neighbours."""

import math

import numpy as np

from stream_ts.compiled import Array, Record, kernel
from stream_ts.learners.contextual.fields import UNRANKED, first_group
from stream_ts.learners.contextual.layout import AXES, FIELD_GROUPS, FIELDS, REQUEST_FIELDS

# What a request's field does to all arms alike counts for this little.
_SHARED = 0.1
# An axis's scale is the root of its field's relevance, as a share of the mean, plus this.
_LEAST_RELEVANCE = 0.1
_CATEGORY_SCALE = 0.15


@kernel
def _rank(state: Record, weights: Record, first: int, last: int, relevance: Array) -> Array:
    """One side's slots, best first. A field whose values are mostly new is left out."""
    order, count = np.empty(last - first, np.int64), 0
    for slot in range(first, last):
        if weights.fields[slot].name == 0:
            continue
        groups = state.groups[first_group(slot) : first_group(slot + 1)]
        weights.fields[slot].rank = UNRANKED
        if 2 * groups[0].firsts >= groups[0].uses:
            continue
        for part in range(FIELD_GROUPS):
            relevance[slot] += groups[part].relevance * (1.0 if part & 1 or first else _SHARED)
        at = count
        while at and relevance[order[at - 1]] < relevance[slot]:
            order[at] = order[at - 1]
            at -= 1
        order[at], count = slot, count + 1
    for rank in range(count):
        weights.fields[order[rank]].rank = rank
    return order[:count]


@kernel
def _give_axes(state: Record, weights: Record, order: Array) -> None:
    """A field keeps its axis until one that ranks far above it needs it."""
    fields, owners = weights.fields, np.full(AXES, -1)
    for slot in range(REQUEST_FIELDS):
        if fields[slot].axis:
            owners[fields[slot].axis - 1] = slot
    for slot in order[:AXES]:
        for axis in range(0 if fields[slot].axis else AXES):
            owner = owners[axis]
            if owner < 0 or fields[owner].rank >= max(AXES, 2 * fields[slot].rank + 1):
                if owner >= 0:
                    fields[owner].axis = 0
                owners[axis], fields[slot].axis, state.memory.boosts[axis] = slot, axis + 1, 0.0
                weights.memory.points[axis].fill(0)
                break


@kernel
def rank_fields(state: Record, weights: Record) -> None:
    relevance, memory = np.zeros(FIELDS), weights.memory
    _rank(state, weights, REQUEST_FIELDS, FIELDS, relevance)
    order = _rank(state, weights, 0, REQUEST_FIELDS, relevance)
    _give_axes(state, weights, order)
    mean = 1e-9
    for slot in order:
        mean += relevance[slot] / len(order)
    memory.scales.fill(0)
    for slot in order:
        axis = weights.fields[slot].axis - 1
        if axis >= 0:
            memory.is_number[axis] = weights.fields[slot].name & 1
            scale = math.sqrt(relevance[slot] / mean + _LEAST_RELEVANCE)
            scale *= math.exp(state.memory.boosts[axis])
            memory.scales[axis] = scale if memory.is_number[axis] else scale * _CATEGORY_SCALE
