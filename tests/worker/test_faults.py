"""Short forms of `python -m benchmarks.faults`. The driver sees that work remains at each fault."""

import pytest

from benchmarks.faults.driver import Driver
from benchmarks.faults.relay import Relay
from tests.support import produce, read_topic
from tests.worker.looking import assert_exact, events, experiment, stored, write


@pytest.fixture
def driver(install):
    return Driver(install, seed=1, events=30_000, window_s=3)


def test_scaling_1_2_3_1_publishes_no_decision_twice(driver):
    driver.begin(workers=1)
    for workers in (2, 3, 1):
        driver.scale(workers)
    verdict, truth = driver.verify()
    assert (verdict.differences, verdict.repeated) == ([], 0)
    assert all(truth.counts["ledger", kind] for kind in ("duplicate", "unmatched", "rejected"))


def test_counts_are_exact_after_a_freeze_past_the_group_timeout_and_a_kill(driver):
    driver.begin(workers=2)
    driver.freeze_worker()
    driver.kill_worker()
    assert driver.verify()[0].differences == []


def test_refused_delayed_and_lost_replies_lose_and_repeat_nothing(driver, connection):
    with Relay(connection.broker, late_s=0.3) as relay:
        driver.use_relay(relay)
        driver.begin(workers=1)
        driver.spoil_replies(relay)
        verdict, _ = driver.verify()
    assert (verdict.differences, verdict.repeated) == ([], 0)


def test_an_idle_owner_repairs_what_an_evicted_worker_writes_late(install, connection):
    topics = connection.topics
    install.start_worker()
    produce(connection, [experiment("x"), experiment("y"), *events("request", "x", range(10))])
    install.catch_up()
    stale = [(r.partition(), r.key(), r.value()) for r in read_topic(connection, topics.models)]
    produce(connection, events("request", "x", range(10, 30)) + events("click", "x", range(5)))
    install.catch_up()

    write(connection, topics.models, stale)
    deletions = [(p, key, None) for p, keys in stored(connection).items() for key in keys]
    write(connection, topics.changelog, [one for one in deletions if "head" not in one[1]])
    install.wait("a whole checkpoint", lambda: _all_new(connection, deletions))
    assert_exact(install)


def _all_new(connection, deletions):
    table = stored(connection)
    return not any(key in table[partition] for partition, key, _ in deletions)
