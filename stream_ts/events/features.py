"""Turn a request's or an arm's features into the 8-byte words that learners read.

    bits 63-41  a hash of the feature's name, never 0
    bit  40     set for a number
    bits 39-0   a hash of the category, or the top of the number's float64

A number keeps its whole range and eight digits, so an epoch time is right to a few seconds.

Reports need text, so the words of a few requests are *labelled*: they are followed by each one's
name and value as zero-terminated UTF-8, and by a last word that holds how many features there are.
"""

import math
import struct
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from xxhash import xxh3_64_digest, xxh3_64_intdigest

from stream_ts.errors import Refused

# For one request, arm or candidate. Each element of a list counts.
VALUES = 2048
NAME_CHARS = 256
TEXT_CHARS = 8192
DEPTH = 16

VALUE_BITS = 40
LABEL_BYTES = 63
# The words of this many recent categories are kept, if they are no longer than this.
_KEPT, _KEPT_CHARS = 8192, 64

_float64 = struct.Struct("<d").pack
_Value = str | float


def _refuse(message: str) -> Refused:
    return Refused("bad_features", message, "features")


@lru_cache(maxsize=4 * VALUES)
def _name_bits(name: str) -> tuple[bytes, bytes]:
    """The top three bytes of a category's word, and of a number's."""
    if len(name) > NAME_CHARS:
        raise _refuse(
            f"the feature name {name!r:.60} has {len(name)} characters: "
            f"shorten it to {NAME_CHARS} or fewer"
        )
    bits = (xxh3_64_intdigest(name.encode()) >> VALUE_BITS + 1 or 1) << 1
    return bits.to_bytes(3, "little"), (bits | 1).to_bytes(3, "little")


def _flatten(name: str, value: Any, depth: int) -> Iterator[tuple[str, _Value]]:
    if depth > DEPTH:
        raise _refuse(f"feature {name!r:.60} nests more than {DEPTH} deep: flatten it")
    if isinstance(value, str):
        if len(value) > TEXT_CHARS:
            raise _refuse(
                f"feature {name!r:.60} has {len(value)} characters: shorten it to "
                f"{TEXT_CHARS} or fewer, or send its words as a list"
            )
        yield name, value
    elif isinstance(value, bool):
        yield name, "true" if value else "false"
    elif isinstance(value, int):
        if value.bit_length() > 1023:
            raise _refuse(f"feature {name!r:.60} is too large for a number: send it as text")
        yield name, float(value)
    elif isinstance(value, float):
        if math.isfinite(value):  # JSON spells the others as null.
            yield name, value
    elif isinstance(value, Mapping):
        for key, inner in value.items():
            yield from _flatten(f"{name}.{key}", inner, depth + 1)
    elif isinstance(value, list | tuple):
        for at, inner in enumerate(value):
            is_member = isinstance(inner, str | bool)
            yield from _flatten(name if is_member else f"{name}[{at}]", inner, depth + 1)
    elif value is not None:
        raise _refuse(
            f"feature {name!r:.60} must be text, a number, a boolean, a list or an object, "
            f"not {type(value).__name__}"
        )


def _too_many() -> Refused:
    return _refuse(f"features hold more than {VALUES} values: send fewer")


def flat(features: Mapping[str, Any]) -> list[tuple[str, _Value]]:
    """The name and value of each word: `geo.country`, `vector[0]`, and `tags` once for each tag."""
    found = []
    for name, value in features.items():
        for pair in _flatten(str(name), value, 1):
            found.append(pair)
            if len(found) > VALUES:
                raise _too_many()
    return found


def word(name: str, value: _Value) -> bytes:
    if isinstance(value, str):
        return xxh3_64_digest(value.encode())[3:] + _name_bits(name)[0]
    return _float64(value)[3:] + _name_bits(name)[1]


@lru_cache(maxsize=_KEPT)
def _label(text: str) -> bytes:
    return text.replace("\0", " ").encode()[:LABEL_BYTES] + b"\0"


def _labels(pairs: list[tuple[str, _Value]]) -> bytes:
    texts = [part[:LABEL_BYTES] if isinstance(part, str) else "" for pair in pairs for part in pair]
    labels = b"".join(map(_label, texts))
    return labels + bytes(-len(labels) % 8) + len(pairs).to_bytes(8, "little")


_kept_word = lru_cache(maxsize=_KEPT)(word)


def words(features: Mapping[str, Any], labelled: bool = False) -> bytes:
    """One little-endian word for each value. Raises `Refused` past a limit."""
    parts: list[bytes] = []
    for name, value in features.items():
        kind = type(value)
        if kind is str and len(value) <= _KEPT_CHARS:
            parts.append(_kept_word(name, value))
        elif (kind is float or kind is int) and -1e300 < value < 1e300:
            parts.append(_float64(value)[3:] + _name_bits(name)[1])  # As `word`, without a call.
        else:
            parts += [word(*pair) for pair in flat({name: value})]
    if len(parts) > VALUES:
        raise _too_many()
    return b"".join(parts) + _labels(flat(features)) if labelled else b"".join(parts)


def check(features: Mapping[str, Any]) -> None:
    """Refuse what `words` would, so that features logged under any learner can be learned from."""
    if len(features) > VALUES:
        words(features)
        return
    for name, value in features.items():
        kind = type(value)
        if len(name) > NAME_CHARS or not (
            len(value) <= TEXT_CHARS
            if kind is str
            else kind is float or kind is bool or (kind is int and -1e300 < value < 1e300)
        ):
            words(features)
            return
