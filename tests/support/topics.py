"""Reads and writes topics as a user's program would, with none of the product's code."""

import json
import time

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Producer, TopicPartition


def produce(connection, events, topic=None, key=None, **config):
    """Send dicts or bytes. `key(event)` gives each key; by default, a dict's experiment."""
    producer = Producer(
        {
            "bootstrap.servers": connection.broker,
            "enable.idempotence": True,
            "max.in.flight": 1,  # Or else a first write that is retried can be lost.
            "partitioner": "murmur2_random",
            "queue.buffering.max.messages": 0,
            "message.max.bytes": 8 * 1024 * 1024,
            **config,
        }
    )
    errors = []
    for event in events:
        is_dict = isinstance(event, dict)
        home = str(event["experiment"]) if is_dict and "experiment" in event else None
        producer.produce(
            topic or connection.topics.events,
            json.dumps(event) if is_dict else event,
            key(event) if key else home,
            on_delivery=lambda error, _: error and errors.append(error),
        )
    assert producer.flush(90) == 0
    assert not errors


def read_topic(connection, topic):
    """Every record now in a topic, as librdkafka messages: `.value()`, `.key()`, `.partition()`."""
    consumer = Consumer(
        {
            "bootstrap.servers": connection.broker,
            "group.id": "tests",
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "fetch.wait.max.ms": 10,
        }
    )
    try:
        unread = set(consumer.list_topics(topic, timeout=30).topics[topic].partitions)
        assert unread, f"no topic {topic}"
        consumer.assign([TopicPartition(topic, each, OFFSET_BEGINNING) for each in unread])
        records = []
        deadline = time.monotonic() + 90
        while unread:
            assert time.monotonic() < deadline, f"partitions {unread} of {topic} never ended"
            for record in consumer.consume(10_000, timeout=0.05):
                if not record.error():
                    records.append(record)
                elif record.error().code() == KafkaError._PARTITION_EOF:
                    unread.discard(record.partition())
        return records
    finally:
        consumer.close()
