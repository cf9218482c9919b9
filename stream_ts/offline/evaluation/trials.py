"""The rows that every estimate is made from, whichever kind of log they came from."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from typing import Generic, TypeVar

import numpy as np

from stream_ts.arrays import record
from stream_ts.compiled import Array
from stream_ts.errors import StreamTsError
from stream_ts.events.settings import Features
from stream_ts.offline.evaluation.contexts import Contexts
from stream_ts.offline.wording import listed

# One arm shown in one position. `arm`, `segment`, `offer` and `context` index lists in `Trials`.
TRIAL = record(
    line="<i8",
    time="<i8",  # Epoch milliseconds, or -1.
    decision="<i8",  # Counts up from 0. The rows of one slate share it, and stand together.
    reward="<f8",
    propensity="<f8",  # NaN if missing or impossible.
    weight="<f8",  # How many tries it stands for,
    count="<f8",  # and how many of those were seen: more than 1 only in a table of sums.
    context="<i4",
    arm="<i4",
    segment="<i4",
    offer="<i4",
    position="<i4",
)

_Key = TypeVar("_Key", bound=Hashable)


class Numbering(dict[_Key, int], Generic[_Key]):
    """Numbers its keys from 0 as they are first asked for."""

    def __missing__(self, key: _Key) -> int:
        self[key] = len(self)
        return self[key]

    def all(self, keys: Iterable[_Key]) -> list[int]:
        return list(map(self.__getitem__, keys))


@dataclass
class Trials:
    """One experiment's rows in time order. An offer is a set of arms that could have been shown."""

    rows: Array
    arms: list[str]
    offers: list[tuple[int, ...]]
    segments: list[str | None] = field(default_factory=lambda: [None])
    experiment: str | None = None
    unit: str = "line"
    notes: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)  # Why no estimate from it can be relied on.
    contexts: Contexts = field(default_factory=Contexts)
    arm_features: dict[str, Features | None] = field(default_factory=dict)
    columns: str | None = None  # Which of a table's columns were used.

    def without(self, dropped: Array, note: str) -> "Trials":
        return replace(self, rows=self.rows[~dropped], notes=[*self.notes, note])

    def thin_propensity(self) -> float:
        """Below this, an arm is all but not shown: it has under a tenth of an even share, and
        would come up fewer than a hundred times in the whole log."""
        sizes = np.array([len(offer) for offer in self.offers])
        return min(
            100 / float(self.rows["count"].sum()), 0.1 / float(sizes[self.rows["offer"]].mean())
        )


def pick_experiment(file: str, names: list[str], wanted: str | None) -> str:
    if wanted in names or (wanted is None and len(names) == 1):
        return wanted or names[0]
    if not names:
        raise StreamTsError(
            f"{file} has no experiment column: name one with --experiment-column, "
            "or leave out --experiment"
        )
    found = "several experiments" if wanted is None else f"no experiment {wanted!r}"
    raise StreamTsError(f"{file} has {found}: choose from {listed(names)} with --experiment")
