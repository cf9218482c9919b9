import asyncio

import msgspec
from click.testing import CliRunner

from stream_ts.cli import main
from stream_ts.engine.routing import input_name
from stream_ts.engine.watermark import VERSION, Progress
from stream_ts.kafka import feed
from stream_ts.kafka.admin import ensure_topics
from stream_ts.kafka.publisher import Publisher
from tests.support import environment


def test_a_source_that_no_worker_reads_is_named_until_it_is_read_or_forgotten(
    connection, monkeypatch
):
    monkeypatch.setattr(feed, "UNREAD_MS", 0)
    ensure_topics(connection, 1)
    events = connection.topics.events

    async def scenario():
        async with Publisher(connection) as publisher, feed.ModelFeed(connection) as followed:

            async def unread_after(*topics, forget=False):
                for topic in topics:
                    await asyncio.sleep(0.01)
                    state = msgspec.json.encode(Progress(VERSION, topic, 0, 0, 0, [0]))
                    key, value = input_name(topic, 0), None if forget else state
                    publisher.put(connection.topics.progress, 0, [key], [value])
                    await publisher.flush()
                    await followed.poll(30)
                return followed.unread_sources()

            assert await unread_after("views", "clicks", events) == ["clicks", "views"]
            assert await unread_after("views") == ["clicks"]
            assert await unread_after("clicks", forget=True) == []
            assert await unread_after(events) == ["views"]

    asyncio.run(scenario())
    done = CliRunner().invoke(main, ["status"], env=environment(connection))
    assert "No worker is reading the source views" in done.stderr
    assert "clicks" not in done.stderr
