"""A few thousand events of a log, as columns."""

from dataclasses import dataclass, field
from itertools import compress, repeat
from typing import Any, cast

import numpy as np

from stream_ts.compiled import Array
from stream_ts.engine.batch import Batch
from stream_ts.events.messages import RULES, Decision


@dataclass(slots=True)
class LogBatch(Batch):
    """`answers` has the log's decisions by index, whether or not the engine is to record them."""

    answers: dict[int, Decision] = field(default_factory=dict)

    def read_by(self, rules: int) -> None:
        """A log's events are read by their own rules already."""


@dataclass(slots=True)
class Stretch:
    """`times` are in milliseconds, and `answers` has the logged decision for each event, or None.

    The other fields are for lines that are not among the events. `ticks` holds the latest for each
    partition, or for all under None, and applies after the events. `paired` counts the answers that
    the ledger counts too. `strays` are answers that follow no request of theirs, by line. `rules`
    are the counting rules that the events were read under.
    """

    raws: list[bytes]
    events: list[Any]
    answers: list[Decision | None]
    lines: Array
    times: Array
    ticks: dict[int | None, int] = field(default_factory=dict)
    paired: int = 0
    strays: dict[int, Decision] = field(default_factory=dict)
    rules: int = RULES

    def batch(self, recompute: bool = False) -> "LogBatch":
        """With `recompute`, the engine puts out its own decisions, and records them too.

        It always records those of 0.2.0, as it may not choose as that release did.
        """
        logged: Any = dict(compress(enumerate(self.answers), self.answers))
        lines, times = self.lines, self.times.tolist()
        given = logged
        if recompute and self.rules == RULES:
            given = {index: one for index, one in logged.items() if one.adopted}
        return LogBatch(
            self.raws,
            self.events,
            lambda at: {"line": int(lines[at])},
            times,
            given,
            logged,
            silent=not recompute,
        )

    def column(self, name: str) -> list[Any]:
        """A field of each event, or None where it has none."""
        return list(map(getattr, self.events, repeat(name), repeat(None)))

    def only(self, indexes: Array) -> "Stretch":
        """The events at these indexes, and nothing else."""
        chosen = indexes.tolist()
        raws, events, answers = (
            [column[index] for index in chosen]
            for column in cast(list[list[Any]], [self.raws, self.events, self.answers])
        )
        lines, times = self.lines[indexes], self.times[indexes]
        return Stretch(raws, events, answers, lines, times, rules=self.rules)

    def keep(self, wanted: Array) -> "Stretch":
        """Without the events for which `wanted` is false."""
        kept = self.only(np.flatnonzero(wanted))
        kept.ticks, kept.paired, kept.strays = self.ticks, self.paired, self.strays
        return kept
