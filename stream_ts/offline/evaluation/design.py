"""Features as sparse matrices, for the reward model."""

from array import array
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from stream_ts.compiled import Array
from stream_ts.errors import Refused
from stream_ts.events.features import flat
from stream_ts.offline.evaluation.trials import Numbering, Trials

# Contexts past this many values count as empty. The estimate stays right, and is only less sharp.
_MOST_VALUES = 10_000_000
_BINS = 6


class Design(NamedTuple):
    """`requests` has a row for each context. `own` has one for each arm that has features in a
    context, and `own_keys` says which: context times the number of arms, plus arm, in order."""

    requests: Array
    own: Array
    own_keys: Array


class _Matrix:
    """A category is a column of ones. A number is a column for each of its quantile bins, and one
    for its rank, so neither its unit nor its outliers matter."""

    def __init__(self) -> None:
        self._names = Numbering[tuple[str, str | None]]()
        self.rows, self._columns, self._values = array("i"), array("i"), array("d")

    def add(self, row: int, features: Mapping[str, Any] | None) -> None:
        try:
            pairs = flat(features or {})
        except Refused:
            return
        for name, value in pairs:
            self.rows.append(row)
            self._columns.append(self._names[name, value if isinstance(value, str) else None])
            self._values.append(np.nan if isinstance(value, str) else value)

    def build(self, height: int) -> Array:
        rows, columns, values = map(np.array, (self.rows, self._columns, self._values))
        numbers = ~np.isnan(values)
        ranks = _ranks(columns[numbers], values[numbers])
        slots = columns.astype(np.int64) * (_BINS + 1)
        bins = slots[numbers] + 1 + (ranks * _BINS).astype(int)
        values[numbers], values[~numbers] = 4 * (ranks - 0.5), 1
        used, places = np.unique(np.concatenate([slots, bins]), return_inverse=True)
        cells = np.append(values, np.ones(len(bins))), (np.append(rows, rows[numbers]), places)
        matrix: Array = csr_array(cells, shape=(height, max(1, len(used))))
        return matrix


def _ranks(groups: Array, values: Array) -> Array:
    """Each value's place in its group, between 0 and 1. Equal values share one."""
    distinct, levels = np.unique(values, return_inverse=True)
    firsts = groups.astype(np.int64) * len(distinct)
    ordered = np.sort(keys := firsts + levels)
    start, end = ordered.searchsorted(firsts), ordered.searchsorted(firsts + len(distinct))
    middle = (ordered.searchsorted(keys) + ordered.searchsorted(keys, "right")) / 2
    ranks: Array = (middle - start) / (end - start)
    return ranks


def design_of(trials: Trials) -> Design | None:
    """None if the log has no features."""
    requests, own, keys = _Matrix(), _Matrix(), array("q")
    arms = {name: number for number, name in enumerate(trials.arms)}
    for number in range(1, len(trials.contexts)):
        if len(requests.rows) + len(own.rows) > _MOST_VALUES:
            break
        context = trials.contexts[number]
        requests.add(number, context.features)
        candidates = context.candidates or {}
        for name in sorted(arms.keys() & candidates, key=arms.__getitem__):
            own.add(len(keys), candidates[name].features)
            keys.append(number * len(arms) + arms[name])
    if not (requests.rows or own.rows):
        return None
    # The last row of `own` is empty, for the arms that have no features.
    return Design(requests.build(len(trials.contexts)), own.build(len(keys) + 1), np.array(keys))
