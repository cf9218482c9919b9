"""A cache of the whole tables of frozen posteriors, which all of an engine's experiments share.

Its first two elements, as integers, say how much of it is used and how often it has been emptied.
"""

import numpy as np

from stream_ts.choice.draw import whole_table
from stream_ts.choice.ranks import spare_rows
from stream_ts.choice.table import LARGEST_TABLE
from stream_ts.compiled import Array, Record, kernel
from stream_ts.learners.layout import frozen_of, segments_of

_HEADER = 2


def new_cache() -> Array:
    return np.zeros(3 * LARGEST_TABLE, np.float32)


@kernel
def cached_table(experiment: Record, index: int, cache: Array) -> Array:
    """The cache starts afresh when it is full."""
    segment, header = segments_of(experiment)[index], cache[:_HEADER].view(np.int32)
    if segment.table_round != header[1]:
        segment.table_room = segment.table_nodes = 0
    if segment.table_nodes == 0:
        whole = whole_table(segment.policy, frozen_of(experiment, index))
        table = whole.ravel()
        if len(table) > segment.table_room:
            room = len(table) * 5 // 4
            if _HEADER + header[0] + room > len(cache):
                header[0], header[1] = 0, header[1] + 1
            segment.table_start, segment.table_room = _HEADER + header[0], room
            header[0] += room
        for at in range(len(table)):
            cache[segment.table_start + at] = table[at]
        segment.table_nodes, segment.table_round = whole.shape[1], header[1]
    nodes = np.int64(segment.table_nodes)
    rows = experiment.arms + spare_rows(segment.policy, experiment.arms, int(nodes))
    return cache[segment.table_start : segment.table_start + rows * nodes].reshape(rows, nodes)
