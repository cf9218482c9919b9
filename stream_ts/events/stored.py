"""Reads what this or an earlier release stored as JSON with a `version`."""

from typing import TypeVar

import msgspec

from stream_ts.errors import check_version

_T = TypeVar("_T")


class _Versioned(msgspec.Struct):
    version: int


def read_stored(what: str, raw: bytes, kind: type[_T], version: int) -> _T:
    """Raises if a later release wrote it, whatever its other fields have become."""
    check_version(what, msgspec.json.decode(raw, type=_Versioned).version, version)
    return msgspec.json.decode(raw, type=kind)
