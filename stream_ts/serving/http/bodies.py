"""What the HTTP API takes and gives. Request bodies are cut from the events' own types."""

import difflib
import re
from functools import cache, partial
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from stream_ts.errors import Refused
from stream_ts.events.codec import UNREADABLE
from stream_ts.events.messages import Candidate, Decision, Impression, Request, Reward
from stream_ts.events.values import Id, Name
from stream_ts.serving.choice import Choice

ARRAY_LENGTH = 1000
# The URL, the broker and the server supply these.
_SUPPLIED = ("experiment", "ts", "proposal", "returning", "provisional")
_UNKNOWN = re.compile(r"unknown field `([^`]{1,60})`")


def _body_of(event: type[Struct], *optional: str) -> Any:
    fields: list[Any] = []
    for field in msgspec.structs.fields(event):
        if field.name in optional:
            fields.append((field.name, field.type | None, None))
        elif field.name not in _SUPPLIED:
            fields.append((field.name, field.type, field.default))
    return msgspec.defstruct(
        f"{event.__name__}Body",
        fields,
        namespace={"__doc__": (event.__doc__ or "").partition(".")[0] + "."},
        kw_only=True,
        forbid_unknown_fields=True,
    )


RequestBody = _body_of(Request, "id")
DecideBody: Any = RequestBody | Annotated[list[RequestBody], Meta(max_length=ARRAY_LENGTH)]  # type: ignore[valid-type]
RecordBody = _body_of(Decision, "id")
ImpressionBody = _body_of(Impression)
RewardBody = _body_of(Reward)


class TrackBody(Struct, forbid_unknown_fields=True):
    """What a user did. It pays their latest decision in every experiment that has the goal."""

    user: Id
    goal: Name
    value: float | bool | str = 1.0
    reward_id: Id | None = None


class Answer(Choice, tag="decision", kw_only=True):
    """A decision. `logged` is false if Kafka did not have it in time."""

    logged: bool


class Logged(Struct):
    """Kafka has the event."""

    logged: bool


class Recorded(Logged):
    """Kafka has the decision. Rewards name it by `id`."""

    id: Id


class Tracked(Logged):
    """Kafka has a reward for each of `experiments`. If none has the goal, `logged` is false."""

    experiments: list[str]


class Deleted(Struct):
    deleted: str


class Problem(Struct, omit_defaults=True):
    """`reason` is a short code, `field` the one at fault, and `id` the one to give in a retry."""

    error: str
    reason: str
    field: str | None = None
    id: str | None = None


_decoder = cache(partial(msgspec.json.Decoder, strict=False))  # A number may be in quotes.
_decide = _decoder(DecideBody).decode
_KNOWN = {
    name
    for kind in (RequestBody, RecordBody, RewardBody, Candidate)
    for name in kind.__struct_fields__
}


def read_body(raw: bytes, kind: Any) -> Any:
    """The body as JSON, whatever its Content-Type. An empty one has no fields."""
    try:
        return (_decide if kind is DecideBody else _decoder(kind).decode)(raw or b"{}")
    except msgspec.ValidationError as error:
        raise _invalid(str(error)) from None
    except UNREADABLE as error:
        raise Refused("bad_json", f"the body must be JSON: {error}") from None


def _invalid(cause: str) -> Refused:
    if not (unknown := _UNKNOWN.search(cause)):
        return Refused("bad_event", cause)
    close = difflib.get_close_matches(unknown[1].lower(), _KNOWN - {unknown[1]}, 1, 0.7)
    remedy = f"write {close[0]}, or remove it" if close else "remove it"
    return Refused("bad_event", f"{cause}: {remedy}", unknown[1])


def request_of(experiment: str, body: Any) -> Request:
    id = "" if body.id is None else body.id
    context = body.user, body.features, body.candidates
    return Request(experiment, id, body.eligible, body.segment, body.count, None, *context)
