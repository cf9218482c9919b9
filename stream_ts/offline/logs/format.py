"""The lines that a log may have beside the events themselves."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from stream_ts.errors import Refused, check_version
from stream_ts.events import codec
from stream_ts.events.messages import (
    Click,
    Control,
    Decision,
    Impression,
    Reject,
    Request,
    Reward,
    Rules,
    Tick,
    Time,
)

VERSION = 2
_ONE_LINE = bytes.maketrans(b"\r\n", b"  ")


class Header(msgspec.Struct, tag_field="type", tag="export", omit_defaults=True):
    """An export's first line. `positions` is where each partition of the events topic was cut.

    `events` counts the lines that the ledger counts. `trimmed` lists the partitions that have lost
    their oldest events or decisions. `since` and `until` are in epoch seconds.
    """

    version: int
    name: str = ""
    cluster: str = ""
    positions: list[Annotated[int, Meta(ge=0)]] = []
    events: int | None = None
    experiment: str | None = None
    since: Annotated[float, Meta(ge=0, lt=1e11)] | None = None
    until: Annotated[float, Meta(ge=0, lt=1e11)] | None = None
    trimmed: list[int] = []
    restored: bool = False
    senders_times: bool = False  # Some records are older than the topic's use of broker times.

    def gap(self) -> str | None:
        """How the log falls short of all that its experiments have seen, if it does."""
        if self.restored:
            return (
                "the install was restored from a backup, and the events from before are not in it"
            )
        if self.trimmed:
            return f"Kafka had deleted the oldest records of {len(self.trimmed)} of its partitions"
        if self.senders_times:
            return "some of its events reached Kafka before the topic kept the broker's times"
        ends = (("from", self.since), ("until", self.until))
        period = [f"{word} {moment(round(ts * 1000))}" for word, ts in ends if ts is not None]
        return f"it was cut to the period {' '.join(period)}" if period else None


def partition_count(header: Header | None) -> int:
    """How many partitions the log's experiments were spread over."""
    return max(1, len(header.positions)) if header else 1


class LoggedDecision(Decision, tag="decision"):
    """With `answer`, a worker's decision for the event on the line before.

    One that is `adopted` was made by 0.2.0, and taken over by a later release under its own rules.
    `line` is no part of the format: it is set when the decision is paired with its event.
    """

    answer: bool = False
    adopted: bool = msgspec.field(default=False, name="stream_ts:adopted")
    line: int = msgspec.field(default=0, name="stream_ts:line")


class LoggedTick(Tick, tag="tick"):
    """With `partition`, how far that partition alone had closed its windows."""

    partition: int | None = None


class Unreadable(Reject, tag="reject"):
    """A record that was no event."""

    ts: Time = None

    def refusal(self) -> Refused:
        return Refused(self.reason, self.message)


class Claim(msgspec.Struct):
    """What any line says of itself, with nothing checked."""

    type: Any = "event"
    experiment: Any = None
    id: Any = None
    version: Any = None
    original: Any = None
    answer: Any = False


_Line = Request | LoggedDecision | Impression | Reward | Click | LoggedTick | Control | Rules
_decode = msgspec.json.Decoder(_Line | Unreadable).decode


def decode_lines(raws: Sequence[bytes], longest: int) -> list[Any]:
    """What each line holds, or why it is refused."""
    try:
        if max(map(len, raws), default=0) <= longest:
            return list(map(_decode, raws))
    except codec.UNREADABLE:
        pass
    return [_decode_line(raw, longest) for raw in raws]


def _decode_line(raw: bytes, longest: int) -> Any:
    if len(raw) > longest:
        return codec.too_large(raw)
    try:
        return _decode(raw)
    except codec.UNREADABLE as error:
        event = codec.decode(raw)  # It may find a better message, or quoted numbers.
        is_own = isinstance(event, Tick) or _claim(raw).answer is not False
        return (
            Refused("bad_event", str(error))
            if is_own and type(event) is not Refused
            else _as_line(event)
        )


def under_rules(rules: int, raws: Sequence[bytes], lines: list[Any]) -> list[Any]:
    """What `decode_lines` gave, with each event as earlier rules read it."""
    return [
        line if _is_logs_own(line) else _as_line(event)
        for line, event in zip(lines, codec.decode_all(raws, rules), strict=True)
    ]


def _is_logs_own(line: Any) -> bool:
    return type(line) in (Rules, LoggedTick, Unreadable) or getattr(line, "answer", False)


def _as_line(event: Any) -> Any:
    return LoggedDecision(*msgspec.structs.astuple(event)) if type(event) is Decision else event


def claim_of(raw: bytes) -> Claim:
    """The claim of a line, or of the record that an export's reject stands for."""
    claim = _claim(raw)
    return _claim(claim.original) if claim.type == "reject" else claim


def _claim(raw: bytes) -> Claim:
    try:
        return msgspec.json.decode(raw, type=Claim)
    except codec.UNREADABLE:
        return Claim()


def read_header(name: str, raw: bytes) -> Header | None:
    """The header that this line is, or None if it is anything else."""
    if (claim := _claim(raw)).type != "export":
        return None
    if isinstance(claim.version, int):
        check_version(name, claim.version, VERSION)
    try:
        return msgspec.json.decode(raw, type=Header)
    except codec.UNREADABLE as error:
        raise Refused("bad_event", f"{name} has a damaged header ({error}): export again") from None


def one_line(raw: bytes) -> bytes:
    """The same JSON, with no line break."""
    return raw.translate(_ONE_LINE).strip()


def moment(time_ms: int) -> str:
    """A time as people read it, and as `ts` accepts it."""
    spelled = datetime.fromtimestamp(time_ms / 1000, UTC).isoformat(timespec="milliseconds")
    return spelled.removesuffix("+00:00").removesuffix(".000") + "Z"
