"""One partition of the decisions topic, on disk, for finding what each request was answered with.

After a crash the topic repeats stretches, and an id may be used again once its window has closed.
So an id can have many records, and the engine's own decision serves only to tell them apart.
"""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from xxhash import xxh3_64_intdigest

from stream_ts.engine.routing import Records
from stream_ts.events.codec import decode_all, encode
from stream_ts.events.messages import Decision
from stream_ts.offline.logs.pairing import FOLLOWING, key_of


class Answers:
    """`add` every record, then `index`, then `claim` in the order that the decisions were made."""

    def __init__(self, experiment: str | None, adopted_below: int) -> None:
        """0.2.0 published the offsets below `adopted_below`."""
        self._adopted_below, self._earlier_count = adopted_below, 0
        self.unclaimed = 0
        self._experiment = experiment
        self._claimed = bytearray()
        # For each experiment: the number of its first `next-` decision here, and how far that is
        # from the engine's. They differ where the events that came before have been deleted.
        self._first_following: dict[str, int] = {}
        self._shifts: dict[str, int] = {}
        self._db = sqlite3.connect("")  # A nameless file.
        self._db.execute("CREATE TABLE published (number INTEGER PRIMARY KEY, key, time, raw)")

    def close(self) -> None:
        self._db.close()

    def add(self, records: Records, since: int) -> None:
        """Keep the decisions that were published at `since` or later."""
        rows: list[Any] = []
        decoded = decode_all(records.values)
        for decision, offset, time, raw in zip(decoded, *records[:3], strict=True):
            if type(decision) is Decision and time >= since:
                experiment, id = key_of(decision)
                if self._experiment in (None, experiment):
                    self._earlier_count += offset < self._adopted_below
                    rows.append((len(self._claimed) + len(rows), _key(experiment, id), time, raw))
                    if id.startswith(FOLLOWING) and (number := _number(id)) is not None:
                        self._first_following.setdefault(experiment, number)
        self._db.executemany("INSERT INTO published VALUES (?, ?, ?, ?)", rows)
        self._claimed += bytes(len(rows))
        self.unclaimed += len(rows)

    def index(self) -> None:
        self._db.execute("CREATE INDEX by_key ON published (key)")

    def renumbered(self, decision: Decision) -> Decision:
        """A `next-` decision of an engine that missed the first events, with the worker's id."""
        experiment, id = key_of(decision)
        number = _number(id) or 0
        first = self._first_following.get(experiment, number)
        shift = self._shifts.setdefault(experiment, first - number)
        return Decision(experiment, f"{FOLLOWING}{number + shift}", decision.arm)

    def claim(self, made: list[Decision]) -> list[tuple[bytes, bool] | None]:
        """For each of the engine's decisions: the published record, and whether it is 0.2.0's."""
        keys = [_key(*key_of(decision)) for decision in made]
        found: dict[int, dict[bytes, list[int]]] = defaultdict(dict)
        for number, key, raw in self._db.execute(
            "SELECT number, key, raw FROM published "
            "WHERE key IN (SELECT value FROM json_each(?)) ORDER BY number",
            [encode(keys).decode()],
        ):
            found[key].setdefault(raw, []).append(number)
        claimed, answers = self._claimed, list[tuple[bytes, bool] | None]()
        for key, raw in zip(keys, map(encode, made), strict=True):
            if not (copies := found.get(key)):
                answers.append(None)
                continue
            if raw not in copies:
                free = (other for other, numbers in copies.items() if not claimed[numbers[0]])
                raw = next(free, next(reversed(copies)))
            if not claimed[copies[raw][0]]:
                self.unclaimed -= len(copies[raw])
                for number in copies[raw]:
                    claimed[number] = 1
            answers.append((raw, copies[raw][0] < self._earlier_count))
        return answers

    def strays(self, only_rivals: bool) -> Iterator[tuple[int, bytes]]:
        """The time and bytes of each record never claimed. A rival has the id of one that was."""
        number = -1
        while (number := self._claimed.find(0, number + 1)) >= 0:
            ((key, time, raw),) = self._select("key, time, raw", "number", number)
            alike = self._select("number", "key", key)
            if not only_rivals or any(self._claimed[other] for (other,) in alike):
                yield time, raw

    def _select(self, columns: str, field: str, value: int) -> list[Any]:
        query = f"SELECT {columns} FROM published WHERE {field} = ?"
        return self._db.execute(query, [value]).fetchall()


def _key(experiment: str, id: str) -> int:
    return xxh3_64_intdigest(id.encode(), xxh3_64_intdigest(experiment.encode())) >> 1


def _number(id: str) -> int | None:
    digits = id.removeprefix(FOLLOWING)
    return int(digits) if digits.isdecimal() else None
