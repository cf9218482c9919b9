"""The decisions of a log that this release cannot recompute, and why not."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

from stream_ts.arrays import NEVER
from stream_ts.events.messages import RULES, Decision, Experiment
from stream_ts.events.values import text
from stream_ts.offline.logs.format import moment
from stream_ts.offline.logs.stretch import Stretch
from stream_ts.offline.wording import listed

_NOT_CHECKED = "they count, but are not checked."


@dataclass
class _Span:
    why: str
    names: set[str] = field(default_factory=set)
    count: int = 0
    first: int = NEVER
    last: int = 0

    def add(self, name: str, time: int) -> None:
        self.names.add(name)
        self.count, self.first, self.last = (
            self.count + 1,
            min(self.first, time),
            max(self.last, time),
        )

    def __str__(self) -> str:
        return (
            f"{self.count:,} decisions of {listed(sorted(self.names))}, from {moment(self.first)} "
            f"to {moment(self.last)}, were made by 0.2.0{self.why}: {_NOT_CHECKED}"
        )


class Unchecked:
    """`see` each stretch. `proposed` counts clients' choices that a worker only let stand."""

    def __init__(self) -> None:
        self.proposed = self._outside = 0
        self.may_excuse = False
        self._weighed_otherwise: set[str] = set()
        self._amounts = _Span(", which weighed amounts and fractions in another way")
        self._adopted = _Span(" after its last checkpoint")

    def see(self, stretch: Stretch) -> None:
        answers: list[Any] = list(filter(None, stretch.answers))
        asked = zip(compress(stretch.column("proposal"), stretch.answers), answers, strict=True)
        self.proposed += sum(1 for proposal, answer in asked if proposal and not answer.returning)
        self._outside += sum(isinstance(event, Decision) for event in stretch.events)
        if stretch.rules == RULES:
            self._weighed_otherwise.clear()
        else:
            settings = (event for event in stretch.events if type(event) is Experiment)
            self._weighed_otherwise |= {
                text(s.experiment) for s in settings if s.reward != "binary"
            }
        self.may_excuse = bool(self._weighed_otherwise) or any(one.adopted for one in answers)

    def excuses(self, logged: Any, time: int) -> bool:
        """Whether a worker's decision is one of these. If so, it is counted."""
        name = text(logged.experiment)
        if is_excused := logged.adopted or name in self._weighed_otherwise:
            (self._adopted if logged.adopted else self._amounts).add(name, time)
        return bool(is_excused)

    def remarks(self) -> Iterator[str]:
        yield from (str(span) for span in (self._amounts, self._adopted) if span.count)
        if outside := self._outside + self.proposed:
            yield (
                f"{outside:,} decisions were made by a Client, an HTTP server or another system, "
                f"from a model that the log does not have: {_NOT_CHECKED}"
            )
