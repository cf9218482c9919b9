from concurrent.futures import ThreadPoolExecutor

import pytest

from stream_ts.errors import StreamTsError
from stream_ts.kafka.admin import ensure_topics, partition_count, topic_config
from stream_ts.kafka.clients import admin_client
from tests.support import produce, read_topic, wait_for


def create(connection, suffix, partitions=2, **configs):
    configs = {key.replace("_", "."): value for key, value in configs.items()}
    topic = {"num_partitions": partitions, "replication_factor": 1, "configs": configs}
    with admin_client(connection) as admin:
        admin.create_topics({f"{connection.name}.{suffix}": topic}, wait_for_metadata=True)


def test_new_topics_keep_events_and_compact_state(connection):
    topics = connection.topics
    assert ensure_topics(connection) == 8
    assert partition_count(connection, topics.changelog) == 8
    assert partition_count(connection, topics.progress) == 1
    for topic in (topics.events, topics.decisions, topics.rejects):
        config = topic_config(connection, topic)
        assert (config["retention.ms"], config["message.timestamp.type"]) == ("-1", "LogAppendTime")
    for topic in (topics.models, topics.changelog, topics.progress):
        assert topic_config(connection, topic)["cleanup.policy"] == "compact"


def test_racing_workers_agree_and_lose_nothing(connection):
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: ensure_topics(connection, 3), range(4))) == {3}
    produce(connection, [b"kept"])
    assert ensure_topics(connection) == 3
    assert [each.value() for each in read_topic(connection, connection.topics.events)] == [b"kept"]


def test_a_users_events_topic_sets_the_count_and_gains_broker_times(connection, caplog):
    create(connection, "events", 3)
    assert ensure_topics(connection) == 3
    assert partition_count(connection, connection.topics.models) == 3
    assert "LogAppendTime" in caplog.text
    events = connection.topics.events
    wait_for(lambda: topic_config(connection, events)["message.timestamp.type"] == "LogAppendTime")


def test_another_partition_count_is_refused(connection):
    ensure_topics(connection, 2)
    with pytest.raises(StreamTsError, match=r"--partitions is 3, but .* already has 2"):
        ensure_topics(connection, 3)
    with admin_client(connection) as admin:
        admin.create_partitions({connection.topics.events: 4})
    wait_for(lambda: partition_count(connection) == 4)
    with pytest.raises(StreamTsError, match=r"events has 4.*another --name"):
        ensure_topics(connection)


@pytest.mark.parametrize(
    ("suffix", "policy", "remedy"),
    [
        ("changelog", "delete", "compact"),
        ("changelog", "compact,delete", "compact"),
        ("models", "delete", "compact"),
        ("events", "compact", "delete"),
    ],
)
def test_a_cleanup_policy_that_loses_data_is_refused(connection, suffix, policy, remedy):
    create(connection, suffix, cleanup_policy=policy)
    with pytest.raises(StreamTsError, match=f"{suffix} has .*set cleanup.policy={remedy} on it"):
        ensure_topics(connection)


def test_a_missing_topic_is_named(connection):
    with pytest.raises(StreamTsError, match=f"no topic {connection.name}.events: check --name"):
        partition_count(connection)
