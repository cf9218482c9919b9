"""Finds the value of an event's field in a source's record: by a path, or a template of paths."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec

from stream_ts.events.values import text

KEY, HEADER = "@key", "@header."
_PLACEHOLDER = re.compile(r"\{([^{}]+)\}")

# A record's decoded value, its decoded key, and its headers as text.
Record = tuple[Any, Any, dict[str, str]]
# Gives None if the record has nothing there.
Finder = Callable[[Record], Any]


class Fields:
    """A decoded value that is not a dict, and gives its fields one at a time."""

    __slots__ = ()

    def get(self, name: str) -> Any:
        raise NotImplementedError

    def whole(self) -> Any:
        """As dicts, lists, text and numbers."""
        raise NotImplementedError


def paths_in(spelling: str) -> list[str]:
    return _PLACEHOLDER.findall(spelling) or [spelling]


def finder(spelling: str) -> Finder:
    """For "a.b", "@key", "@key.a", "@header.NAME", or text with such paths in braces."""
    if "{" in spelling or "}" in spelling:
        parts = _PLACEHOLDER.split(spelling)
        if any("{" in part or "}" in part for part in parts):
            raise ValueError(f'has a stray brace in {spelling!r}: write "{{session}}-{{slot}}"')
        return partial(_filled, "{}".join(parts[::2]), list(map(finder, parts[1::2])))
    if not spelling:
        raise ValueError('is empty: give a path, such as "data.id"')
    if spelling.startswith(HEADER):
        return lambda record: record[2].get(spelling[len(HEADER) :])
    if spelling == KEY:
        return lambda record: record[1]
    if spelling.startswith(f"{KEY}."):
        inner = finder(spelling[len(KEY) + 1 :])
        return lambda record: inner((_parsed(record[1]), None, {}))
    return partial(_at, spelling, spelling.split("."))


def _at(path: str, steps: list[str], record: Record) -> Any:
    """A number indexes a list, and a name may itself have dots."""
    found = record[0]
    if type(found) is dict and path in found:
        return found[path]
    for step in steps:
        if type(found) is dict or isinstance(found, Fields):
            found = found.get(step)
        elif type(found) is list and step.isdecimal() and int(step) < len(found):
            found = found[int(step)]
        else:
            return None
    return found


def _filled(template: str, finders: list[Finder], record: Record) -> str | None:
    parts = [find(record) for find in finders]
    if any(part is None or isinstance(part, dict | list | Fields) for part in parts):
        return None
    return template.format(*map(text, parts))


def _parsed(key: Any) -> Any:
    try:
        return msgspec.json.decode(key) if type(key) is str else key
    except msgspec.DecodeError:
        return None
