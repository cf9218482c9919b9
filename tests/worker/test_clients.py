"""What the publisher and the follower put right in aiokafka."""

import asyncio

import pytest
from aiokafka import TopicPartition
from confluent_kafka.admin import NewTopic

from stream_ts.kafka.follower import Follower
from stream_ts.kafka.publisher import Publisher
from tests.support import read_topic
from tests.worker.looking import write

pytestmark = pytest.mark.usefixtures("install")


def publish(connection, scenario):
    async def main():
        async with Publisher(connection) as publisher, asyncio.timeout(90):
            await scenario(publisher)

    asyncio.run(main())


def test_a_partition_takes_more_than_two_billion_records_from_one_publisher(connection):
    topic = connection.topics.decisions

    async def scenario(publisher):
        publisher._producer._txn_manager._sequence_numbers[TopicPartition(topic, 0)] = 2**31 - 3
        for _ in range(4):
            publisher.put(topic, 0, [None, None], [b"1", b"2"])
            await publisher.flush()

    publish(connection, scenario)
    assert len(read_topic(connection, topic)) == 8


def test_large_records_for_many_partitions_fit_the_brokers_request_size(connection):
    async def scenario(publisher):
        for partition in range(4):
            publisher.put(connection.topics.rejects, partition, [None], [bytes(27 * 2**20)])
        await publisher.flush()
        assert [queue.end for queue in publisher.queues.values()] == [1] * 4

    publish(connection, scenario)


def test_a_first_write_waits_for_as_long_as_its_topic_cannot_be_looked_up(
    install, connection, monkeypatch, caplog
):
    monkeypatch.setattr("stream_ts.kafka.publisher._REQUEST_TIMEOUT_MS", 2000)
    topic = f"{connection.name}.late"

    async def scenario(publisher):
        publisher.put(topic, 0, [None], [b"1"])
        while "waiting for Kafka" not in caplog.text:
            await asyncio.sleep(0.1)
        install.admin.create_topics([NewTopic(topic, 1)])[topic].result()
        await publisher.flush()

    publish(connection, scenario)
    assert len(read_topic(connection, topic)) == 1


def test_a_follower_forgets_a_key_whose_tombstone_comes_in_a_later_fetch(connection):
    topic = connection.topics.progress
    padding = [(0, "kept", bytes(2**20))] * 10
    write(connection, topic, [(0, "gone", b"1"), *padding, (0, "gone", None)])

    async def keys():
        async with Follower(connection, {topic: 1}) as follower:
            return [record.key for record in await follower.existing()]

    assert asyncio.run(keys()) == [b"kept"]
