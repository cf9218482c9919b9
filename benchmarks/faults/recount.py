"""What an install must report, worked out from its topics with librdkafka and DuckDB alone.

It knows single choices, binary rewards and the default `trial`, and takes any other event, or one
for an experiment that was never created, as one to be rejected.
"""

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

_TABLES = """
CREATE TABLE experiments AS
    SELECT experiment, arg_max("window", time) * 1000 AS span, arg_max(arms, time) AS arms
    FROM events WHERE type = 'experiment' GROUP BY ALL;
CREATE TABLE asked AS
    SELECT experiment, id, span, min(time) AS time, max(time) AS last, count(*) AS requests
    FROM events JOIN experiments USING (experiment) WHERE type = 'request' GROUP BY ALL;
CREATE TABLE answered AS
    SELECT experiment, id, any_value(arm) AS arm, min(value) <> max(value) AS conflicting,
        count(*) AS copies, count(*) FILTER (calm) AS calm_copies
    FROM decisions GROUP BY ALL;
CREATE TABLE rewards AS
    SELECT experiment, id, events.time + experiments.span AS closes,
        coalesce(abs(events.time - asked.time) < asked.span, false) AS in_window
    FROM events JOIN experiments USING (experiment) LEFT JOIN asked USING (experiment, id)
    WHERE type IN ('reward', 'click');
CREATE TABLE tries AS
    SELECT experiment, arm, time + span AS closes, coalesce(won, false) AS won
    FROM asked LEFT JOIN answered USING (experiment, id)
    LEFT JOIN (SELECT experiment, id, bool_or(in_window) AS won FROM rewards GROUP BY ALL)
        USING (experiment, id);
"""
_ARMS = """
SELECT experiment, arm, count(won) AS selections, count(*) FILTER (won) AS wins,
    count(*) FILTER (NOT won AND closes <= $now) AS losses,
    count(*) FILTER (NOT won AND closes > $now) AS pending
FROM (SELECT experiment, unnest(arms) AS arm FROM experiments)
LEFT JOIN tries USING (experiment, arm) GROUP BY ALL
"""
_LEDGER = """
SELECT *, read - applied - duplicate - unmatched - waiting AS rejected FROM (SELECT
    (SELECT count(*) FROM events) AS read,
    (SELECT count(*) + count(*) FILTER (won) FROM tries)
        + (SELECT count(*) FROM events WHERE type = 'experiment') AS applied,
    (SELECT coalesce(sum(requests - 1), 0) FROM asked)
        + count(*) FILTER (in_window) - (SELECT count(*) FROM tries WHERE won) AS duplicate,
    count(*) FILTER (NOT in_window AND closes <= $now) AS unmatched,
    count(*) FILTER (NOT in_window AND closes > $now) AS waiting
FROM rewards)
"""
_ANSWERS = """
SELECT coalesce(sum(greatest(requests - coalesce(copies, 0), 0)), 0) AS unanswered,
    count(*) FILTER (conflicting OR requests IS NULL) AS conflicting,
    coalesce(sum(greatest(copies - requests, 0)), 0) AS repeated,
    coalesce(sum(greatest(calm_copies - requests, 0)), 0) AS repeated_in_calm,
    count(*) FILTER (last - time >= span) AS undecidable,
    (SELECT count(DISTINCT value) FROM rejects) AS dead_letters
FROM asked FULL JOIN answered USING (experiment, id)
"""


@dataclass
class Recount:
    """`counts` are by (experiment, arm, figure), and the ledger's by ("ledger", outcome)."""

    counts: dict[tuple[str, ...], int]
    unanswered: int
    conflicting: int  # Ids with two different decisions, or with one that nobody asked for.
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
        fields = (
            "unnest(json_transform(try_cast(value AS JSON), '"
            '{"type": "TEXT", "experiment": "TEXT", "id": "TEXT", "arm": "TEXT",'
            ' "arms": ["TEXT"], "window": "DOUBLE"}\'))'
        )
        for topic in ("events", "decisions", "rejects"):
            path = Path(folder, topic)
            _download(broker, f"{name}.{topic}", path)
            db.execute(
                f"CREATE TABLE {topic} AS SELECT time, md5_number(value) AS value,"
                f" true {calm} AS calm, {fields} FROM read_csv('{path}', auto_detect = false,"
                " delim = '\t', quote = '', escape = '', columns = {time: BIGINT, value: TEXT})"
            )
            path.unlink()
        db.execute(_TABLES)
        now = {"now": closed_s * 1000}
        counts: dict[tuple[str, ...], int] = {}
        for row in _rows(db, _ARMS, now):
            arm = row.pop("experiment"), row.pop("arm")
            counts |= {(*arm, figure): count for figure, count in row.items()}
        counts |= {("ledger", key): count for key, count in _rows(db, _LEDGER, now)[0].items()}
        (answers,) = _rows(db, _ANSWERS, {})
    if answers.pop("undecidable"):
        raise ValueError("an id was used again a window later, which the recount cannot follow")
    return Recount(counts, **answers)


def _rows(db: duckdb.DuckDBPyConnection, query: str, values: Any) -> list[dict[str, Any]]:
    rows = db.execute(query, values).fetchall()
    return [dict(zip([column[0] for column in db.description], row, strict=True)) for row in rows]


def _download(broker: str, topic: str, path: Path) -> None:
    """Each record's broker time and value, except the copies that workers forward."""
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
                    file.write(b"%d\t%s\n" % (record.timestamp()[1], value))
