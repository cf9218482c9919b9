"""Ways to look at an install, and to change its topics behind its back."""

import json
import sys
import time
import urllib.error
import urllib.request
from unittest import mock

from confluent_kafka import Producer
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, NewTopic
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.faults import install as installs
from benchmarks.faults.recount import recount
from benchmarks.faults.verdict import counts_of, judge
from stream_ts.engine.shard import Shard
from stream_ts.state.checkpoint import recover
from tests.support import read_topic

COUNTERS = ("selections", "wins", "losses")


def experiment(name, window=3600):
    return {"type": "experiment", "experiment": name, "arms": ["a", "b"], "window": window}


def events(kind, name, ids):
    return [{"type": kind, "experiment": name, "id": str(id)} for id in ids]


def values(connection, topic):
    return [json.loads(record.value()) for record in read_topic(connection, topic)]


def get(port, path):
    """The status and text, or (None, "") if nothing listens."""
    try:
        with urllib.request.urlopen(f"http://127.0.0.1:{port}{path}", timeout=30) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()
    except OSError:
        return None, ""


def scraped(install):
    """The workers' counters, keyed as the recount's figures are. No two may export the same."""
    names = {f"stream_ts_{figure}_total": figure for figure in COUNTERS}
    samples = [
        ((sample.labels["experiment"], sample.labels["arm"], names[sample.name]), sample.value)
        for port in install.workers.values()
        for family in text_string_to_metric_families(get(port, "/metrics")[1])
        for sample in family.samples
        if sample.name in names
    ]
    assert len(dict(samples)) == len(samples)
    return dict(samples)


def counters(counts):
    return {key: count for key, count in counts.items() if key[-1] in COUNTERS}


def total(counts, name, figure):
    return sum(count for key, count in counts.items() if (key[0], key[-1]) == (name, figure))


def stored(connection):
    """The table, as the changelog now has it: records by partition and key."""
    table = {}
    for record in read_topic(connection, connection.topics.changelog):
        table.setdefault(record.partition(), {})[record.key().decode()] = record.value()
    return {p: {k: v for k, v in some.items() if v is not None} for p, some in table.items()}


def table_counts(install):
    connection, partitions = install.connection, len(install.ends())
    counts = {}
    for number, records in stored(connection).items():
        shard = Shard(connection.topics.events, number, partitions)
        recover(shard, records)
        for key, count in counts_of(shard.engine.report()).items():
            counts[key] = counts.get(key, 0) + count
    return counts


def assert_exact(install, closing_s=0, hard_faults=()):
    """/metrics, `status` and the table agree with the recount, which is returned."""
    closed_s = time.time() + closing_s
    install.catch_up()
    install.catch_up()
    truth = recount(install.connection.broker, install.connection.name, closed_s, hard_faults)
    install.wait("/metrics to agree", lambda: scraped(install) == counters(truth.counts))
    install.wait("the table to agree", lambda: table_counts(install) == truth.counts)
    differences = judge(truth, install.status()).differences
    assert not differences, differences
    return truth


def write(connection, topic, records, **headers):
    """Each record is a partition, a key and a value."""
    producer = Producer({"bootstrap.servers": connection.broker, "message.max.bytes": 2**23})
    errors = []
    for partition, key, value in records:
        producer.produce(
            topic, value, key, partition, lambda error, _: errors.append(error), headers=headers
        )
    assert producer.flush(90) == 0
    assert not any(errors)


def configure(install, topic, settings):
    entries = [
        ConfigEntry(name, str(value), incremental_operation=AlterConfigOpType.SET)
        for name, value in settings.items()
    ]
    resource = ConfigResource("topic", topic, incremental_configs=entries)
    install.admin.incremental_alter_configs([resource])[resource].result()

    def applied():
        described = install.admin.describe_configs([resource])[resource]
        if described.exception():  # The broker may not have heard of a new topic yet.
            return False
        found = described.result()
        return all(found[name].value == str(value) for name, value in settings.items())

    install.wait("the topic's new settings", applied)


def add_source(install, folder, *tables):
    """A new topic of one partition, and a file of sources that take their `id` from its records."""
    topic, config = f"{install.connection.name}-source", folder / "sources.toml"
    install.admin.create_topics([NewTopic(topic, 1)])[topic].result()
    head = '[sources.s{}]\ntopic = "{}"\nfields.id = "id"\n{}\n'
    config.write_text("".join(head.format(n, topic, table) for n, table in enumerate(tables)))
    return topic, config


def start_changed_worker(install, change, *options):
    """A worker that runs this Python first."""
    program = f"{change}\nfrom stream_ts.cli import main\nmain()"
    with mock.patch.object(installs, "STREAM_TS", (sys.executable, "-c", program)):
        return install.start_worker(*options)


def last_words(install, worker):
    """The message of a worker that must end by itself, and not in a traceback."""
    del install.workers[worker]
    assert worker.process.wait(150) == 1
    assert "Traceback" not in worker.output()
    return worker.output().splitlines()[-1]
