"""Turns the records of one source topic into events, whatever their format."""

from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from stream_ts import limits
from stream_ts.errors import Refused
from stream_ts.events.codec import UNREADABLE
from stream_ts.events.sources import Source, as_json
from stream_ts.events.values import text

# A record's key and headers.
Envelope = tuple[bytes | None, Sequence[tuple[str, bytes | None]] | None]
# Raises Refused.
Decode = Callable[[bytes], Any]
# A Schema Registry's serializers start each record with a zero, and a schema's id in four bytes.
FRAME_BYTES = 5
# What carrying one more event costs in a routed record, beside its own bytes.
OVERHEAD_BYTES = 32
_encode = msgspec.json.Encoder(enc_hook=as_json, decimal_format="number").encode
_decode = msgspec.json.Decoder().decode


def is_framed(raw: bytes | None) -> bool:
    return raw is not None and len(raw) >= FRAME_BYTES and raw[0] == 0


def schema_id(raw: bytes) -> int:
    return int.from_bytes(raw[1:FRAME_BYTES])


def decode_json(raw: bytes) -> Any:
    """Plain, or as a registry's JSON Schema serializer writes it."""
    try:
        return _decode(raw)
    except UNREADABLE as error:
        if not is_framed(raw):
            raise Refused("bad_json", str(error)) from None
    try:
        return msgspec.json.decode(raw[FRAME_BYTES:], type=dict)
    except UNREADABLE:
        raise Refused(
            "bad_json",
            f"the record names schema {schema_id(raw)} of a Schema Registry, so it is Avro or "
            'Protobuf, not JSON: give the source format = "avro" or format = "protobuf"',
        ) from None


class Translator:
    """All the sources of one topic. They have one format, which `decode` reads."""

    def __init__(self, sources: list[Source], decode: Decode = decode_json) -> None:
        self.needs_key = any(source.needs_key for source in sources)
        self.needs_envelope = self.needs_key or any(source.needs_headers for source in sources)
        self._since_ms = min(source.since_ms for source in sources)
        self._sources, self._decode = sources, decode

    def translate(
        self, raw: bytes | None, time: int, envelope: Envelope | None = None
    ) -> tuple[list[tuple[str, bytes]], Refused | None]:
        """Each event's experiment and bytes, and why any source refused the record. Never raises.

        Together, the events are no larger than one event may be.
        """
        if time < self._since_ms:
            return [], None
        events, refusals, size = [], [], -OVERHEAD_BYTES
        try:
            value = self._decode(raw or b"")
            record = (value, *self._opened(envelope)) if envelope else (value, None, {})
        except Exception as error:
            return [], _refusal(error)
        for source in self._sources:
            try:
                for event in source.events(record) if time >= source.since_ms else ():
                    name, encoded = event["experiment"], _encode(event)
                    if (size := size + len(encoded) + OVERHEAD_BYTES) > limits.EVENT_BYTES:
                        return [], _too_large()
                    events.append((name if type(name) is str else text(name), encoded))
            except Exception as error:
                refusals.append(_refusal(error))
        return events, _merged(refusals) if refusals else None

    def _opened(self, envelope: Envelope) -> tuple[Any, dict[str, str]]:
        key, headers = envelope
        texts = {name: _text(raw) for name, raw in headers or () if raw is not None}
        if not (key and self.needs_key):
            return None, texts
        return self._decode(key) if is_framed(key) else _text(key), texts


def _text(raw: bytes) -> str:
    return raw.decode(errors="backslashreplace")


def _refusal(error: Exception) -> Refused:
    """Decoders raise errors of many kinds, and no record may stop a worker."""
    if isinstance(error, Refused):
        return error
    return Refused("bad_record", f"the record cannot be read: {error!r}")


def _merged(refusals: list[Refused]) -> Refused:
    return Refused(refusals[0].reason, "; ".join(dict.fromkeys(one.message for one in refusals)))


def _too_large() -> Refused:
    return Refused(
        "too_large",
        f"the events that the record stands for take over {limits.EVENT_BYTES} bytes in all: "
        "map fewer or smaller fields",
    )
