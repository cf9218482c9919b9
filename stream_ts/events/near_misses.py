"""Events may have fields of their sender's own. This finds those that look like mistakes."""

import difflib
from functools import lru_cache
from typing import Any

import msgspec

from stream_ts.events.codec import UNREADABLE

_keys = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_TIMES = ("timestamp", "time", "datetime", "date", "eventtime", "createdat")
_AMOUNTS = ("amount", "revenue", "price", "total")


def near_misses(kind: Any, raw: bytes, is_timed: bool, is_amount: bool = False) -> dict[str, str]:
    """Each field that was ignored, and the one that it resembles and that the event lacks."""
    try:
        keys = _keys(raw)
    except UNREADABLE:  # Decoding an event passes over what is wrong in a field that it ignores.
        return {}
    found = {key: _resembled(kind, key[:60]) for key in keys if key not in _known(kind)}
    if is_amount and "value" in _known(kind):
        found |= {key: "value" for key in found if key.lower() in _AMOUNTS}
    return {
        key[:60]: meant
        for key, meant in found.items()
        if meant and meant not in keys and not (meant == "ts" and is_timed)
    }


@lru_cache
def _known(kind: Any) -> frozenset[str]:
    return frozenset(("type", *kind.__struct_fields__))


@lru_cache(maxsize=4096)
def _resembled(kind: Any, key: str) -> str | None:
    plain = key.lower().replace("_", "").replace("-", "").strip("@ ")
    if plain in _TIMES:
        return "ts"
    fields = {field.replace("_", ""): field for field in _known(kind)}
    close = difflib.get_close_matches(plain, fields, 1, cutoff=0.8)
    # A name that only adds to a known one, as user_id or segment_name do, is the sender's own.
    if not close or len(plain) > len(close[0]) + 1:
        return None
    return fields[close[0]]
