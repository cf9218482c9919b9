"""A model as named sections of bytes, and what has changed between two of those.

Nothing here knows a model's fields: a `bytes` field is its own section, and any other is its JSON.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import cramjam
import msgspec
import numpy as np

from stream_ts.compiled import Array
from stream_ts.model.model import Model

_TYPES = {field.name: field.type for field in msgspec.structs.fields(Model)}
_DECODERS = {name: msgspec.json.Decoder(kind).decode for name, kind in _TYPES.items()}
# A section this short is sent whole if it has changed.
_SHORT_BYTES = 256

Sections = dict[str, bytes]


class Patch(msgspec.Struct, array_like=True):
    """A section's new length, the gaps between its changed 8-byte words, and their changed bits."""

    length: int
    gaps: bytes
    bits: bytes


# By section: all of it, or a patch. The first update of a model has every section whole.
Update = dict[str, bytes | Patch]
_decode_update = msgspec.msgpack.Decoder(Update).decode


def sections_of(model: Model) -> Sections:
    return {
        name: getattr(model, name) if kind is bytes else msgspec.json.encode(getattr(model, name))
        for name, kind in _TYPES.items()
    }


def difference(old: Sections, new: Sections) -> Update:
    return {
        name: content if len(content) <= _SHORT_BYTES else _patch(old[name], content)
        for name, content in new.items()
        if content != old[name]
    }


def pack(update: Update | Sections) -> bytes:
    return bytes(cramjam.zstd.compress(msgspec.msgpack.encode(update), level=1))


def unpack(packed: bytes) -> Update:
    return _decode_update(bytes(cramjam.zstd.decompress(packed)))


def changed_by(updates: Iterable[Update], old: Sections) -> Sections:
    """The sections that these updates touch, as they leave them. Each is copied only once."""
    steps: dict[str, list[Any]] = {}
    for update in updates:
        for name, change in update.items():
            if isinstance(change, bytes):
                steps[name] = [change]
            else:
                (steps.get(name) or steps.setdefault(name, [old[name]])).append(change)
    return {name: _patched(start, patches) for name, (start, *patches) in steps.items()}


def model_from(changed: Sections, old: Model | None) -> Model:
    """A model with these sections, and otherwise as `old`. Unknown sections are passed over."""
    fields: dict[str, Any] = {
        name: content if kind is bytes else _DECODERS[name](content)
        for name, content in changed.items()
        if (kind := _TYPES.get(name))
    }
    return msgspec.structs.replace(old, **fields) if old else Model(**fields)


def _words(content: bytes, length: int) -> Array:
    """A copy with room for `length` bytes, cut or filled with zeros."""
    words = np.zeros(-(-length // 8), "<u8")
    kept = min(length, len(content))
    words.view(np.uint8)[:kept] = np.frombuffer(content, np.uint8, kept)
    return words


def _patch(old: bytes, new: bytes) -> Patch:
    is_aligned = len(old) == len(new) and len(new) % 8 == 0
    before, after = (
        np.frombuffer(one, "<u8") if is_aligned else _words(one, len(new)) for one in (old, new)
    )
    places = np.flatnonzero(before != after)
    gaps = np.diff(places, prepend=0).astype("<u4")
    return Patch(len(new), gaps.tobytes(), (before[places] ^ after[places]).tobytes())


def _patched(start: bytes, patches: Sequence[Patch]) -> bytes:
    if not patches:
        return start
    length = len(start)
    words = _words(start, max(length, *(patch.length for patch in patches)))
    for patch in patches:
        words.view(np.uint8)[patch.length : length] = 0
        words[np.cumsum(np.frombuffer(patch.gaps, "<u4"))] ^= np.frombuffer(patch.bits, "<u8")
        length = patch.length
    return words.view(np.uint8)[:length].tobytes()
