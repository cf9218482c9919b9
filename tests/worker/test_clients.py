"""What the worker needs of its Kafka clients."""

import asyncio

import pytest
from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import NewTopic
from faust.types import TP

from stream_ts.errors import StreamTsError
from stream_ts.kafka.follower import Follower
from stream_ts.kafka.publisher import Publisher
from stream_ts.worker.fetcher import Fetcher, OutOfRange
from stream_ts.worker.plan import Plan
from tests.support import read_topic
from tests.worker.looking import configure, write

pytestmark = pytest.mark.usefixtures("install")


def publish(connection, scenario):
    async def main():
        async with Publisher(connection) as publisher, asyncio.timeout(90):
            await scenario(publisher)

    asyncio.run(main())


@pytest.mark.parametrize("earlier", [0, 1])
def test_a_refused_record_fails_its_put_though_the_last_would_fit(install, connection, earlier):
    topic = connection.topics.decisions
    configure(install, topic, {"max.message.bytes": 1000})

    async def scenario(publisher):
        publisher.put(topic, 0, [None] * earlier, [b"1"] * earlier)
        await publisher.flush()
        publisher.put(topic, 0, [None, None], [bytes(2**20), b"2"])
        with pytest.raises(StreamTsError, match=f"refused a write.*{topic}"):
            await publisher.flush()
        assert publisher.queues[topic, 0].delivered == earlier

    publish(connection, scenario)


def test_large_records_for_many_partitions_fit_the_brokers_request_size(connection):
    async def scenario(publisher):
        for partition in range(4):
            publisher.put(connection.topics.rejects, partition, [None], [bytes(27 * 2**20)])
        await publisher.flush()
        assert [queue.end for queue in publisher.queues.values()] == [1] * 4

    publish(connection, scenario)


def test_a_first_write_waits_for_its_topic(install, connection):
    topic = f"{connection.name}.late"

    async def scenario(publisher):
        publisher.put(topic, 0, [None], [b"1"])
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(publisher.flush(), 2)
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


def fetch(connection, scenario):
    async def main():
        async with Publisher(connection) as publisher:
            fetcher = Fetcher(Plan(connection, 1), publisher)
            try:
                return await asyncio.wait_for(scenario(fetcher), 90)
            finally:
                fetcher.read({})

    return asyncio.run(main())


def first_burst(connection, tp, start):
    async def scenario(fetcher):
        fetcher.read({tp: start})
        while not (found := list(await fetcher.next())):
            pass
        return found

    return fetch(connection, scenario)


def test_a_fetcher_gives_nothing_from_before_it_was_told_where_to_read(connection):
    tp = TP(connection.topics.events, 0)
    write(connection, tp.topic, [(0, "key", b"%d" % number) for number in range(20_000)])

    async def scenario(fetcher):
        for start in (0, 15_000, 7):
            fetcher.read({tp: start})
            values = []
            while len(values) < 3:
                for fetched in await fetcher.next():
                    values += fetched.records.values
            assert values == [b"%d" % number for number in range(start, start + len(values))]

    fetch(connection, scenario)


@pytest.mark.parametrize("start", [1, 9])
def test_a_fetcher_never_skips_to_an_offset_that_exists(install, connection, start):
    tp = TP(connection.topics.events, 0)
    write(connection, tp.topic, [(0, "key", b"1")] * 5)
    (deleted,) = install.admin.delete_records([TopicPartition(*tp, 3)]).values()
    deleted.result()

    found = first_burst(connection, tp, start)
    assert found == [OutOfRange(tp)]


def test_a_fetcher_reads_a_small_batch_that_expands_past_100_mb(connection):
    tp, size = TP(connection.topics.events, 0), 110 * 10**6
    roomy = {"compression.type": "zstd", "message.max.bytes": 2 * size}
    producer = Producer({"bootstrap.servers": connection.broker} | roomy)
    producer.produce(tp.topic, bytes(size), partition=0)
    assert producer.flush(90) == 0

    found = first_burst(connection, tp, 0)
    assert len(found[0].records.values[0]) == size
