"""What is reported delivered is in the topic, once and in order, whatever befalls the replies."""

import asyncio
import random
from dataclasses import replace

import pytest

from benchmarks.faults.relay import Mishap, Relay
from stream_ts.kafka.admin import ensure_topics
from stream_ts.kafka.publisher import Publisher
from tests.support import read_topic, wait_for


@pytest.fixture
def relay(connection):
    ensure_topics(connection, 1)
    with Relay(connection.broker, late_s=0.5) as started:
        yield started


def publish(connection, relay, scenario):
    """Run `scenario(publisher, put)` through the relay, and return the numbers in the topic."""
    topic = connection.topics.events

    async def main():
        async with Publisher(replace(connection, broker=relay.address)) as publisher:

            def put(numbers):
                publisher.put(topic, 0, [None] * len(numbers), [b"%d" % n for n in numbers])

            await asyncio.wait_for(scenario(publisher, put), 90)

    asyncio.run(main())
    return [int(record.value()) for record in read_topic(connection, topic)]


def once(relay, mishap):
    relay.dealt.clear()
    relay.choose = lambda _: None if relay.dealt else mishap


@pytest.mark.parametrize("mishap", Mishap)
def test_a_first_write_is_not_overtaken(connection, relay, mishap):
    async def scenario(publisher, put):
        once(relay, mishap)
        put([0])
        await asyncio.to_thread(wait_for, lambda: relay.dealt)
        put(range(1, 2000))
        await publisher.flush()

    assert publish(connection, relay, scenario) == list(range(2000))


def test_records_behind_a_first_write_leave_with_nobody_waiting(connection, relay):
    def arrived():
        return len(read_topic(connection, connection.topics.events)) == 3

    async def scenario(publisher, put):
        put(range(3))
        await asyncio.to_thread(wait_for, arrived)

    assert publish(connection, relay, scenario) == [0, 1, 2]


def test_after_a_silence_in_which_the_broker_may_forget_it_one_record_goes_first(
    connection, relay, monkeypatch
):
    monkeypatch.setattr("stream_ts.kafka.publisher._REMEMBERED_S", 0.2)
    sequences = []

    def refuse_one(write):
        sequences.append(write.sequence)
        return Mishap.REFUSED if len(sequences) == 1 else None

    async def scenario(publisher, put):
        put([0])
        await publisher.flush()
        await asyncio.sleep(0.3)
        relay.choose = refuse_one
        put([1])
        await asyncio.to_thread(wait_for, lambda: sequences)
        put([2])
        await publisher.flush()

    assert publish(connection, relay, scenario) == [0, 1, 2]
    assert sequences == [1, 1, 2]


def test_a_run_of_mishaps_loses_and_repeats_nothing(connection):
    ensure_topics(connection, 1)
    chance = random.Random(1)

    async def scenario(publisher, put):
        start = 0
        while start < 300 or len(relay.dealt) < len(Mishap):
            put(range(start, start := start + chance.randint(1, 4)))
            await asyncio.sleep(0.01)
        await publisher.flush()
        sent.extend(range(start))

    sent, fates = [], [*Mishap, *[None] * 6]
    with Relay(connection.broker, lambda _: chance.choice(fates), late_s=0.05) as relay:
        assert publish(connection, relay, scenario) == sent
