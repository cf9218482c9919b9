"""A log's tries as flat rows, each joined to its outcome by the engine that counts them."""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import msgspec

from stream_ts.engine.tries import Try
from stream_ts.events.codec import UNREADABLE
from stream_ts.events.messages import Decision, Request, Reward
from stream_ts.events.values import text
from stream_ts.offline.logs.format import moment
from stream_ts.offline.logs.log import Log
from stream_ts.offline.replay.replay import Replay, TracedEngine
from stream_ts.offline.spool import Place, Spool, in_lists

# Every export's columns, with DuckDB's names for their types. `other` comes last.
COLUMNS = {
    "experiment": "VARCHAR",
    "id": "VARCHAR",
    "time": "TIMESTAMPTZ",
    "arm": "VARCHAR",
    "position": "BIGINT",
    "propensity": "DOUBLE",
    "segment": "VARCHAR",
    "holdout": "BOOLEAN",
    "user": "VARCHAR",
    "won": "BOOLEAN",
    "reward": "DOUBLE",
    "closed": "BOOLEAN",
    "features": "VARCHAR",
    "candidates": "VARCHAR",
    "eligible": "VARCHAR",
}
OTHER = "other"
_MOST_COLUMNS = 200
_NAME = re.compile(r"\w[\w .-]{0,99}")
_NOT_OWN = {"type", "answer"}.union(*(one.__struct_fields__ for one in (Request, Decision, Reward)))
_BLOCK_ROWS = 4096


def tries_of(log: Log) -> Iterator[Try]:
    """In the order that they closed, and then those that are still open."""
    replay = Replay(log.header, partial(TracedEngine, recording=True))
    for stretch in log.stretches():
        replay.feed(stretch)
        for engine in replay.engines.values():
            yield from engine.tries.take()
    for engine in replay.engines.values():
        yield from engine.tries.rest()


class Rows:
    """Reads the tries into `spool` when it is made, to learn which columns they need.

    A goal or a field of the user's own gets a column, unless its name is odd or taken, or there
    are too many. It then goes into `other`.
    """

    def __init__(self, tries: Iterable[Try], spool: Spool) -> None:
        self.count = 0
        self._spool = spool
        self._types: dict[str, set[str]] = {}
        self._taken = {*COLUMNS, OTHER}
        self._blocks: list[Place] = []
        for block in in_lists(map(self._row, tries), _BLOCK_ROWS):
            self._blocks.append(spool.put(msgspec.json.encode(block)))
            self.count += len(block)
        found = {name: _common(types) for name, types in self._types.items()}
        self.columns = COLUMNS | found | {OTHER: "VARCHAR"}

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """Each row has every column."""
        blank = dict.fromkeys(self.columns)
        for place in self._blocks:
            yield from (blank | row for row in msgspec.json.decode(self._spool.get(place)))

    def _row(self, one: Try) -> dict[str, Any]:
        row: dict[str, Any] = {
            "experiment": one.experiment,
            "id": one.id,
            "time": moment(one.time_ms),
            "arm": one.arm,
            "position": one.position + 1,
            "propensity": one.propensity or None,
            "segment": one.segment,
            "holdout": one.holdout,
            "user": None if one.user is None else text(one.user),
            "won": one.value > 0,
            "reward": one.value,
            "closed": one.closed,
            "features": one.features,
            "candidates": one.candidates,
            "eligible": one.eligible and list(map(text, one.eligible)),
        }
        goals = [
            (f"goal_{goal}", one.goals.get(goal, 0.0)) for goal in one.settings.goal_names()[1:]
        ]
        for name, value in (*goals, *_own_fields(one.raw or b"", row)):
            if value is None:
                continue
            if name not in row and self._has_column(name):
                self._types[name].add(_type_of(value))
                row[name] = value
            else:
                row.setdefault(OTHER, {})[name] = value
        return row

    def _has_column(self, name: str) -> bool:
        is_free = name.casefold() not in self._taken and len(self._taken) < _MOST_COLUMNS
        if is_free and _NAME.fullmatch(name):
            self._taken.add(name.casefold())
            self._types[name] = set()
        return name in self._types


def _own_fields(raw: bytes, row: dict[str, Any]) -> list[tuple[str, Any]]:
    """To 0.2.0, `user`, `features` and `candidates` were among them."""
    try:
        fields = msgspec.json.decode(raw, type=dict[str, Any])
    except UNREADABLE:
        return []
    for name in ("user", "features", "candidates"):
        if row[name] is None:
            row[name] = fields.get(name)
    return [(name, value) for name, value in fields.items() if name not in _NOT_OWN]


def _type_of(value: Any) -> str:
    if type(value) is int:
        return "BIGINT" if abs(value) < 2**53 else "VARCHAR"
    return {bool: "BOOLEAN", float: "DOUBLE"}.get(type(value), "VARCHAR")


def _common(types: set[str]) -> str:
    if len(types) == 1:
        return types.pop()
    return "DOUBLE" if types == {"BIGINT", "DOUBLE"} else "VARCHAR"
