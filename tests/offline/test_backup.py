"""Backup and restore, and the guide that shows them, against workers on real Kafka."""

import json
import re
import shlex
import time
from dataclasses import replace
from itertools import starmap

import pytest
from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewPartitions, NewTopic

from stream_ts.engine.routing import Router, home_of
from stream_ts.events.codec import encode
from stream_ts.kafka.admin import ensure_source_topics, ensure_topics
from stream_ts.kafka.reading import end_offsets
from stream_ts.local.broker import LocalKafka
from stream_ts.offline.backup.format import Summary, framed
from tests.offline.logs import counts, event, invoke, replayed
from tests.support import ROOT, produce, read_topic, run, wait_for
from tests.worker.looking import write

NAMES = ["home", "cart", "mail", "shelf"]
SOURCE = """
[sources.orders]
topic = "%s"
type = "reward"
fields = { experiment = "test", user = "buyer", value = "total" }
"""


def status(connection):
    return json.loads(invoke("status", "--json", "--wait", 90, connection=connection).stdout)


def visits(numbers):
    return [event("request", None, f"r{n}", name, user=f"u{n}") for n in numbers for name in NAMES]


def orders(numbers):
    return [{"test": name, "buyer": f"u{n}", "total": 10} for n in numbers for name in NAMES]


def sums(report, figure):
    return [
        sum(arm[figure] for arm in one["arms"].values()) for one in report["experiments"].values()
    ]


def test_a_restore_counts_each_event_once_wherever_it_was(connection, processes, tmp_path):
    topics, source = connection.topics, f"{connection.name}-orders"
    config, file = tmp_path / "sources.toml", tmp_path / "backup"
    config.write_text(SOURCE % source)
    ensure_topics(connection, 2)
    ensure_source_topics(connection, [source])
    worker = processes.worker(connection, "--config", config)
    settings = {"arms": ["a", "b"], "window": "1d", "reward": "amount", "sticky": True}
    produce(connection, [event("experiment", experiment=name, **settings) for name in NAMES])
    produce(connection, [*visits(range(100)), b"{oops"], key=lambda _: "one key")
    produce(connection, [event("reward", None, "early", "home", value=10)])
    status(connection)
    produce(connection, orders(range(20)), source)
    wait_for(lambda: sums(status(connection), "wins") == [20] * 4)
    before = status(connection)
    invoke("backup", "-o", file, connection=connection)  # While the worker runs.
    assert worker.stop() == 0

    admin = AdminClient({"bootstrap.servers": connection.broker})
    ends = [
        TopicPartition(topics.events, *end)
        for end in enumerate(end_offsets(connection, topics.events))
    ]
    for deleting in admin.delete_records(ends).values():
        deleting.result(60)
    admin.create_partitions([NewPartitions(topics.events, 5)])[topics.events].result(60)
    wait_for(lambda: len(end_offsets(connection, topics.events)) == 5)
    route_as_a_worker_that_crashed(connection, source, orders([20]))
    produce(connection, orders(range(21, 30)), source)
    produce(connection, [*visits(range(100, 150)), b"{unread"], key=lambda one: str(one))
    said = invoke("export", "-o", tmp_path / "log", "--wait", 0, connection=connection).stderr
    assert "lacks 202 records" in said and set(counts(replayed(tmp_path / "log"))) == set(NAMES)
    assert "202 events" in invoke("backup", "-o", file, connection=connection).stderr

    new = replace(connection, name=f"{connection.name}-new")
    invoke("restore", file, "--partitions", 3, connection=new)
    again = invoke("restore", file, "--partitions", 3, connection=new, fails=True)
    assert "has records" in again.stderr
    processes.worker(new, "--config", config)
    produce(
        new,
        [
            event("request", None, "early", "home"),
            event("request", None, "back", "home", user="u99"),
        ],
    )
    wait_for(lambda: sums(status(new), "wins") >= [30, 31, 30, 30])
    after = status(new)
    assert sums(after, "selections") == [150, 151, 150, 150]
    assert sums(after, "reward_total") == [300, 310, 300, 300]
    assert after["ledger"] == before["ledger"] | {
        "read": before["ledger"]["read"] + 243,
        "applied": before["ledger"]["applied"] + 243,
        "rejected": 2,
        "waiting": 0,
    }
    arms = {
        (decision := json.loads(one.value()))["id"]: decision["arm"]
        for install in (connection, new)
        for one in read_topic(install, install.topics.decisions)
        if one.key() == b"home"
    }
    assert len(arms) == 152 and arms["back"] == arms["r99"]
    assert "restored from a backup" in invoke("export", connection=new).stderr


