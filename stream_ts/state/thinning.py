"""Holds back small moves in a large experiment's segments.

Segments borrow from each other, so one try moves its arm's posterior a little in every segment, and
a half-life moves them all. Publishing that would cost far more than it tells.
"""

import msgspec
import numpy as np

from stream_ts.compiled import Array
from stream_ts.model.model import Model

# An experiment with no more arms times segments than this is always published exactly.
EXACT_CELLS = 2000
# How far a published mean or standard deviation may be from the true one, in standard deviations.
TOLERANCE = 0.1


def is_large(model: Model) -> bool:
    return len(model.arms) * len(model.segments) > EXACT_CELLS


def thinned(model: Model, published: Model) -> Model:
    """The model, with the published evidence and posterior in each cell that has hardly moved.

    Counts stay exact, and so do all traffic's row and any cell whose own counts have changed.
    """
    known = len(published.segments)
    before = published.settings, published.arms, published.segments
    if (model.settings, model.arms, model.segments[:known]) != before:
        return model
    arms = len(model.arms)
    rows = {field: getattr(model, field)() for field in ("counts", "evidence", "posteriors")}
    new, old = (
        {
            field: np.frombuffer(getattr(one, f"packed_{field}"), row.dtype)
            for field, row in rows.items()
        }
        for one in (model, published)
    )
    mixed = {field: _opaque(new[field]).copy() for field in ("evidence", "posteriors")}
    # The segments that both have, and then the row for one that has not been seen.
    for cells in (slice(arms, (1 + known) * arms), slice(-arms, None)):
        is_held = _is_near(new["posteriors"][cells], old["posteriors"][cells])
        is_held &= new["counts"][cells] == old["counts"][cells]
        for field, array in mixed.items():
            np.copyto(array[cells], _opaque(old[field][cells]), where=is_held)
    packed = {f"packed_{field}": array.tobytes() for field, array in mixed.items()}
    return msgspec.structs.replace(model, **packed)


def _opaque(records: Array) -> Array:
    """The same memory, which numpy then copies a record at a time, not field by field."""
    return records.view(np.dtype((np.void, records.itemsize)))


def _is_near(true: Array, published: Array) -> Array:
    """For each cell, both as its mean reward is reported and as it is ranked."""
    (mean, deviation), (old_mean, old_deviation) = _moments(true), _moments(published)
    is_near = np.ones(len(true), bool)
    for factor in ("unit", "scale"):
        new, old = true[factor], published[factor]
        room = TOLERANCE * new * deviation
        is_near &= np.abs(new * mean - old * old_mean) <= room
        is_near &= np.abs(new * deviation - old * old_deviation) <= room
    return is_near


def _moments(posteriors: Array) -> tuple[Array, Array]:
    weight = posteriors["alpha"] + posteriors["beta"]
    with np.errstate(invalid="ignore"):  # A free slot may be all zeros. It is then never near.
        mean = posteriors["alpha"] / weight
    return mean, np.sqrt(mean * (1 - mean) / (weight + 1))
