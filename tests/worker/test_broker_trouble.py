"""Tests that need a broker of their own."""

import signal

import pytest

from benchmarks.faults.driver import Driver
from stream_ts.local.broker import LocalKafka
from tests.support import produce, read_topic
from tests.worker.looking import assert_exact, configure, events, experiment


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    eager = {"log.cleaner.backoff.ms": 200}
    with LocalKafka(tmp_path_factory.mktemp("kafka"), properties=eager) as kafka:
        yield kafka


def test_state_is_recovered_from_a_changelog_that_kafka_has_compacted(install, connection):
    changelog = connection.topics.changelog
    at_once = {"segment.ms": 100, "min.compaction.lag.ms": 0, "delete.retention.ms": 0}
    configure(install, changelog, at_once | {"min.cleanable.dirty.ratio": 0.001})
    worker = install.start_worker()
    produce(connection, [experiment("x")])
    for start in range(0, 12_000, 2000):
        ids = range(start, start + 2000)
        produce(connection, events("request", "x", ids) + events("click", "x", ids[::10]))
        install.catch_up()
    install.stop_worker(worker)

    def compacted():
        offsets = [record.offset() for record in read_topic(connection, changelog)]
        # Each checkpoint replaces a page and a head. Its rows, and the last tombstones, stay.
        return len(offsets) < 0.85 * max(offsets)

    install.wait("Kafka to remove replaced checkpoints", compacted)
    produce(connection, events("click", "x", range(12_000)) + events("request", "x", [0]))
    install.start_worker()
    truth = assert_exact(install)
    assert (truth.counts["ledger", "duplicate"], truth.repeated) == (1201, 0)


def test_a_worker_stops_when_asked_though_its_broker_hangs(install, broker):
    worker = install.start_worker()
    install.wait_for_group()
    broker.children[0].process.send_signal(signal.SIGSTOP)
    try:
        install.stop_worker(worker)
    finally:
        broker.children[0].process.send_signal(signal.SIGCONT)
    assert "Kafka is away" in worker.output() and "Traceback" not in worker.output()


def test_workers_outlast_a_broker_that_is_away_for_longer_than_their_session(install, broker):
    driver = Driver(install, seed=2, events=30_000, window_s=3)
    driver.begin(workers=2)
    driver.restart_broker(broker, away_s=15)
    assert driver.verify()[0].differences == []
    logs = "".join(worker.output() for worker in install.workers)
    assert "waiting to save" in logs and "saved, after" in logs
