"""Reads a topic for a command, outside any consumer group."""

from collections.abc import Generator, Iterator, Sequence
from operator import lt

import msgspec
from kafka import KafkaConsumer, TopicPartition

from stream_ts.events.messages import Reject
from stream_ts.kafka.admin import partition_count
from stream_ts.kafka.clients import connect
from stream_ts.kafka.connection import Connection


def end_offsets(connection: Connection, topic: str) -> list[int]:
    """Where each partition's next record will go."""
    partitions = [TopicPartition(topic, each) for each in range(partition_count(connection, topic))]
    with connect(KafkaConsumer, connection) as consumer:
        ends = consumer.end_offsets(partitions)
    return [ends[partition] for partition in partitions]


def read_values(
    connection: Connection, topic: str, starts: Sequence[int], ends: Sequence[int] | None = None
) -> Generator[list[bytes]]:
    """Each fetch's values, from these offsets until `ends` have been passed, or for ever."""
    partitions = [TopicPartition(topic, each) for each in range(len(starts))]
    options = {"enable_auto_commit": False, "auto_offset_reset": "earliest"}
    with connect(KafkaConsumer, connection, **options) as consumer:
        consumer.assign(partitions)
        for partition, start in zip(partitions, starts, strict=True):
            consumer.seek(partition, start)
        while ends is None or any(map(lt, map(consumer.position, partitions), ends)):
            for records in consumer.poll(timeout_ms=500, max_records=10_000).values():
                yield [record.value for record in records if record.value]


def rejects_since(connection: Connection, starts: Sequence[int]) -> Iterator[Reject]:
    """Every reject from these offsets up to now."""
    topic = connection.topics.rejects
    for values in read_values(connection, topic, starts, end_offsets(connection, topic)):
        yield from (msgspec.json.decode(value, type=Reject) for value in values)
