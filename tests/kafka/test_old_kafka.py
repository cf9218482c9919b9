"""The oldest Kafka that is supported, run with ZooKeeper as it was in its day."""

from contextlib import suppress

import pytest

from stream_ts.errors import StreamTsError
from stream_ts.kafka.admin import topic_ids
from stream_ts.kafka.clients import admin_client
from stream_ts.kafka.connection import Connection
from stream_ts.kafka.metadata import describe_cluster
from stream_ts.kafka.security import Security
from stream_ts.local import tools
from stream_ts.local.broker import java_command
from stream_ts.local.ports import free_port, is_listening
from stream_ts.local.process import Child
from tests.support.job import run_main_job

VERSION = "2.8.2"


@pytest.fixture
def old_broker(tmp_path):
    artifacts = f"org.apache.kafka:kafka_2.13:{VERSION}", "org.slf4j:slf4j-simple:1.7.36"
    jars = tools.maven_jars(f"kafka-{VERSION}", *artifacts)
    keeper_port, port = free_port(), free_port()

    def start(name, main, settings):
        path = tmp_path / f"{name}.properties"
        path.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        return Child(name, java_command([jars / "*"], main, path), tmp_path / f"{name}.log")

    keeper_settings = {
        "dataDir": tmp_path / "zookeeper",
        "clientPortAddress": "127.0.0.1",
        "clientPort": keeper_port,
        "admin.enableServer": "false",
    }
    settings = {
        "log.dirs": tmp_path / "kafka",
        "zookeeper.connect": f"127.0.0.1:{keeper_port}",
        "listeners": f"PLAINTEXT://127.0.0.1:{port}",
        "offsets.topic.replication.factor": 1,
        "offsets.topic.num.partitions": 1,
        "group.initial.rebalance.delay.ms": 0,
    }
    main = "org.apache.zookeeper.server.ZooKeeperServerMain"
    with start("zookeeper", main, keeper_settings) as keeper:
        keeper.wait_until(lambda: is_listening(keeper_port), 180)
        with start("kafka", "kafka.Kafka", settings) as kafka:
            kafka.wait_until(lambda: is_listening(port), 180)
            connection = Connection(f"127.0.0.1:{port}", "old", Security())
            kafka.wait_until(lambda: _serves(connection), 180)
            yield connection
            kafka.kill()


def _serves(connection):
    with suppress(StreamTsError), admin_client(connection) as admin:
        return describe_cluster(admin)["brokers"]


def test_the_main_job_runs_on_kafka_2_8(old_broker, processes):
    run_main_job(old_broker, processes)
    assert len(set(topic_ids(old_broker, old_broker.topics.all).values())) == 6
