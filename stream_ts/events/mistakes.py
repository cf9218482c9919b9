"""Says what is wrong with an experiment's settings, in the words of the docs."""

import difflib
from collections.abc import Iterator
from functools import cache
from typing import Any

import msgspec

from stream_ts import limits
from stream_ts.errors import Refused
from stream_ts.events.settings import Arm, Holdout, Settings
from stream_ts.events.values import Name

_fields = cache(msgspec.structs.fields)
_NAME = f"a name of 1 to {limits.NAME_CHARS} characters"
_DURATION = 'seconds, or text such as "90s", "10m", "3h" or "7d"'
_EXPECTED = {
    "arms": f'1 to {limits.ARMS} names, such as ["red", "blue"], or a table of them',
    "trial": '"decision", "impression" or "reward"',
    "choose_on_reward": "true or false",
    "window": _DURATION,
    "reward": '"binary", "fraction" or "amount"',
    "prior": "alpha and beta, each from 0.001 to 1e13, such as [1, 1]",
    "half_life": _DURATION,
    "floor": "a probability from 0 to 1, such as 0.01 for 1%",
    "holdout": "a table of arm and share",
    "exploration": "a number from 0.0001 to 100",
    "seed": "a whole number that fits in 64 bits",
    "learner": '"adaptive", "textbook" or "contextual"',
    "sticky": "true or false",
    "goals": f'1 to {limits.GOALS} names, such as ["purchase", "click"]',
    "winner": "the name of one of the arms",
    "payload": "any JSON",
    "features": "a table of features",
    "url": f"an address of up to {limits.URL_CHARS} characters",
    "value": "a number from 1e-12 to 1e12",
    "paused": "true or false",
    "arm": "the name of one of the arms",
    "share": "above 0 and below 1, such as 0.05 for 5%",
}


def first_mistake(given: Any) -> Refused | None:
    """The first setting that is unknown, missing or wrong in itself, among parsed TOML or JSON.

    How settings fit together is for `Settings` to say.
    """
    if isinstance(given, dict):
        for path, problem in _mistakes(Settings, given, ""):
            return Refused("bad_event", f"{path} {problem}", path)
    return None


def _mistakes(kind: Any, given: dict[str, Any], prefix: str) -> Iterator[tuple[str, str]]:
    fields = {field.name: field for field in _fields(kind)}
    for name, value in given.items():
        path = f"{prefix}{name:.60}"
        if name not in fields:
            close = difflib.get_close_matches(name[:60].lower(), fields, 1)
            remedy = f"write {close[0]}, or remove it" if close else "remove it"
            yield path, f"is not a setting ({', '.join(fields)}): {remedy}"
        elif not _fits(value, fields[name].type):
            if name == "holdout" and isinstance(value, dict):
                yield from _mistakes(Holdout, value, "holdout.")
            elif name == "arms":
                yield from _arm_mistakes(value)
            yield path, _wrong(_EXPECTED[name], value)
    for name, field in fields.items():
        if field.required and name not in given:
            yield prefix + name, f"is missing: it must be {_EXPECTED[name]}"


def _arm_mistakes(arms: Any) -> Iterator[tuple[str, str]]:
    if isinstance(arms, dict):
        for name, arm in arms.items():
            if isinstance(arm, dict):
                yield from _mistakes(Arm, arm, f"arms.{name:.60}.")
                try:
                    msgspec.convert(arm, Arm)
                except msgspec.ValidationError as error:  # Its message starts with the field.
                    field, _, problem = str(error).partition(" ")
                    yield f"arms.{name:.60}.{field}", problem
            else:
                yield f"arms.{name:.60}", _wrong("a table of its settings, or {}", arm)
    elif isinstance(arms, list):
        for index, name in enumerate(arms):
            if not _fits(name, Name):
                yield f"arms[{index}]", _wrong(_NAME, name)


def _fits(value: Any, kind: Any) -> bool:
    try:
        msgspec.convert(value, kind)
    except msgspec.ValidationError:
        return False
    return True


def _wrong(expected: str, found: Any) -> str:
    return f"must be {expected}, not {msgspec.json.encode(found).decode():.60}"
