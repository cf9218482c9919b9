"""Choose from a published model, one request at a time, with the engine's own choice code."""

import struct
from collections.abc import Sequence

import numpy as np
from xxhash import xxh3_128_digest

from stream_ts.choice.draw import (
    choose_among,
    choose_plain,
    restrict,
    set_plain_shares,
    whole_table,
)
from stream_ts.compiled import Array, kernel, one_signature
from stream_ts.errors import Refused
from stream_ts.events.messages import Decision, Slot
from stream_ts.events.values import Name, text
from stream_ts.learners.layout import NONE, SLOT
from stream_ts.model.model import Model

_KEY = struct.Struct("<q").unpack_from


def number_arms(numbers: dict[str, int], names: Sequence[Name]) -> list[int]:
    """The number of each named arm, or NONE."""
    try:
        return list(map(numbers.__getitem__, names))  # type: ignore[arg-type]
    except KeyError:
        return [numbers.get(text(name), NONE) for name in names]


def nothing_eligible(experiment: str) -> Refused:
    return Refused(
        "no_eligible_arm",
        f"experiment {experiment!r} has no arm to choose: each is paused, removed or not eligible "
        "(names in `eligible` must match exactly)",
    )


@kernel
def _prepare(policies: Array, posteriors: Array) -> None:
    set_plain_shares(policies[0], posteriors)


@kernel
def _table(policies: Array, posteriors: Array) -> Array:
    return whole_table(policies[0], posteriors)


@one_signature
@kernel
def _plain(policies: Array, posteriors: Array, key: int) -> tuple[int, float, bool]:
    slots = np.empty(1, SLOT)
    count, held = choose_plain(policies[0], posteriors, np.uint64(key), slots)
    return slots[0].arm if count else NONE, slots[0].propensity, held


@one_signature
@kernel
def _among(
    policies: Array, posteriors: Array, table: Array, eligible: Array, key: int, slots: Array
) -> tuple[int, bool]:
    restricted = restrict(posteriors, eligible)
    return choose_among(policies[0], restricted, table, len(slots), np.uint64(key), slots)


class Chooser:
    """Safe to share between threads. Given the same posteriors, it picks what a worker would."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._all = np.arange(len(model.arms), dtype=np.float64)
        self._posteriors: dict[int, Array] = {}
        self._tables: dict[int, Array] = {}

    def choose(
        self,
        id: str,
        eligible: Sequence[Name] | None = None,
        segment: str | None = None,
        count: int | None = None,
    ) -> Decision:
        """Raises `Refused` if no arm is eligible. The caller checks that arguments are sound."""
        model = self.model
        row = model.row(segment)
        if (posteriors := self._posteriors.get(row)) is None:
            posteriors = model.posteriors(segment)
            _prepare(model.policy, posteriors)
            self._posteriors[row] = posteriors
        key = _KEY(xxh3_128_digest(id.encode()))[0]
        if eligible is None and (count is None or count == 1):
            arm, propensity, held = _plain(model.policy, posteriors, key)
            if arm == NONE:
                raise nothing_eligible(model.name)
            slate = [Slot(model.arms[arm], propensity)] if count else None
            return Decision(model.name, id, model.arms[arm], propensity, slate, segment, held)

        if (table := self._tables.get(row)) is None:
            table = self._tables[row] = _table(model.policy, posteriors)
        numbers = self._all
        if eligible is not None:
            numbers = np.array(number_arms(model.arm_numbers, eligible), np.float64)
        slots = np.empty(count or 1, SLOT)
        filled, held = _among(model.policy, posteriors, table, numbers, key, slots)
        if not filled:
            raise nothing_eligible(model.name)
        slate = [Slot(model.arms[arm], chance) for arm, chance in slots.tolist()[:filled]]
        first = slate[0]
        return Decision(
            model.name, id, first.arm, first.propensity, slate if count else None, segment, held
        )
