"""A table's rows as the changes that `adjust` events carry."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from stream_ts.events.messages import Change, Evidence
from stream_ts.offline.tables.context import Context
from stream_ts.offline.tables.table import Rows


@dataclass(slots=True)
class Sum:
    """What an arm did at one time. `context` is as in `Rows`."""

    line: int
    time: int
    experiment: str | None
    arm: str
    segment: str | None
    context: str | bytes | None
    tries: float = 0
    wins: float = 0
    reward: float = 0
    squares: float = 0


_LABELS = ("time", "experiment", "arm", "segment", "context")
_FIGURES = ("tries", "wins", "reward", "squares")


def sums_of(chunks: Iterable[Rows]) -> list[Sum]:
    """In time order. Rows that are alike are added up."""
    found: dict[tuple[Any, ...], Sum] = {}
    for chunk in chunks:
        labels = zip(*(getattr(chunk, name).tolist() for name in _LABELS), strict=True)
        weighed = (getattr(chunk, name) * chunk.weight for name in _FIGURES)
        figures = zip(*(column.tolist() for column in weighed), strict=True)
        for line, key, row in zip(chunk.line.tolist(), labels, figures, strict=True):
            one = found.get(key) or found.setdefault(key, Sum(line, *key))
            for name, figure in zip(_FIGURES, row, strict=True):
                setattr(one, name, getattr(one, name) + figure)
    by_arm = defaultdict(list)
    for one in found.values():
        by_arm[one.experiment, one.arm].append(one)
    for sums in by_arm.values():
        _move_excess(sums[::-1])
        _move_excess(sums)
    return [one for one in found.values() if one.tries]


def _move_excess(sums: list[Sum]) -> None:
    """A report may book a click a day after its impression. Such wins move to the next row."""
    for one, following in pairwise(sums):
        if one.wins > one.tries:
            share = 1 - one.tries / one.wins
            for name in _FIGURES[1:]:
                moved = getattr(one, name) * share
                setattr(one, name, getattr(one, name) - moved)
                setattr(following, name, getattr(following, name) + moved)


def changes_of(sums: Iterable[Sum]) -> Iterator[Change]:
    """Counts are whole, so fractions are carried to the arm's next change. Evidence is exact."""
    owed: dict[tuple[Any, ...], tuple[float, float]] = {}
    for one in sums:
        key = one.experiment, one.arm, one.segment
        tries_owed, wins_owed = owed.get(key, (0, 0))
        tries = round(one.tries + tries_owed)
        wins = max(0, min(tries, round(one.wins + wins_owed)))
        owed[key] = one.tries + tries_owed - tries, one.wins + wins_owed - wins
        evidence = Evidence(one.tries, min(one.wins, one.tries), one.reward, one.squares)
        context = Context.of(one.context)
        features = context.features or None, context.arm_features(one.arm)
        yield Change(one.arm, one.segment, tries, wins, tries - wins, evidence, *features)
