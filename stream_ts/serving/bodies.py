"""What the HTTP API takes and gives. Request bodies are cut from the events' own types."""

import re
from typing import Any

import msgspec
from aiohttp import web

from stream_ts.errors import Refused
from stream_ts.events.codec import UNREADABLE, encode
from stream_ts.events.messages import Decision, Impression, Request, Reward
from stream_ts.events.mistakes import first_mistake
from stream_ts.events.settings import Settings


def _body_of(event: type[msgspec.Struct], *optional: str) -> Any:
    """An event's type without the fields that the URL and the broker supply."""
    fields: list[Any] = []
    for field in msgspec.structs.fields(event):
        if field.name in optional:
            fields.append((field.name, field.type | None, None))
        elif field.name not in ("experiment", "ts"):
            fields.append((field.name, field.type, field.default))
    return msgspec.defstruct(f"{event.__name__}Body", fields, namespace={"__doc__": event.__doc__})


RequestBody = _body_of(Request, "id")
ImpressionBody = _body_of(Impression)
RewardBody = _body_of(Reward)


class Answer(Decision, tag="decision", kw_only=True):
    """A decision. `logged` is false if Kafka did not have it in time."""

    logged: bool


class Logged(msgspec.Struct):
    """Kafka has the event."""

    logged: bool


class Problem(msgspec.Struct, omit_defaults=True):
    """`reason` is a short code, `field` the one at fault, and `id` the one to give in a retry."""

    error: str
    reason: str
    field: str | None = None
    id: str | None = None


_FIELDS = {
    "missing_arm": "arm",
    "unknown_arm": "arm",
    "missing_id": "id",
    "bad_value": "value",
    "no_eligible_arm": "eligible",
    "unknown_experiment": "experiment",
    "unknown_segment": "segment",
    "too_many_segments": "segment",
}
# As msgspec names a field, or as a check of the settings does.
_NAMED = (
    re.compile(r"at `\$\.([^`]+)`$"),
    re.compile(r"field `([^`]+)`"),
    re.compile(rf"\b({'|'.join(Settings.__struct_fields__)})\b"),
)
_STATUSES = {
    "unauthorized": 401,
    "forbidden": 403,
    "unknown_experiment": 404,
    "unknown_segment": 404,
    "not_applied": 409,
    "too_large": 413,
}
_MESSAGE_CHARS = 1000


async def read_body(request: web.Request, kind: Any) -> Any:
    """The body as JSON, whatever its Content-Type. An empty one has no fields."""
    raw = await request.read() or b"{}"
    try:
        if kind is Settings and (mistake := first_mistake(msgspec.json.decode(raw))):
            raise mistake
        return msgspec.json.decode(raw, type=kind)
    except msgspec.ValidationError as error:
        raise Refused("bad_event", str(error)) from None
    except UNREADABLE as error:
        raise Refused("bad_json", f"the body must be a JSON object: {error}") from None


def reply(body: Any, status: int = 200) -> web.Response:
    return web.Response(body=encode(body), status=status, content_type="application/json")


def refusal_reply(refusal: Refused) -> web.Response:
    field = refusal.field or _FIELDS.get(refusal.reason)
    if field is None and refusal.reason == "bad_event":
        matches = (pattern.search(refusal.message) for pattern in _NAMED)
        field = next((match[1][:_MESSAGE_CHARS] for match in matches if match), None)
    problem = Problem(refusal.message[:_MESSAGE_CHARS], refusal.reason, field)
    response = reply(problem, _STATUSES.get(refusal.reason, 400))
    if refusal.reason == "unauthorized":
        response.headers["WWW-Authenticate"] = "Bearer"
    return response
