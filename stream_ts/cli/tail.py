"""stream-ts tail"""

import sys
from collections.abc import Iterator
from itertools import islice
from typing import Any

import click
import msgspec
from kafka import KafkaConsumer, TopicPartition

from stream_ts.cli.options import kafka_options, note, until_stopped
from stream_ts.events.values import text
from stream_ts.kafka.admin import partition_count
from stream_ts.kafka.clients import connect
from stream_ts.kafka.connection import Connection


@click.command("tail")
@click.option("--rejects", is_flag=True, help="Follow refused events in place of decisions.")
@click.option("--from-start", is_flag=True, help="Begin with the oldest, not with the next one.")
@click.option("--count", type=click.IntRange(1), metavar="N", help="Stop after this many.")
@click.option("--experiment", metavar="NAME", help="Show only this experiment's.")
@kafka_options
def command(
    connection: Connection,
    rejects: bool,
    from_start: bool,
    count: int | None,
    experiment: str | None,
) -> None:
    """Print decisions as they are published, one JSON event a line, until Ctrl-C."""
    topic = connection.topics.rejects if rejects else connection.topics.decisions
    partitions = [TopicPartition(topic, each) for each in range(partition_count(connection, topic))]
    options = {"enable_auto_commit": False, "auto_offset_reset": "earliest"}
    with until_stopped(), connect(KafkaConsumer, connection, **options) as consumer:
        consumer.assign(partitions)
        if not from_start:
            for partition, offset in consumer.end_offsets(partitions).items():
                consumer.seek(partition, offset)
        note(f"Following {topic}.")
        lines = _values(consumer)
        if experiment is not None:
            lines = (line for line in lines if _experiment(line, rejects) == experiment)
        for line in islice(lines, count):
            sys.stdout.buffer.write(line + b"\n")


def _values(consumer: Any) -> Iterator[bytes]:
    while True:
        sys.stdout.buffer.flush()
        for records in consumer.poll(timeout_ms=500, max_records=10_000).values():
            yield from (record.value for record in records if record.value)


def _experiment(line: bytes, is_reject: bool) -> str | None:
    """The experiment that a decision, or the event inside a reject, names."""
    try:
        event = msgspec.json.decode(line)
        return text((msgspec.json.decode(event["original"]) if is_reject else event)["experiment"])
    except (ValueError, LookupError, TypeError, RecursionError):
        return None
