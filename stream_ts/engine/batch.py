"""What goes into the engine and what comes out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from stream_ts.arrays import NONE
from stream_ts.errors import Refused
from stream_ts.events.codec import decode, decode_all, reject
from stream_ts.events.messages import Decision, Event, Reject, Rules
from stream_ts.events.values import time_ms

Origin = dict[str, Any]


@dataclass(slots=True)
class Batch:
    """Events, with what a reject needs to name each: its bytes, and `origin(index)`.

    `times` are the broker's, in milliseconds; without them, each event's `ts` counts. `logged` has
    the decision that was really made for the event at an index. The engine records that one, and
    still puts out the one it would have made. A `silent` batch puts out only rejects.
    """

    raws: Sequence[bytes | None]
    events: list[Event | Refused]
    origin: Callable[[int], Origin]
    times: Sequence[int] | None = None
    logged: dict[int, Decision] = field(default_factory=dict)
    silent: bool = field(default=False, kw_only=True)

    @classmethod
    def of(
        cls,
        raws: Sequence[bytes | None],
        origin: Callable[[int], Origin],
        times: Sequence[int] | None = None,
    ) -> "Batch":
        return cls(raws, decode_all(raws), origin, times)

    def read_by(self, rules: int) -> None:
        """Decode the events again by earlier rules, up to where later ones begin."""
        for index, (raw, event) in enumerate(zip(self.raws, self.events, strict=True)):
            if isinstance(event, Rules) and event.version > rules:
                return
            # One that a source refused stays so.
            if raw and not (isinstance(event, Refused) and event.reason != "bad_event"):
                self.events[index] = decode(raw, rules)

    def own_times(self) -> list[int]:
        """Each event's `ts`, or NONE. An event whose `ts` is no time is replaced by its refusal."""
        times = []
        for index, event in enumerate(self.events):
            try:
                times.append(NONE if (ts := getattr(event, "ts", None)) is None else time_ms(ts))
            except Refused as refusal:
                self.events[index] = refusal
                times.append(NONE)
        return times

    def reject(self, refusal: Refused, index: int) -> Reject:
        return reject(refusal, self.origin(index), self.raws[index])


@dataclass(slots=True)
class Outputs:
    """`decided` and `rejected` give the index of the event that led to each output.

    That is the output's own event, unless it was parked: then it is the experiment or the tick
    that let it go. Decisions are in order; rejects need not be.
    """

    decisions: list[Decision] = field(default_factory=list)
    decided: list[int] = field(default_factory=list)
    rejects: list[Reject] = field(default_factory=list)
    rejected: list[int] = field(default_factory=list)

    def add_reject(self, reject: Reject, index: int) -> None:
        self.rejects.append(reject)
        self.rejected.append(index)

    def extend(self, other: "Outputs", index: int) -> None:
        self.decisions += other.decisions
        self.decided += [index] * len(other.decisions)
        self.rejects += other.rejects
        self.rejected += [index] * len(other.rejects)
