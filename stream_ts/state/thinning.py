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
    if model.arms != published.arms or model.segments[:known] != published.segments:
        return model
    cells = slice(len(model.arms), (1 + known) * len(model.arms))

    def both(field: str, like: Array) -> list[Array]:
        return [np.frombuffer(getattr(one, field), like.dtype)[cells] for one in (model, published)]

    is_held = _is_near(*both("packed_posteriors", model.posteriors()))
    is_held &= np.equal(*both("packed_counts", model.counts()))
    fields = {}
    for field, like in (
        ("packed_evidence", model.evidence()),
        ("packed_posteriors", model.posteriors()),
    ):
        whole = np.dtype((np.void, like.itemsize))
        mixed = np.frombuffer(getattr(model, field), whole).copy()
        np.copyto(
            mixed[cells], np.frombuffer(getattr(published, field), whole)[cells], where=is_held
        )
        fields[field] = mixed.tobytes()
    return msgspec.structs.replace(model, **fields)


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
