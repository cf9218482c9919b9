"""Holds a caller's event to the rules that a worker would apply to its bytes."""

from typing import Any, TypeVar, cast

from msgspec.structs import astuple

from stream_ts import limits
from stream_ts.errors import Refused
from stream_ts.events import features
from stream_ts.events.codec import encode, from_object, too_large
from stream_ts.events.messages import Decision, Message, Request

_E = TypeVar("_E")


def checked(event: _E) -> tuple[bytes, _E]:
    """An event's bytes, and the event as a worker will read them. Raises what it would refuse."""
    raw, read = from_object(event)
    if isinstance(read, Refused):
        raise read
    if isinstance(event, Message):
        _refuse_bytes(event)
    return raw, cast(_E, read)


def _refuse_bytes(event: Any) -> None:
    """They would be written in base64, and so match no name or id that is given as text."""
    values = astuple(event)
    if bytes in map(type, values):
        field = event.__struct_fields__[list(map(type, values)).index(bytes)]
    elif (eligible := getattr(event, "eligible", None)) is None or bytes not in map(type, eligible):
        return
    else:
        field = "eligible"
    raise Refused("bad_event", f"{field} has bytes: decode them to text", field)


def is_short_text(value: object, most: int) -> bool:
    """Such a name or id always passes, and `checked` would cost a quarter of a call."""
    return type(value) is str and 0 < len(value) <= most and value.isascii()


def within_limit(event: object) -> bytes:
    """The bytes of an event whose fields are known to be sound."""
    raw = encode(event)
    if len(raw) > limits.EVENT_BYTES:
        raise too_large(raw)
    return raw


def check_context(event: Request | Decision) -> None:
    """For one whose features no `Chooser` will read."""
    if event.features:
        features.check(event.features)
    if event.candidates:
        for candidate in event.candidates.values():
            if candidate.features:
                features.check(candidate.features)
