"""What an install must report, worked out from its topics with librdkafka and DuckDB alone.

The rules are in recount.sql. They cover slates, segments, amounts and refunds, rewards by user,
sticky users, resets and deletes, under the default `trial`. Any other event, or one for an
experiment that was never created, is taken as one to be rejected.
"""

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, TopicPartition

_FORWARDED = b'{"type":"routed"'
_READ_S = 600

_FIELDS = {
    **dict.fromkeys(("type", "experiment", "id", "arm", "segment", "user"), "TEXT"),
    **{"reward": "TEXT", "reward_id": "TEXT", "value": "DOUBLE", "window": "DOUBLE"},
    **{"arms": ["TEXT"], "slate": [{"arm": "TEXT"}], "features": "JSON"},
    **{"sticky": "BOOLEAN", "returning": "BOOLEAN"},
}
_LOAD = """
CREATE TABLE {topic} AS
SELECT * EXCLUDE (features), hash("user", segment, features) AS context FROM (
    SELECT time, place, md5_number(raw) AS digest, true {calm} AS calm,
        unnest(json_transform(try_cast(raw AS JSON), '{fields}'))
    FROM read_csv($path, auto_detect = false, delim = '\t', quote = '', escape = '',
        columns = {{time: BIGINT, place: BIGINT, raw: TEXT}}))
"""
_FIGURES = """
count(earned) AS selections, count(*) FILTER (earned > 0) AS wins,
count(*) FILTER (earned = 0 AND closes <= $now) AS losses,
count(*) FILTER (earned = 0 AND closes > $now) AS pending, coalesce(sum(earned), 0) AS reward_total
"""
_ARMS = f"""
SELECT experiment, arm, {_FIGURES}
FROM (SELECT experiment, unnest(arms) AS arm FROM experiments WHERE is_live)
LEFT JOIN tries USING (experiment, arm) GROUP BY ALL
"""
_SEGMENTS = f"""
SELECT segment, experiment, arm, {_FIGURES} FROM tries WHERE segment IS NOT NULL GROUP BY ALL
"""
_LEDGER = """
SELECT *, read - applied - duplicate - unmatched - waiting AS rejected FROM (SELECT
    (SELECT count(*) FROM events) AS read,
    (SELECT count(*) FROM asked) + (SELECT count(*) FROM payments) + (SELECT count(*) FROM endings)
        + (SELECT count(*) FROM events WHERE type = 'experiment') AS applied,
    (SELECT coalesce(sum(requests - 1), 0) FROM asked)
        + count(*) FILTER (in_window) - (SELECT count(*) FROM payments) AS duplicate,
    count(*) FILTER (NOT in_window AND closes <= $now) AS unmatched,
    count(*) FILTER (NOT in_window AND closes > $now) AS waiting
FROM rewards)
"""
_ANSWERS = """
SELECT coalesce(sum(greatest(requests - coalesce(copies, 0), 0)), 0) AS unanswered,
    count(*) FILTER (conflicting OR requests IS NULL
        OR (asked.context <> answered.context AND NOT "returning"))
        + (SELECT count(*) FROM stays WHERE conflicting) AS conflicting,
    coalesce(sum(greatest(copies - requests, 0)), 0) AS repeated,
    coalesce(sum(greatest(calm_copies - requests, 0)), 0) AS repeated_in_calm,
    count(*) FILTER (last - time >= span) AS undecidable,
    (SELECT count(DISTINCT digest) FROM rejects) AS dead_letters
FROM asked FULL JOIN answered USING (experiment, id)
"""

# By (experiment, arm, figure), and the ledger's by ("ledger", outcome).
Counts = dict[tuple[str, ...], float]


@dataclass
class Recount:
    counts: Counts
    segments: dict[str, Counts]
    unanswered: int
    # Ids with two different decisions, or with one that nobody asked for, or one with another
    # user, segment or features than the request's. And sticky users with two tries or arms.
    conflicting: int
    repeated: int  # Decisions published more often than they were asked for.
    repeated_in_calm: int  # Those of them that no hard fault excuses.
    dead_letters: int


def recount(
    broker: str, name: str, closed_s: float, hard_faults: Sequence[tuple[float, float]] = ()
) -> Recount:
    """Windows that end by `closed_s` count as closed. `hard_faults` are spans of epoch seconds."""
    with TemporaryDirectory() as folder, duckdb.connect(f"{folder}/recount.duckdb") as db:
        db.execute("SET enable_progress_bar = false; SET memory_limit = '3GB'")
        calm = "".join(f" AND time NOT BETWEEN {a * 1000} AND {b * 1000}" for a, b in hard_faults)
        for topic in ("events", "decisions", "rejects"):
            path = Path(folder, topic)
            _download(broker, f"{name}.{topic}", path)
            load = _LOAD.format(topic=topic, calm=calm, fields=json.dumps(_FIELDS))
            db.execute(load, {"path": str(path)})
            path.unlink()
        db.execute(Path(__file__).with_suffix(".sql").read_text())
        now = {"now": closed_s * 1000}
        counts: Counts = {}
        for row in _rows(db, _ARMS, now):
            counts |= _figures(**row)
        segments: dict[str, Counts] = {}
        for row in _rows(db, _SEGMENTS, now):
            segments.setdefault(row.pop("segment"), {}).update(_figures(**row))
        counts |= {("ledger", key): count for key, count in _rows(db, _LEDGER, now)[0].items()}
        (answers,) = _rows(db, _ANSWERS, {})
    if answers.pop("undecidable"):
        raise ValueError("an id was used again a window later, which the recount cannot follow")
    return Recount(counts, segments, **answers)


def _figures(experiment: str, arm: str, **figures: float) -> Counts:
    return {(experiment, arm, figure): count for figure, count in figures.items()}


def _rows(db: duckdb.DuckDBPyConnection, query: str, values: Any) -> list[dict[str, Any]]:
    rows = db.execute(query, values).fetchall()
    return [dict(zip([column[0] for column in db.description], row, strict=True)) for row in rows]


def _download(broker: str, topic: str, path: Path) -> None:
    """Each record's broker time, offset and value, except the copies that workers forward."""
    consumer = Consumer(
        {
            "bootstrap.servers": broker,
            "group.id": "recount",
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "fetch.wait.max.ms": 10,
            "fetch.queue.backoff.ms": 10,
            "log_level": 0,
        }
    )
    with consumer, path.open("wb") as file:
        unread = set(consumer.list_topics(topic, timeout=60).topics[topic].partitions)
        consumer.assign([TopicPartition(topic, number, OFFSET_BEGINNING) for number in unread])
        deadline = time.monotonic() + _READ_S
        while unread:
            if time.monotonic() > deadline:
                raise TimeoutError(f"partitions {unread} of {topic} never ended")
            for record in consumer.consume(10_000, timeout=0.05):
                if error := record.error():
                    if error.code() == KafkaError._PARTITION_EOF:
                        unread.discard(record.partition())
                elif not (value := record.value() or b"null").startswith(_FORWARDED):
                    file.write(b"%d\t%d\t%s\n" % (record.timestamp()[1], record.offset(), value))
