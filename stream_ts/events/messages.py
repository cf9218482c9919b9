"""Every message on the events, decisions and rejects topics."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from stream_ts import limits
from stream_ts.events.settings import Bid, Features, Settings
from stream_ts.events.values import Id, Name

# The version of the rules by which events count. Version 1 is that of release 0.2.0.
RULES = 2
# The revision of an experiment that is not there.
NO_REVISION = "none"

Time = float | str | None
Propensity = Annotated[float, Meta(gt=0, le=1)]
Segment = Annotated[str, Meta(max_length=limits.NAME_CHARS)] | int | float | None
_Count = Annotated[int, Meta(ge=-(10**15), le=10**15)]
_Seconds = Annotated[float, Meta(ge=0, le=1e11)]
_Mass = Annotated[float, Meta(ge=-1e45, le=1e45)]


class Message(Struct, tag_field="type", omit_defaults=True, gc=False):
    """Traffic. Unknown fields are ignored."""


class Experiment(Settings, tag_field="type", tag="experiment", kw_only=True):
    """Creates an experiment or replaces its settings. Counts are kept.

    With `if_revision` it is refused unless that is the revision of the settings in force, or "none"
    for an experiment that is not there. `author` and `id` go into the log of changes.
    """

    experiment: Name
    ts: Time = None
    if_revision: Name | None = None
    author: Name | None = None
    id: Id | None = None


class Candidate(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """What one request says of one arm: its bid, and its features for this request."""

    value: Bid | None = None
    features: Features | None = None


class Slot(Struct, omit_defaults=True, gc=False):
    """One position of a slate. `propensity` is the chance of this arm in this position."""

    arm: Name
    propensity: Propensity | None = None


Slate = Annotated[list[Slot], Meta(min_length=1, max_length=limits.SLATE_LENGTH)]


class Proposal(Struct, omit_defaults=True, gc=False):
    """A client's own choice for a sticky user, which stands unless the user has an arm already.

    If it has been `shown`, it stands even then.
    """

    arm: Name
    propensity: Propensity | None = None
    slate: Slate | None = None
    holdout: bool = False
    shown: bool = False


class Request(Message, tag="request"):
    """Asks for a choice, or for a slate of `count` arms."""

    experiment: Name
    id: Id
    eligible: list[str | int | float] | None = None
    segment: Segment = None
    count: Annotated[int, Meta(ge=1, le=limits.SLATE_LENGTH)] | None = None
    ts: Time = None
    user: Id | None = None
    features: Features | None = None
    candidates: dict[str, Candidate] | None = None
    proposal: Proposal | None = None


class Decision(Message, tag="decision"):
    """A choice. The worker publishes these; as input, one records a choice made elsewhere.

    `returning` says that a sticky user kept their arm, so this is no new try. `provisional` says
    that a client chose for a sticky user because no worker answered.
    """

    experiment: Name
    id: Id
    arm: Name
    propensity: Propensity | None = None
    slate: Slate | None = None
    segment: Segment = None
    holdout: bool = False
    eligible: list[str | int | float] | None = None
    ts: Time = None
    user: Id | None = None
    features: Features | None = None
    candidates: dict[str, Candidate] | None = None
    returning: bool = False
    provisional: bool = False


class Impression(Message, tag="impression"):
    """Says that a decision, or one arm of a slate, was really shown."""

    experiment: Name
    id: Id
    arm: Name | None = None
    ts: Time = None


class Reward(Message, tag="reward"):
    """Pays the decision with its `id`, or else its `user`'s latest.

    With `trial = "reward"` it names its arm and is a try by itself.
    """

    experiment: Name
    id: Id | None = None
    arm: Name | None = None
    value: float | bool | str = 1.0
    segment: Segment = None
    ts: Time = None
    user: Id | None = None
    goal: Name | None = None
    reward_id: Id | None = None


class Click(Reward, tag="click"):
    """Another name for a reward."""


class Tick(Message, tag="tick"):
    """Lets time pass in a file or an `Engine`. On Kafka it does nothing."""

    ts: float | str


class Rules(Message, tag="rules"):
    """In a file or an `Engine`, says which version of the counting rules applies from here on."""

    version: Annotated[int, Meta(ge=1, le=RULES)]
    ts: Time = None


class Evidence(Struct, forbid_unknown_fields=True):
    """What a posterior rests on, after any fading: tries, wins, and sums of reward values."""

    tries: _Mass
    wins: _Mass
    total: _Mass
    squares: _Mass


class Change(Struct, forbid_unknown_fields=True, omit_defaults=True):
    """What to add to one arm's counts. Without `evidence`, each win is worth 1 and is fresh.

    A contextual learner is taught it with the request's `features`, and the arm's for that request.
    """

    arm: Name
    segment: Segment = None
    selections: _Count = 0
    wins: _Count = 0
    losses: _Count = 0
    evidence: Evidence | None = None
    features: Features | None = None
    arm_features: Features | None = None
    reward_total: _Mass | None = None  # If it is not the evidence's total.
    goals: dict[str, tuple[_Count, _Mass]] = {}  # The wins and totals of goals after the first.


class Adjust(Message, tag="adjust", forbid_unknown_fields=True):
    """Adds to or takes from counts, for a repair or a warm start. Each `id` applies once.

    `without` lists the stretches that a repair takes out, each from and to in epoch seconds.
    """

    experiment: Name
    id: Id
    changes: list[Change]
    ts: Time = None
    without: list[tuple[_Seconds, _Seconds]] = []


class Reset(Message, tag="reset", forbid_unknown_fields=True):
    """Keeps an experiment's settings and forgets all else."""

    experiment: Name
    ts: Time = None
    if_revision: Name | None = None
    author: Name | None = None
    id: Id | None = None


class Delete(Message, tag="delete", forbid_unknown_fields=True):
    """Frees all of an experiment. Its name can be used again."""

    experiment: Name
    ts: Time = None
    if_revision: Name | None = None
    author: Name | None = None
    id: Id | None = None


class Forget(Message, tag="forget", forbid_unknown_fields=True):
    """Drops all that an experiment holds about a user. Counts are kept."""

    experiment: Name
    user: Id
    ts: Time = None


class Reject(Message, tag="reject"):
    """A refused event. Its bytes are in `original`, or in `original_base64` if not UTF-8."""

    reason: str
    message: str
    origin: dict[str, Any]
    original: str | None = None
    original_base64: bytes | None = None
    truncated: bool = False


Traffic = Request | Decision | Impression | Reward | Click
Control = Experiment | Adjust | Reset | Delete | Forget
Event = Traffic | Control | Tick | Rules
