import logging
from concurrent.futures import ThreadPoolExecutor

import pytest

from stream_ts.errors import StreamTsError
from stream_ts.kafka.admin import (
    check_source,
    ensure_topics,
    partition_count,
    topic_config,
    topic_ids,
)
from stream_ts.kafka.clients import admin_client
from stream_ts.kafka.connection import Connection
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


def test_a_topic_made_anew_has_another_id(connection):
    events = connection.topics.events
    assert topic_ids(connection, [events]) == {}
    create(connection, "events")
    first = topic_ids(connection, [events])
    assert topic_ids(connection, [events]) == first
    with admin_client(connection) as admin:
        admin.delete_topics([events])
    wait_for(lambda: not topic_ids(connection, [events]))
    create(connection, "events")
    assert topic_ids(connection, [events])[events] != first[events]


def test_unclean_leader_election_is_turned_off_on_a_topic_that_had_it(connection):
    create(connection, "changelog", cleanup_policy="compact", unclean_leader_election_enable="true")
    ensure_topics(connection)
    changelog = connection.topics.changelog
    wait_for(
        lambda: topic_config(connection, changelog)["unclean.leader.election.enable"] == "false"
    )


def test_a_record_limit_under_1_mb_is_refused(connection):
    create(connection, "rejects", max_message_bytes="500000")
    with pytest.raises(StreamTsError, match=r"rejects has max.message.bytes=500000.*raise it"):
        ensure_topics(connection)


@pytest.mark.parametrize("policy", ["compact", "compact,delete"])
def test_a_compacted_source_needs_a_lag_of_a_day(connection, policy):
    create(connection, "hasty", cleanup_policy=policy, min_compaction_lag_ms="60000")
    create(connection, "patient", cleanup_policy=policy, min_compaction_lag_ms="86400000")
    create(connection, "plain")
    with pytest.raises(StreamTsError, match=r"hasty has cleanup.*lag.ms from 60000 to 86400000"):
        check_source(connection, f"{connection.name}.hasty")
    assert check_source(connection, f"{connection.name}.patient") == 86_400_000
    assert check_source(connection, f"{connection.name}.plain") is None


def test_the_host_programs_kafka_logs_go_on(connection, caplog, monkeypatch):
    # A command that an earlier test ran in this process has muted them.
    monkeypatch.setattr(logging.getLogger("kafka"), "propagate", True)
    ensure_topics(connection, 1)
    logging.getLogger("kafka.consumer").warning("the host's own")
    assert logging.getLogger("kafka").propagate
    assert "the host's own" in caplog.text


def test_a_connection_takes_what_it_is_not_given_from_the_environment(monkeypatch):
    monkeypatch.setenv("STREAM_TS_BROKER", "127.0.0.1:1")
    monkeypatch.setenv("STREAM_TS_NAME", "staging")
    assert Connection.from_env() == Connection("127.0.0.1:1", "staging")
    assert Connection.from_env("127.0.0.1:2") == Connection("127.0.0.1:2", "staging")
    assert Connection.from_env(name="live") == Connection("127.0.0.1:1", "live")
