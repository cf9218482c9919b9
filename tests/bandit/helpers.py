"""Experiments in a known state."""

import numpy as np

from stream_ts import Engine


def event(type, **fields):
    return {"type": type, "experiment": "e", **fields}


def engine_with(counts=None, **settings):
    """An experiment "e". `counts` maps a segment, or None, to each arm's (wins, losses)."""
    counts = counts or {}
    arms = settings.pop("arms", None) or list(map(str, range(len(next(iter(counts.values()))))))
    changes = [
        {"arm": arm, "segment": segment, "wins": int(wins), "losses": int(losses)}
        for segment, rows in counts.items()
        for arm, (wins, losses) in zip(arms, rows, strict=True)
    ]
    engine = Engine()
    setup = [event("experiment", arms=arms, **settings), event("adjust", id=0, changes=changes)]
    assert engine.process(setup) == []
    return engine


def column(engine, field, segment=None):
    arms = engine.report(segment)["experiments"]["e"]["arms"]
    return np.array([arm[field] for arm in arms.values()])


def trial(id, arm, ts=None, value=0, delay=0, **fields):
    """A decision made elsewhere, and its reward unless `value` is 0."""
    made = [event("decision", id=id, arm=arm, ts=ts, **fields)]
    if value:
        made.append(event("reward", id=id, value=value, ts=ts and ts + delay))
    return made
