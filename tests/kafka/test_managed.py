"""A cluster like a managed service's: it has ACLs and a topic policy, and elects uncleanly."""

import re
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    AdminClient,
    ResourcePatternType,
    ResourceType,
)
from kafka.admin import UserScramCredentialUpsertion

from stream_ts.errors import StreamTsError
from stream_ts.kafka.admin import check_source, ensure_topics, record_bytes, topic_config
from stream_ts.kafka.clients import admin_client
from stream_ts.kafka.security import Security
from stream_ts.kafka.topics import FRAMING_BYTES
from stream_ts.local import tools
from stream_ts.local.broker import LocalKafka
from tests.support import ROOT, free_port, produce, read_topic, run, wait_for
from tests.support.job import ROLES, run_main_job

SCRAM = "SCRAM-SHA-256"


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    plugins = tmp_path_factory.mktemp("plugins")
    javac = [tools.java(), "-m", "jdk.compiler/com.sun.tools.javac.Main", "-d", plugins]
    source = Path(__file__).with_name("Policy.java")
    subprocess.run([*javac, "-cp", *tools.kafka_jars().glob("kafka-clients-*"), source], check=True)
    properties = {
        "create.topic.policy.class.name": "Policy",
        "alter.config.policy.class.name": "Policy",
        "unclean.leader.election.enable": "true",
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
        "sasl.enabled.mechanisms": SCRAM,
        "listener.name.login.scram-sha-256.sasl.jaas.config": (
            "org.apache.kafka.common.security.scram.ScramLoginModule required;"
        ),
    }
    folder, listeners = tmp_path_factory.mktemp("managed"), {"LOGIN": "SASL_PLAINTEXT"}
    with LocalKafka(folder, properties=properties, listeners=listeners, plugins=plugins) as kafka:
        yield kafka


def documented(role):
    """The ACLs that docs/kafka.md gives a role, as (operation, kind of resource, its name)."""
    page = (ROOT / "docs/kafka.md").read_text()
    rows = re.findall(rf"^\| {role} \| (.+) \| (topic|group)s? (.+) \|$", page, re.I | re.M)
    assert rows
    return [
        (operation, kind, name)
        for operations, kind, names in rows
        for operation in operations.split(", ")
        for name in re.findall("`(.+?)`", names)
    ]


@pytest.fixture
def user(broker, connection):
    """Makes a user with these ACLs, and gives the install as that user reaches it."""
    acls = AdminClient({"bootstrap.servers": broker.address, "log_level": 0})

    def binding(login, operation, kind, name):
        return AclBinding(
            ResourceType[kind.upper()],
            name.replace("NAME", connection.name).removesuffix("*"),
            ResourcePatternType["PREFIXED" if name.endswith("*") else "LITERAL"],
            f"User:{login}",
            "*",
            AclOperation[re.sub(r"\B([A-Z])", r"_\1", operation).upper()],
            AclPermissionType.ALLOW,
        )

    def make(name, grants):
        login = f"{connection.name}-{name}"
        for granted in acls.create_acls([binding(login, *each) for each in grants]).values():
            granted.result()
        with admin_client(connection) as admin:
            admin.alter_user_scram_credentials([UserScramCredentialUpsertion(login, SCRAM, "pw")])
        security = Security(sasl_mechanism=SCRAM, sasl_username=login, sasl_password="pw")
        return replace(connection, broker=broker.listener_address("LOGIN"), security=security)

    return make


def by_hand(connection, topics):
    """With no setting but the cleanup policy."""
    with admin_client(connection) as admin:
        for topic in topics:
            compacted = topic.endswith(("models", "changelog", "progress"))
            shape = {
                "num_partitions": 1 if topic.endswith("progress") else 2,
                "configs": {"cleanup.policy": "compact" if compacted else "delete"},
            }
            admin.create_topics({topic: shape}, wait_for_metadata=True)


def test_the_documented_acls_suffice_within_a_limit_of_1_mb(connection, user, processes, tmp_path):
    by_hand(connection, ["SOURCE"])
    config = tmp_path / "sources.toml"
    config.write_text(
        '[sources.shop]\ntopic = "SOURCE"\ntype = "click"\nfields = { id = "i", experiment = "e" }'
    )
    roles = {role: user(role, documented(role)) for role in ROLES}
    own = user("worker", documented("worker"))
    worker = run_main_job(own, processes, options=("--config", config), roles=roles)
    run("backup", "-o", tmp_path / "backup", connection=roles["reader"])
    run("reset", "home", "--yes", connection=roles["writer"])
    assert record_bytes(connection, connection.topics.rejects) < 2**20
    assert "set unclean.leader.election.enable=false with" in worker.output()

    produce(connection, [b"\x01" * 900_000])
    wait_for(lambda: worker.check() or read_topic(connection, connection.topics.rejects))


@pytest.mark.parametrize("operation", ["Create", "DescribeConfigs", "Read", "Write"])
def test_a_worker_names_the_topic_acl_that_it_lacks(user, operation):
    lacking = user(
        "worker", [one for one in documented("worker") if one[:2] != (operation, "topic")]
    )
    done = run("worker", "--port", free_port(), connection=lacking, check=False, timeout=50)
    assert done.returncode == 1
    assert f"denied this user {operation} on topic {lacking.name}." in done.stderr


def test_a_worker_names_the_group_acl_that_it_lacks(user):
    lacking = user("worker", [one for one in documented("worker") if one[1] != "group"])
    done = run("worker", "--port", free_port(), connection=lacking, check=False, timeout=50)
    assert done.returncode == 1
    assert f"denied this user Read on group {lacking.name}" in done.stderr


@pytest.mark.parametrize(
    ("granted", "lacking"),
    [([], "Read"), (["DescribeConfigs", "Describe"], "Read"), (["Read"], "DescribeConfigs")],
)
def test_a_denied_source_is_named(connection, user, granted, lacking):
    topic = f"shop-{connection.name}"
    by_hand(connection, [topic])
    grants = [("Read", "topic", "NAME.*"), *((one, "topic", topic) for one in granted)]
    with pytest.raises(StreamTsError, match=f"denied this user {lacking} on topic {topic}"):
        check_source(user("worker", grants), topic)


def test_topics_made_by_hand_need_no_create(connection, user):
    by_hand(connection, connection.topics.all)
    own = user("worker", [one for one in documented("worker") if one[0] != "Create"])
    with pytest.raises(StreamTsError, match=r"set message\.timestamp\.type=LogAppendTime on it"):
        ensure_topics(own)
    ensure_topics(connection)
    progress = connection.topics.progress
    wait_for(lambda: topic_config(own, progress)["message.timestamp.type"] == "LogAppendTime")
    assert ensure_topics(own) == 2


def test_topics_get_the_largest_records_that_are_allowed(connection, caplog):
    roomy = replace(connection, name="roomy")
    ensure_topics(roomy, 1)
    assert record_bytes(roomy, roomy.topics.models) == 8 * 2**20 - FRAMING_BYTES
    assert record_bytes(roomy, roomy.topics.events) == 4 * 2**20 - FRAMING_BYTES
    assert topic_config(roomy, roomy.topics.events)["retention.ms"] == "-1"
    assert re.search(r"roomy.models has the cluster's own .*segment.ms", caplog.text)


def test_a_cluster_that_makes_no_topics_says_what_to_make(connection):
    with pytest.raises(StreamTsError, match=r"in the console\): create it yourself, with cleanup"):
        ensure_topics(replace(connection, name="forbidden"))
