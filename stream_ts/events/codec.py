"""Bytes to events and back."""

from collections.abc import Sequence
from typing import Any

import msgspec

from stream_ts import limits
from stream_ts.errors import Refused
from stream_ts.events.messages import Event, Reject

_MESSAGE_CHARS = 500
UNREADABLE = (msgspec.DecodeError, UnicodeError, RecursionError, TypeError)


def _plain(value: Any) -> Any:
    """numpy's scalars and arrays, which callers of `Engine` and `Client` often hold."""
    if not hasattr(value, "tolist"):
        raise TypeError(f"a {type(value).__name__} cannot be written as JSON")
    return value.tolist()


encode = msgspec.json.Encoder(enc_hook=_plain).encode
_decode = msgspec.json.Decoder(Event).decode


def too_large(raw: bytes) -> Refused:
    return Refused(
        "too_large", f"the event has {len(raw)} bytes: the limit is {limits.EVENT_BYTES}"
    )


def decode(raw: bytes | None) -> Event | Refused:
    """One event, or why it is not one. Never raises."""
    if not raw:
        return Refused("empty", "the record has no value: expected one JSON event")
    if len(raw) > limits.EVENT_BYTES:
        return too_large(raw)
    try:
        event: Event = _decode(raw)
    except msgspec.ValidationError as error:
        return Refused("bad_event", str(error))
    except UNREADABLE as error:
        return Refused("bad_json", str(error))
    return event


def decode_all(raws: Sequence[Any]) -> list[Event | Refused]:
    """`decode` for each record, without a Python call for each when all are sound."""
    try:
        if max(map(len, raws), default=0) <= limits.EVENT_BYTES:
            return list(map(_decode, raws))
    except UNREADABLE:
        pass
    return list(map(decode, raws))


def from_objects(objects: list[Any]) -> tuple[list[bytes], list[Event | Refused]]:
    """Events given as dicts, held to the same rules as on the wire: their bytes, and the events."""
    try:
        raws = list(map(encode, objects))
    except (TypeError, ValueError, OverflowError, RecursionError) as error:
        if len(objects) == 1:
            return [ascii(type(objects[0])).encode()], [Refused("bad_event", str(error))]
        singles = [from_objects([one]) for one in objects]
        return [raw for (raw,), _ in singles], [event for _, (event,) in singles]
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
