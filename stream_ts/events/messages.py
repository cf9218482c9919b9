"""Every message on the events, decisions and rejects topics."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from stream_ts import limits
from stream_ts.events.settings import Settings
from stream_ts.events.values import Id, Name

Time = float | str | None
Propensity = Annotated[float, Meta(gt=0, le=1)]
Segment = Annotated[str, Meta(max_length=limits.NAME_CHARS)] | int | float | None
_Count = Annotated[int, Meta(ge=-(10**15), le=10**15)]
_Mass = Annotated[float, Meta(ge=-1e45, le=1e45)]


class Message(Struct, tag_field="type", omit_defaults=True, gc=False):
    """Traffic. Unknown fields are ignored."""


class Experiment(Settings, tag_field="type", tag="experiment", kw_only=True):
    """Creates an experiment or replaces its settings. Counts are kept."""

    experiment: Name
    ts: Time = None


class Request(Message, tag="request"):
    """Asks for a choice, or for a slate of `count` arms."""

    experiment: Name
    id: Id
    eligible: list[str | int | float] | None = None
    segment: Segment = None
    count: Annotated[int, Meta(ge=1, le=limits.SLATE_LENGTH)] | None = None
    ts: Time = None


class Slot(Struct, omit_defaults=True, gc=False):
    """One position of a slate. `propensity` is the chance of this arm in this position."""

    arm: Name
    propensity: Propensity | None = None


class Decision(Message, tag="decision"):
    """A choice. The worker publishes these; as input, one records a choice made elsewhere."""

    experiment: Name
    id: Id
    arm: Name
    propensity: Propensity | None = None
    slate: Annotated[list[Slot], Meta(min_length=1, max_length=limits.SLATE_LENGTH)] | None = None
    segment: Segment = None
    holdout: bool = False
    eligible: list[str | int | float] | None = None
    ts: Time = None


class Impression(Message, tag="impression"):
    """Says that a decision, or one arm of a slate, was really shown."""

    experiment: Name
    id: Id
    arm: Name | None = None
    ts: Time = None


class Reward(Message, tag="reward"):
    """Pays a decision. With `trial = "reward"` it names its arm and is a try by itself."""

    experiment: Name
    id: Id | None = None
    arm: Name | None = None
    value: float | bool | str = 1.0
    segment: Segment = None
    ts: Time = None


class Click(Reward, tag="click"):
    """Another name for a reward."""


class Tick(Message, tag="tick"):
    """Lets time pass in a file or an `Engine`. On Kafka it does nothing."""

    ts: float | str


class Evidence(Struct, forbid_unknown_fields=True):
    """What a posterior rests on, after any fading: tries, wins, and sums of reward values."""

    tries: _Mass
    wins: _Mass
    total: _Mass
    squares: _Mass


class Change(Struct, forbid_unknown_fields=True, omit_defaults=True):
    """What to add to one arm's counts. Without `evidence`, each win is worth 1 and is fresh."""

    arm: Name
    segment: Segment = None
    selections: _Count = 0
    wins: _Count = 0
    losses: _Count = 0
    evidence: Evidence | None = None


class Adjust(Message, tag="adjust", forbid_unknown_fields=True):
    """Adds to or takes from counts, for a repair or a warm start. Each `id` applies once."""

    experiment: Name
    id: Id
    changes: list[Change]
    ts: Time = None


class Reject(Message, tag="reject"):
    """A refused event. Its bytes are in `original`, or in `original_base64` if not UTF-8."""

    reason: str
    message: str
    origin: dict[str, Any]
    original: str | None = None
    original_base64: bytes | None = None
    truncated: bool = False


Event = Experiment | Request | Decision | Impression | Reward | Click | Tick | Adjust
