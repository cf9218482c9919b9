"""The log of changes to an experiment's settings."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct, structs

from stream_ts.events.settings import Arm, Settings

KEPT = 100
# One change lists this many settings at most, and a longer value is cut short.
_LISTED, _VALUE_BYTES = 50, 500


class Difference(Struct):
    setting: str
    before: Any
    after: Any


class SettingsChange(Struct):
    """`time` is in epoch seconds, and `unlisted` counts the differences that are left out."""

    time: float
    kind: str
    author: str | None = None
    id: str | None = None
    settings: list[Difference] = []
    unlisted: int = 0


def differences(before: Settings | None, after: Settings) -> tuple[list[Difference], int]:
    """What a change of settings is, and how many more differences there are."""
    found = list(_differences(before, after))
    listed = [Difference(name, _short(old), _short(new)) for name, old, new in found[:_LISTED]]
    return listed, len(found) - len(listed)


def _differences(before: Settings | None, after: Settings) -> Iterator[tuple[str, Any, Any]]:
    if before is None:
        given = msgspec.to_builtins(after) | {"arms": list(after.arm_map())}
        yield from ((name, None, value) for name, value in given.items())
        return
    for name in Settings.__struct_fields__[1:]:
        if getattr(before, name) != getattr(after, name):
            yield name, getattr(before, name), getattr(after, name)
    old_arms, new_arms = before.arm_map(), after.arm_map()
    for arm in old_arms | new_arms:
        old, new = old_arms.get(arm), new_arms.get(arm)
        if old is None or new is None:
            yield f"arms.{arm}", old, new
        elif old != new:
            fields = zip(Arm.__struct_fields__, *map(structs.astuple, (old, new)), strict=True)
            yield from ((f"arms.{arm}.{name}", a, b) for name, a, b in fields if a != b)


def _short(value: Any) -> Any:
    encoded = msgspec.json.encode(value)
    if len(encoded) <= _VALUE_BYTES:
        return msgspec.json.decode(encoded)
    return encoded[:_VALUE_BYTES].decode(errors="ignore") + "…"
