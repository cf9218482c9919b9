"""Whatever would make counts inexact ends the worker, with the remedy as its last line."""

import json
import os
import socket

from confluent_kafka import TopicPartition
from confluent_kafka.admin import NewPartitions, NewTopic

from benchmarks.faults.install import Install
from benchmarks.faults.verdict import counts_of
from stream_ts.engine.routing import home_of
from stream_ts.engine.watermark import Progress
from stream_ts.events.codec import encode
from stream_ts.kafka.connection import Connection
from stream_ts.kafka.security import Security
from stream_ts.local.broker import LocalKafka
from tests.support import ROOT, free_port, produce, run
from tests.worker.looking import (
    add_source,
    assert_exact,
    configure,
    events,
    experiment,
    last_words,
    stored,
    total,
    values,
    write,
)


def add_partitions(install, *topics):
    for future in install.admin.create_partitions([NewPartitions(t, 6) for t in topics]).values():
        future.result()


def start_with_state(install):
    produce(install.connection, [experiment("x"), *events("request", "x", range(10))])
    worker = install.start_worker()
    install.catch_up()
    return worker


def test_a_changed_partition_count_stops_running_and_starting_workers(install, connection):
    topics = connection.topics
    other = install.start_worker()
    running = start_with_state(install), other
    install.wait_for_group()
    add_partitions(install, topics.events)
    for worker in running:
        message = last_words(install, worker)
        assert f"{topics.events} has 6 partitions" in message and "another --name" in message

    assert f"{topics.events} has 6" in last_words(install, install.start_worker())

    add_partitions(install, topics.decisions, topics.rejects, topics.models, topics.changelog)
    message = last_words(install, install.start_worker())
    assert "built with 4" in message and "another --name" in message


def test_a_changelog_that_is_not_compacted_is_refused(install, connection):
    configure(install, connection.topics.changelog, {"cleanup.policy": "delete"})
    assert "set cleanup.policy=compact" in last_words(install, install.start_worker())


def test_lost_input_is_refused_until_the_loss_is_accepted(install, connection):
    install.stop_worker(start_with_state(install))
    produce(connection, events("request", "x", range(10, 15)))
    unread = TopicPartition(connection.topics.events, home_of("x", 4), 16)
    (deleted,) = install.admin.delete_records([unread]).values()
    deleted.result()
    message = last_words(install, install.start_worker())
    assert "lost offsets 11 to 15" in message and "--accept-lost-input" in message

    worker = install.start_worker("--accept-lost-input")
    install.catch_up()
    install.stop_worker(worker)
    assert "lost offsets 11 to 15" in worker.output()

    produce(connection, events("request", "x", range(15, 20)))
    install.start_worker()
    install.catch_up()
    assert total(counts_of(install.status()), "x", "selections") == 15


def make_anew(install, topic, partitions):
    install.admin.delete_topics([topic])[topic].result()
    new = NewTopic(topic, partitions, config={"message.timestamp.type": "LogAppendTime"})
    install.wait("the new topic", lambda: not install.admin.create_topics([new])[topic].exception())


def test_a_topic_that_was_made_anew_is_refused_however_long_it_is(install, connection, tmp_path):
    topic = connection.topics.events
    clicks, config = add_source(install, tmp_path, 'type = "click"\nconstants.experiment = "x"')
    produce(connection, [experiment("x"), *events("request", "x", range(10))])
    produce(connection, [{"id": 1}], clicks)
    worker = install.start_worker("--config", config)
    install.wait("the click", lambda: install.status()["ledger"]["read"] == 12)
    install.stop_worker(worker)

    make_anew(install, clicks, 1)
    produce(connection, [{"id": id} for id in range(5)], clicks)
    message = last_words(install, install.start_worker("--config", config))
    assert f"{clicks} has another id" in message and "--forget-source" in message

    make_anew(install, topic, 4)
    produce(connection, [experiment("x"), *events("request", "x", range(100, 200))])
    message = last_words(install, install.start_worker("--forget-source", clicks))
    assert f"{topic} has another id" in message and "backup" in message
    assert len(values(connection, connection.topics.decisions)) == 10


def test_a_log_that_was_truncated_and_grew_again_is_refused(tmp_path, monkeypatch):
    """The broker loses the end of a partition's file, as in a power cut without fsync."""
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    with LocalKafka(tmp_path / "kafka") as kafka:
        connection = Connection(kafka.address, "cut", Security())
        with Install(connection, tmp_path, 1) as install:
            produce(connection, [experiment("x")])
            (log,) = tmp_path.glob("kafka/*/cut.events-0/*.log")
            size = log.stat().st_size
            install.stop_worker(start_with_state(install))
            kafka.kill(0)
            os.truncate(log, size)
            kafka.start()
            produce(connection, events("request", "x", range(100, 200)))
            message = last_words(install, install.start_worker())
            assert "truncated below offset 12" in message and "--accept-lost-input" in message
            assert len(values(connection, connection.topics.decisions)) == 10


def test_a_compacted_source_that_went_unread_past_its_lag_is_refused(install, connection, tmp_path):
    clicks, config = add_source(install, tmp_path, 'type = "click"\nconstants.experiment = "x"')
    configure(install, clicks, {"cleanup.policy": "compact", "min.compaction.lag.ms": 86_400_000})
    write(connection, clicks, [(0, "user", '{"id": 1}')])
    long_ago = Progress(1, clicks, 0, position=0, until=1000, ends=[0] * 4)
    write(connection, connection.topics.progress, [(0, f"{clicks}:0", encode(long_ago))])
    message = last_words(install, install.start_worker("--config", config))
    assert "longer than its compaction lag" in message and "--accept-lost-input" in message


def test_state_from_a_later_release_is_refused(install, connection):
    write(connection, connection.topics.changelog, [(2, "w.1.head", json.dumps({"version": 99}))])
    message = last_words(install, install.start_worker())
    assert "partition 2" in message and "99" in message and "upgrade" in message
    assert list(stored(connection)) == [2]


def test_a_refused_send_ends_the_worker_and_loses_nothing(install, connection):
    decisions = connection.topics.decisions
    worker = start_with_state(install)
    configure(install, decisions, {"max.message.bytes": 100})
    produce(connection, events("request", "x", range(10, 500)))
    message = last_words(install, worker)
    assert "refused a write" in message and decisions in message

    configure(install, decisions, {"max.message.bytes": 1_000_000})
    install.start_worker()
    assert total(assert_exact(install).counts, "x", "selections") == 500


def test_an_idle_config_and_a_busy_port_each_give_a_clear_message(install, connection, tmp_path):
    (config := tmp_path / "empty.toml").touch()
    with socket.create_server(("127.0.0.1", 0)) as busy:
        options = "--port", busy.getsockname()[1], "--config", config
        done = run("worker", *options, connection=connection, check=False)
    assert done.returncode == 1 and "no [sources.NAME] tables" in done.stderr
    assert "another --port" in done.stderr and "Traceback" not in done.stderr


def test_a_missing_broker_gives_one_clear_message():
    done = run("worker", "--broker", f"127.0.0.1:{free_port()}", check=False)
    assert done.returncode == 1
    assert "cannot reach Kafka" in done.stderr and len(done.stderr.splitlines()) == 1
