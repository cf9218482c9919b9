"""Routed records that go missing, and records that would stop a worker."""

import base64
import json

from benchmarks.faults.verdict import counts_of
from stream_ts import limits
from stream_ts.engine.routing import home_of
from tests.support import produce, read_topic
from tests.worker.looking import (
    add_source,
    configure,
    events,
    experiment,
    start_changed_worker,
    total,
    values,
    write,
)

# The first routed record with each of these in it is swapped for a tick, and so never arrives.
LOSING = """
import json
from base64 import b64decode
from stream_ts.kafka.publisher import Publisher

def put(publisher, topic, partition, keys, values, sound=Publisher.put, lost={b"first", b"last"}):
    if values and topic.endswith(".events"):
        routed = b"".join(map(b64decode, json.loads(values[0])["events"]))
        if found := {word for word in lost if word in routed}:
            lost -= found
            values = [b'{"type": "tick", "ts": 0}']
    sound(publisher, topic, partition, keys, values)

Publisher.put = put
"""
POISONED = """
import os
from stream_ts.engine.shard import Shard

def take(shard, records, sound=Shard.take):
    if any(b"poison" in value for value in records.values):
        os._exit(139)
    return sound(shard, records)

Shard.take = take
"""


def test_lost_routed_records_are_sent_again_while_windows_stay_open(install, connection, tmp_path):
    clicks, config = add_source(install, tmp_path, 'type = "click"\nfields.experiment = "page"')
    elsewhere = (home_of("x", 4) + 1) % 4

    def ask(ids):
        requests = [(elsewhere, None, json.dumps(one)) for one in events("request", "x", ids)]
        write(connection, connection.topics.events, requests)

    produce(connection, [experiment("x", window=4)])
    ask(["first"])
    worker = start_changed_worker(install, LOSING, "--config", config)
    install.catch_up()
    ask(range(20))
    produce(connection, [{"page": "x", "id": id} for id in (0, 1, 2, "last")], clicks)
    install.wait("every window", lambda: total(counts_of(install.status()), "x", "losses") >= 18)
    counts = counts_of(install.status())
    assert [total(counts, "x", kind) for kind in ("selections", "wins", "losses")] == [21, 3, 18]
    assert counts["ledger", "read"] == 26
    assert len(values(connection, connection.topics.decisions)) == 21
    for topic in (connection.topics.events, clicks):
        assert f"routed to it from topic {topic}" in worker.output()


def test_no_record_makes_one_that_is_too_large_for_kafkas_default_limit(
    install, connection, tmp_path
):
    seven = [
        f'type = "request"\nconstants.experiment = "x"\nfields.segment = "u{n}"' for n in range(7)
    ]
    views, config = add_source(install, tmp_path, *seven)
    for topic in connection.topics.all:
        configure(install, topic, {"max.message.bytes": 1_048_588})
    large = "x" * 520_000
    records = [{"pad": large}, {"id": large[:400_000]}, {"pad": "x" * 800_000}, {"id": "sound"}]
    produce(connection, records, views)
    bad = [b"\x01" * 800_000, b"\xff" * 800_000, b"\x01" * limits.EVENT_BYTES]
    produce(connection, [experiment("x"), *bad, *events("request", "x", ["plain"])])

    install.start_worker("--config", config)
    install.wait("every record", lambda: install.status()["ledger"]["read"] == 15)
    assert total(counts_of(install.status()), "x", "selections") == 2
    rejects = values(connection, connection.topics.rejects)
    topics = (views, connection.topics.events)
    sent = {
        (t, r.partition(), r.offset()): r.value() for t in topics for r in read_topic(connection, t)
    }
    assert sorted(one["reason"] for one in rejects) == [
        "bad_json", "missing_field", "missing_field", "too_large", "too_large", "too_large"
    ]  # fmt: skip
    for reject in rejects:
        whole = sent[tuple(reject["origin"].values())]
        kept = reject.get("original", "").encode() or base64.b64decode(reject["original_base64"])
        assert whole.startswith(kept) and len(kept) >= min(len(whole), limits.EVENT_BYTES)
        assert reject.get("truncated", False) == (kept != whole)


def test_a_record_that_crashes_a_worker_can_be_found_and_skipped(install, connection):
    topic, home = connection.topics.events, home_of("x", 4)
    produce(connection, [experiment("x"), *events("request", "x", [1, "poison", 2])])
    worker = start_changed_worker(install, POISONED, "--one-at-a-time")
    assert worker.process.wait(150) == 139
    install.kill_worker(worker)
    place = worker.output().split()[-1]
    assert place == f"{topic}:{home}:2"

    start_changed_worker(install, POISONED, "--skip", place)
    install.wait("the reject", lambda: install.status()["ledger"]["rejected"])
    assert total(counts_of(install.status()), "x", "selections") == 2
    (reject,) = values(connection, connection.topics.rejects)
    assert (reject["reason"], reject["origin"]["offset"]) == ("skipped", 2)
    assert json.loads(reject["original"])["id"] == "poison"
    progress = {
        (one["topic"], one["partition"]): one
        for one in values(connection, connection.topics.progress)
    }
    assert progress[topic, home]["skipped"] == [2]
