"""The tries of one experiment in a table or a DSJSON log."""

import numpy as np

from stream_ts.compiled import Array
from stream_ts.offline.evaluation.trials import TRIAL, Numbering, Trials, pick_experiment
from stream_ts.offline.tables.table import Table

_COPIED = ("line", "time", "reward", "propensity", "weight", "position")


def read_table(file: str, table: Table, experiment: str | None) -> Trials:
    """Where the log does not list a row's candidates, every arm in it was eligible."""
    names = [name for name in table.arms if name is not None]
    name = pick_experiment(file, names, experiment) if names or experiment else None
    arms = Numbering[str]()
    every = tuple(arms.all(table.arms[name]))
    segments, candidates = Numbering[str | None](), Numbering[tuple[str, ...] | None]()
    parts, ids = [], []
    for chunk in table.chunks():
        mine = np.equal(chunk.experiment, np.array(name, object))
        part = np.zeros(mine.sum(), TRIAL)
        for column in _COPIED:
            part[column] = getattr(chunk, column)[mine]
        part["arm"] = arms.all(chunk.arm[mine])
        part["segment"] = segments.all(chunk.segment[mine])
        part["offer"] = candidates.all(chunk.candidates[mine])
        parts.append(part)
        ids.append(np.array([hash(id) if id else 0 for id in chunk.id[mine]], np.int64))
    rows = _by_decision(np.concatenate(parts), np.concatenate(ids))
    offers = [tuple(arms.all(offer)) if offer else every for offer in candidates]
    return Trials(rows, list(arms), offers, list(segments), name, table.unit, list(table.notes))


def _by_decision(rows: Array, ids: Array) -> Array:
    """Rows with one id and one time are a slate, if there are positions. Other rows stand alone."""
    first = np.arange(len(rows))
    if rows["position"].any() and ids.any():
        keys = np.stack([ids, np.where(ids == 0, first, rows["time"])], axis=1)
        _, starts, groups = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        first = starts[groups.ravel()]
    rows["decision"] = np.unique(first, return_inverse=True)[1]
    return rows[np.argsort(first, kind="stable")]