def test_on_another_cluster_only_a_true_copy_of_a_source_goes_on_from_its_offsets(
    connection, processes, tmp_path
):
    copied, other = (f"{connection.name}-{name}" for name in ("copied", "other"))
    config, file = tmp_path / "sources.toml", tmp_path / "backup"
    config.write_text(SOURCE % copied + SOURCE.replace("orders", "more") % other)
    create(connection, {copied: 2, other: 1})
    worker = processes.worker(connection, "--partitions", 2, "--config", config)
    settings = {"arms": ["a", "b"], "window": "1d", "reward": "amount"}
    produce(connection, [event("experiment", experiment=name, **settings) for name in NAMES])
    produce(connection, visits(range(30)))
    status(connection)
    append(connection, copied, orders(range(5)), sent := round(time.time() * 1000))
    append(connection, other, orders(range(5, 10)))
    wait_for(lambda: status(connection)["ledger"]["read"] == 164)
    assert worker.stop() == 0
    invoke("backup", "-o", file, connection=connection)

    with LocalKafka(tmp_path / "second") as kafka:
        new = replace(connection, broker=kafka.address, name="moved")

        def refusal(*options):
            return invoke("restore", file, *options, connection=new, fails=True).stderr

        assert f"has no topic {copied}" in refusal()
        create(new, {copied: 1, other: 1})  # Nothing was ever read of the partition that it lacks.
        assert "ends at offset 0, but was read up to 20" in refusal()
        append(new, copied, orders(range(5)), sent)
        append(new, other, orders(range(10, 20)))
        assert re.search(f"another record at offset 19.*--new-source {other} .*since", refusal())
        assert "the backup's source topics are" in refusal("--new-source", "typo")
        assert "has no topic" in invoke("status", connection=new, fails=True).stderr

        invoke("restore", file, "--partitions", 3, "--new-source", other, connection=new)
        append(new, copied, orders(range(20, 23)))
        produce(new, [event("experiment", experiment="quick", arms=["a"], window=0.1)])
        produce(new, [event("request", None, 1, "quick")])
        processes.worker(new, "--config", config)
        wait_for(lambda: sum(sums(status(new), "losses")) == 1)
        after = status(new)
        assert sorted(sums(after, "reward_total")) == [0, *[230] * 4]
        assert after["ledger"]["read"] == after["ledger"]["applied"] == 164 + 54


def create(connection, partitions):
    admin = AdminClient({"bootstrap.servers": connection.broker})
    for creating in admin.create_topics(list(starmap(NewTopic, partitions.items()))).values():
        creating.result(60)


def append(connection, topic, records, time_ms=0):
    """To the first partition, with the sender's time. 0 stands for now."""
    producer = Producer({"bootstrap.servers": connection.broker, "max.in.flight": 1})
    for record in records:
        producer.produce(topic, json.dumps(record), partition=0, timestamp=time_ms)
    assert producer.flush(60) == 0


def route_as_a_worker_that_crashed(connection, source, records):
    """It had read these from the source, and delivered only the first, with no word of progress."""
    offset = end_offsets(connection, source)[0]
    append(connection, source, records)
    router = Router(source, 0, 2)
    raw = encode(event("reward", None, None, "home", user="u20", value=10))
    router.add(home_of("home", 2), offset, round(time.time() * 1000), raw)
    ((home, routed),) = router.take()
    write(connection, connection.topics.events, [(home, None, routed)])


EMPTY = b"".join(framed([Summary("shop", "cluster", 1, 0, {}, [])]))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is no backup"),
        (b'{"type":"export","version":2}\n', "is no backup"),
        (b"stream_ts backup 2\n", "format version 2"),
        (EMPTY[:19], "cut short"),
        (EMPTY[:-1], "cut short"),
        (EMPTY[:-1] + b"?", "damaged"),
        (EMPTY[:19] + b"\xff" * 16, "damaged"),
        (EMPTY + EMPTY, "damaged"),
    ],
)
def test_a_bad_file_is_refused_before_anything_is_made(content, cause, connection, tmp_path):
    (file := tmp_path / "backup").write_bytes(content)
    assert cause in invoke("restore", file, connection=connection, fails=True).stderr
    assert "has no topic" in invoke("status", connection=connection, fails=True).stderr


def test_the_guide_to_running_it(connection, processes, tmp_path, monkeypatch):
    page = (ROOT / "docs/guides/running.md").read_text()
    monkeypatch.chdir(tmp_path)
    (tmp_path / "shop.toml").write_text(re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1])
    reports = []
    for line in "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL)).splitlines():
        line = line.replace("--name shop", f"--name {connection.name}")
        *piped, _, command = re.split(r"(stream-ts) ", re.sub(r" --port \d+", "", line))
        words, input = shlex.split(command), shlex.split(piped[0])[1:2]
        if words[0] == "worker":
            processes.worker(connection, *words[1:])
        elif words[0] == "status":
            reports.append(json.loads(invoke(*words, "--json", connection=connection).stdout))
        elif input:
            run(*words, connection=connection, input=input[0])
        else:
            invoke(*words, connection=connection)
    first, staging, moved = reports
    assert staging == first and sums(first, "pending") == [1]
    assert (sums(moved, "selections"), sums(moved, "wins")) == ([1], [1])
    assert not status(replace(connection, name=f"{connection.name}-staging"))["experiments"]
