"""The tries of one experiment in a table or a DSJSON log."""

import numpy as np

from stream_ts.compiled import Array
from stream_ts.offline.evaluation.contexts import Contexts
from stream_ts.offline.evaluation.trials import TRIAL, Numbering, Trials, pick_experiment
from stream_ts.offline.tables.table import Table

_COPIED = ("line", "time", "reward", "propensity", "weight", "position")
# Sums are split into about this many rows at most, each standing for several tries.
_MOST_PIECES = 200_000


def read_table(file: str, table: Table, experiment: str | None) -> Trials:
    """Where the log does not list a row's candidates, every arm in it was eligible."""
    names = [name for name in table.arms if name is not None]
    name = pick_experiment(file, names, experiment) if names or experiment else None
    arms = Numbering[str]()
    every = tuple(arms.all(table.arms[name]))
    segments, contexts = Numbering[str | None](), Contexts()
    candidates = Numbering[tuple[str, ...] | None]()
    parts, ids, wins = [], [], []
    for chunk in table.chunks():
        mine = np.equal(chunk.experiment, np.array(name, object))
        part = np.zeros(mine.sum(), TRIAL)
        for column in _COPIED:
            part[column] = getattr(chunk, column)[mine]
        part["count"] = chunk.tries[mine]
        part["arm"] = arms.all(chunk.arm[mine])
        part["segment"] = segments.all(chunk.segment[mine])
        part["offer"] = candidates.all(chunk.offer[mine])
        if table.has_features:
            part["context"] = [contexts.add(json.encode()) for json in chunk.context[mine]]
        parts.append(part)
        wins.append(chunk.wins[mine])
        ids.append(np.array([hash(id) if id else 0 for id in chunk.id[mine]], np.int64))
    if table.are_sums:
        rows = _in_pieces(np.concatenate(parts), np.concatenate(wins))
    else:
        rows = _by_decision(np.concatenate(parts), np.concatenate(ids))
    offers = [tuple(arms.all(offer)) if offer else every for offer in candidates]
    trials = Trials(rows, list(arms), offers, list(segments), name, table.unit, list(table.notes))
    trials.contexts, trials.columns = contexts, table.summary
    return trials


def _in_pieces(sums: Array, wins: Array) -> Array:
    """Each sum's wins and its losses as rows of equal reward, in random order within a time."""
    sums, wins = sums[sums["count"] > 0], wins[sums["count"] > 0]
    wins = np.where(sums["reward"] < 0, sums["count"], np.minimum(wins, sums["count"]))
    won, lost = sums.copy(), sums.copy()
    won["count"], lost["count"], lost["reward"] = wins, sums["count"] - wins, 0
    won["reward"] = np.divide(sums["reward"], wins, out=np.zeros(len(wins)), where=wins > 0)
    halves = np.concatenate([won, lost])
    size = max(1, sums["count"].sum() / _MOST_PIECES)
    pieces = np.ceil(halves["count"] / size).astype(int)
    rows = halves.repeat(pieces)
    rows["count"] /= pieces.repeat(pieces)
    rows["weight"] = rows["count"]
    rows = rows[np.lexsort((np.random.default_rng(0).random(len(rows)), rows["time"]))]
    rows["decision"] = np.arange(len(rows))
    return rows


def _by_decision(rows: Array, ids: Array) -> Array:
    """Rows with one id and one time are a slate, if there are positions. Other rows stand alone."""
    first = np.arange(len(rows))
    if rows["position"].any() and ids.any():
        keys = np.stack([ids, np.where(ids == 0, first, rows["time"])], axis=1)
        _, starts, groups = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        first = starts[groups.ravel()]
    rows["decision"] = np.unique(first, return_inverse=True)[1]
    return rows[np.argsort(first, kind="stable")]
