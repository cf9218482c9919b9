"""Holds a caller's event to the rules that a worker would apply to its bytes."""

from typing import TypeVar, cast

from stream_ts import limits
from stream_ts.errors import Refused
from stream_ts.events import features
from stream_ts.events.codec import encode, from_object, too_large
from stream_ts.events.messages import Decision, Request

_E = TypeVar("_E")


def checked(event: _E) -> tuple[bytes, _E]:
    """An event's bytes, and the event as a worker will read them. Raises what it would refuse."""
    raw, read = from_object(event)
    if isinstance(read, Refused):
        raise read
    return raw, cast(_E, read)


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
