"""The decisions that earlier owners published, so that no request gets a second answer."""

import sqlite3
from collections import defaultdict, deque

import msgspec
from xxhash import xxh3_64_intdigest

from stream_ts.engine.routing import Records
from stream_ts.events.codec import decode_all
from stream_ts.events.messages import Decision
from stream_ts.events.values import text
from stream_ts.worker.inputs import SLACK_MS

# Past this much, SQLite moves the table to a nameless file.
_MEMORY_KIB = 16 * 1024
_FIND = "SELECT offset, raw FROM published WHERE key = ? AND time >= ? AND offset"
_NEXT = f"{_FIND} > ? ORDER BY offset LIMIT 1"
_EARLIER = f"{_FIND} <= ? ORDER BY offset DESC LIMIT 1"
_LAST_NEW = """SELECT offset FROM published AS this WHERE NOT EXISTS (
    SELECT 1 FROM published WHERE key = this.key AND raw = this.raw AND offset < this.offset
) ORDER BY offset DESC LIMIT 1"""
_decode = msgspec.json.Decoder(Decision).decode


class Answers:
    """`add` a stretch of one partition of the decisions topic, then `index`, then `find`.

    An id has several records after a crash, or if it is used again once its window has closed.
    Order tells them apart: decisions are first published in the order of their requests.
    """

    def __init__(self) -> None:
        self._db = sqlite3.connect("", check_same_thread=False)
        self._db.execute(f"PRAGMA cache_size = -{_MEMORY_KIB}")
        self._db.execute("CREATE TABLE published (offset INTEGER PRIMARY KEY, key, time, raw)")
        self._cursor = -1
        self._last_offset: int | None = None
        self._last_time = 0
        self._found: dict[tuple[str, str], deque[Decision]] = defaultdict(deque)

    def close(self) -> None:
        self._db.close()

    def add(self, records: Records) -> None:
        offsets, times, raws, _ = records
        rows = (
            (offset, _key(text(one.experiment), text(one.id)), time, raw)
            for offset, time, raw, one in zip(offsets, times, raws, decode_all(raws), strict=True)
            if type(one) is Decision
        )
        self._db.executemany("INSERT INTO published VALUES (?, ?, ?, ?)", rows)
        self._last_time = max(self._last_time, *times)

    def index(self) -> None:
        self._db.execute("CREATE INDEX by_key ON published (key)")
        (self._last_offset,) = self._db.execute(_LAST_NEW).fetchone() or [None]

    def find(self, experiment: str, id: str, asked_ms: int) -> Decision | None:
        """The answer to a request. Call it in the order of the requests."""
        execute, wanted = (
            self._db.execute,
            (_key(experiment, id), asked_ms - SLACK_MS, self._cursor),
        )
        row = execute(_NEXT, wanted).fetchone() or execute(_EARLIER, wanted).fetchone()
        if row is None:
            return None
        self._cursor, decision = row[0], _decode(row[1])
        if self._cursor == self._last_offset:
            self._last_offset = None
        self._found[experiment, id].append(decision)
        return decision

    def swap(self, decisions: list[Decision]) -> int:
        """Put what has been found in place of an engine's own. Returns how many are left."""
        found, self._found, left = self._found, defaultdict(deque), 0
        for index, decision in enumerate(decisions):
            if published := found.get((text(decision.experiment), text(decision.id))):
                decisions[index] = published.popleft()
            else:
                left += 1
        return left

    def are_used_up(self, landed_ms: int) -> bool:
        """Whether none can be for a record after one that Kafka took at this time."""
        return self._last_offset is None or landed_ms > self._last_time + SLACK_MS


def _key(experiment: str, id: str) -> int:
    return xxh3_64_intdigest(id.encode(), xxh3_64_intdigest(experiment.encode())) >> 1
