"""One [sources.NAME] table: how the records of a user's own topic become events."""

import difflib
import re
from collections.abc import Collection, Iterable
from functools import partial
from typing import Any

import msgspec

from stream_ts.errors import Refused
from stream_ts.events.messages import Click, Decision, Impression, Request, Reward
from stream_ts.events.paths import HEADER, KEY, Fields, Finder, Record, finder, paths_in
from stream_ts.events.values import text, time_ms

FORMATS = ("json", "avro", "protobuf")
_TYPES = {kind.__name__.lower(): kind for kind in (Request, Decision, Impression, Reward, Click)}
_SETTINGS = ("topic", "type", "format", "fields", "constants", "where", "since")
# A record that lacks one of these is refused: left out, `value` or `goal` would make a win.
_NEEDED = ("experiment", "id", "value", "goal")


class Source:
    """Raises ValueError, whose message starts with the setting at fault."""

    def __init__(self, table: dict[str, Any]) -> None:
        _check_names("", table, _SETTINGS, "a setting of a source")
        self.topic = _topic(table.get("topic"))
        self.type = _one_of("type", table.get("type"), _TYPES)
        self.format = _one_of("format", table.get("format", "json"), FORMATS)
        self.since_ms = _since(table.get("since", 0))
        self._fields, self._constants, where = (
            _expect(name, table.get(name, {}), dict, 'a table, such as { id = "data.id" }')
            for name in ("fields", "constants", "where")
        )
        self._check_event()
        self._paths: list[str] = []
        self._finders = [(name, self._field(name, path)) for name, path in self._fields.items()]
        self._where = [
            (self._finder(f"where.{path}", path), _allowed(path, where[path])) for path in where
        ]
        self._start = {"type": self.type, **self._constants}
        self.needs_key = any(path.partition(".")[0] == KEY for path in self._paths)
        self.needs_headers = any(path.startswith(HEADER) for path in self._paths)

    def events(self, record: Record) -> list[dict[str, Any]]:
        """One for each experiment, or none if `where` leaves the record out. Raises Refused."""
        for find, allowed in self._where:
            if (found := find(record)) is None or text(found) not in allowed:
                return []
        event = self._start.copy()
        for name, find in self._finders:
            if (found := find(record)) is not None:
                event[name] = found
            elif name in _NEEDED and not (name == "id" and self._pays_user(record)):
                path = self._fields[name]
                raise Refused("missing_field", f"the record has no {path!r} to take {name} from")
        if type(names := event["experiment"]) is list:
            return [event | {"experiment": name} for name in dict.fromkeys(map(text, names))]
        return [event]

    def _pays_user(self, record: Record) -> bool:
        find = dict(self._finders).get("user")
        return self.type in ("reward", "click") and find is not None and find(record) is not None

    def _check_event(self) -> None:
        fields = msgspec.structs.fields(_TYPES[self.type])
        known = {field.name: field for field in fields if field.name != "ts"}
        _check_names("fields.", self._fields, known, f"a field of a {self.type}")
        _check_names("constants.", self._constants, known, f"a field of a {self.type}")
        for name, field in known.items():
            if name in self._fields and name in self._constants:
                raise ValueError(f"{name} is in both fields and constants: remove one")
            if field.required and name not in self._fields and name not in self._constants:
                raise ValueError(f"a {self.type} needs {name}: put it in fields or constants")
        for name, value in self._constants.items():
            several = name == "experiment" and type(value) is list and value
            for one in several or [value]:
                try:
                    msgspec.convert(one, known[name].type, strict=False)
                except msgspec.ValidationError as error:
                    raise ValueError(f"constants.{name} cannot be {one!r:.60}: {error}") from None

    def _field(self, name: str, path: Any) -> Finder:
        if name == "features":
            return self._features(f"fields.{name}", path)
        if name == "candidates" and type(path) is dict:
            return self._candidates(f"fields.{name}", path)
        return self._finder(f"fields.{name}", path)

    def _finder(self, setting: str, path: Any) -> Finder:
        _expect(setting, path, str, 'a path in quotes, such as "data.id"')
        self._paths += paths_in(path)
        try:
            return finder(path)
        except ValueError as error:
            raise ValueError(f"{setting} {error}") from None

    def _features(self, setting: str, paths: Any) -> Finder:
        """One path to an object, a list of paths, or a table of names and paths."""
        if type(paths) is list:
            paths = {str(path): path for path in paths}
        if type(paths) is not dict:
            return self._finder(setting, paths)
        return partial(_table, {n: self._features(f"{setting}.{n}", paths[n]) for n in paths})

    def _candidates(self, setting: str, table: dict[str, Any]) -> Finder:
        _check_names(f"{setting}.", table, ("each", "arm", "value", "features"), "a setting")
        each, arm = (self._finder(f"{setting}.{name}", table.get(name)) for name in ("each", "arm"))
        more = {
            name: make(f"{setting}.{name}", table[name])
            for name, make in (("value", self._finder), ("features", self._features))
            if name in table
        }

        def find(record: Record) -> Any:
            # Without its candidates, a request could get an arm that it must not.
            if type(items := each(record)) is not list:
                raise Refused("missing_field", f"the record has no list at {table['each']!r}")
            inner = [(item, *record[1:]) for item in items]
            if None in (names := list(map(arm, inner))):
                raise Refused("missing_field", f"a candidate has no {table['arm']!r} to name it")
            return {text(n): _table(more, one) or {} for n, one in zip(names, inner, strict=True)}

        return find


def as_json(value: Any) -> Any:
    """For the encoder of events: what a decoder gave that is not JSON yet."""
    if isinstance(value, Fields):
        return value.whole()
    raise TypeError(f"a {type(value).__name__} cannot be written as JSON")


def _table(finders: dict[str, Finder], record: Record) -> dict[str, Any] | None:
    return {n: found for n, find in finders.items() if (found := find(record)) is not None} or None


def _allowed(path: str, wanted: Any) -> set[str]:
    values = wanted if type(wanted) is list and wanted else [wanted]
    for value in values:
        hint = 'text, a number, true, false or a list of them (quote a dotted path: "a.b" = 1)'
        _expect(f"where.{path}", value, str | int | float, hint)
    return set(map(text, values))


def _topic(name: Any) -> str:
    if type(name) is not str or not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", name):
        raise _wrong("topic", "a Kafka topic's name, of a to z, A to Z, digits and . _ -", name)
    return name


def _since(since: Any) -> int:
    try:
        return time_ms(since if isinstance(since, int | float) else str(since))
    except Refused:
        raise _wrong(
            "since", "a date, a time or epoch seconds, such as 2026-01-31", since
        ) from None


def _check_names(prefix: str, given: Iterable[str], known: Collection[str], what: str) -> None:
    for name in given:
        if name not in known:
            close = difflib.get_close_matches(name.lower(), known, 1)
            remedy = f"write {close[0]}, or remove it" if close else "remove it"
            raise ValueError(f"{prefix}{name:.60} is not {what} ({', '.join(known)}): {remedy}")


def _one_of(setting: str, value: Any, choices: Collection[str]) -> str:
    if type(value) is not str or value not in choices:
        raise _wrong(setting, " or ".join(f'"{choice}"' for choice in choices), value)
    return value


def _expect(setting: str, value: Any, kind: Any, expected: str) -> Any:
    if not isinstance(value, kind):
        raise _wrong(setting, expected, value)
    return value


def _wrong(setting: str, expected: str, found: Any) -> ValueError:
    if found is None:
        return ValueError(f"{setting} is missing: it must be {expected}")
    return ValueError(f"{setting} must be {expected}, not {found!r:.60}")
