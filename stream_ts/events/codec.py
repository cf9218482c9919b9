"""Bytes to events and back."""

from collections import deque
from collections.abc import Mapping, Sequence, Set, ValuesView
from contextlib import suppress
from typing import Any

import msgspec

from stream_ts import limits
from stream_ts.errors import Refused
from stream_ts.events import first_rules
from stream_ts.events.messages import RULES, Event, Reject, Traffic
from stream_ts.events.mistakes import first_mistake

_MESSAGE_CHARS = 500
_NOT_SETTINGS = ("type", "experiment", "ts", "if_revision", "author", "id")
UNREADABLE = (msgspec.DecodeError, UnicodeError, RecursionError, TypeError)
_UNWRITABLE = (TypeError, ValueError, OverflowError, RecursionError)


def _plain(value: Any) -> Any:
    """What callers of `Engine` and `Client` often hold: numpy's values, and other collections."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Set | ValuesView | range | deque):
        return list(value)
    raise TypeError(f"a {type(value).__name__} cannot be written as JSON")


encode = msgspec.json.Encoder(enc_hook=_plain).encode
_decode = msgspec.json.Decoder(Event).decode
_decode_quoted = msgspec.json.Decoder(Traffic, strict=False).decode


def too_large(raw: bytes) -> Refused:
    return Refused(
        "too_large", f"the event has {len(raw)} bytes: the limit is {limits.EVENT_BYTES}"
    )


def decode(raw: bytes | None, rules: int = RULES) -> Event | Refused:
    """One event, or why it is not one. Never raises."""
    if not raw:
        return Refused("empty", "the record has no value: expected one JSON event")
    if len(raw) > limits.EVENT_BYTES:
        return too_large(raw)
    try:
        event: Event = _decode(raw) if rules == RULES else first_rules.decode(raw)
    except msgspec.ValidationError as error:
        if rules == RULES and "got `str`" in str(error):
            with suppress(*UNREADABLE):
                event = _decode_quoted(raw)
                return event
        return _invalid(raw, str(error))
    except UNREADABLE as error:
        return Refused("bad_json", str(error))
    return event


def _invalid(raw: bytes, cause: str) -> Refused:
    # Other types, such as the large `routed` records, are not worth reading twice.
    if not cause.endswith("`$.type`"):
        with suppress(*UNREADABLE):
            fields = msgspec.json.decode(raw, type=dict[str, Any])
            if fields.get("type") == "experiment":
                settings = {key: fields[key] for key in fields if key not in _NOT_SETTINGS}
                if mistake := first_mistake(settings):
                    return mistake
    return Refused("bad_event", cause)


def decode_all(raws: Sequence[Any], rules: int = RULES) -> list[Event | Refused]:
    """`decode` for each record, without a Python call for each when all are sound."""
    try:
        if raws and max(map(len, raws)) <= limits.EVENT_BYTES:
            return list(map(_decode if rules == RULES else first_rules.decode, raws))
    except UNREADABLE:
        pass
    return [decode(raw, rules) for raw in raws]


def from_object(one: Any) -> tuple[bytes, Event | Refused]:
    """An event given as a dict, held to the same rules as on the wire: its bytes, and the event."""
    try:
        raw = encode(one)
    except _UNWRITABLE as error:
        return ascii(type(one)).encode(), Refused("bad_event", str(error))
    return raw, decode(raw)


def from_objects(objects: list[Any]) -> tuple[list[bytes], list[Event | Refused]]:
    """`from_object` for each, without a Python call for each when all are sound."""
    try:
        raws = list(map(encode, objects))
    except _UNWRITABLE:
        pairs = list(map(from_object, objects))
        return [raw for raw, _ in pairs], [event for _, event in pairs]
    return raws, decode_all(raws)


def reject(refusal: Refused, origin: dict[str, Any], raw: bytes | None) -> Reject:
    """The dead letter for a refused event."""
    letter = Reject(refusal.reason, refusal.message[:_MESSAGE_CHARS], origin)
    if raw is not None:
        kept = raw[: limits.REJECT_BYTES]
        letter.truncated = len(kept) < len(raw)
        try:
            letter.original = kept.decode()
        except UnicodeDecodeError:
            letter.original_base64 = kept
    return letter
