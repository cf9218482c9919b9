"""Creates an install's topics, and refuses ones on which counts would not be exact."""

import logging
import time
from collections.abc import Collection
from typing import Any

from kafka.admin import ConfigResource
from kafka.errors import (
    AuthorizationError,
    NoError,
    RetriableError,
    TopicAlreadyExistsError,
    for_code,
)

from stream_ts.errors import COUNT_IS_FIXED, StreamTsError
from stream_ts.kafka.clients import admin_client
from stream_ts.kafka.connection import Connection
from stream_ts.kafka.topics import RECORD_BYTES, Topics

DEFAULT_PARTITIONS = 8
EVENT_RECORD_BYTES = 4 * 1024 * 1024
_TIMESTAMPS = "message.timestamp.type"
_READY_MS = 60_000

log = logging.getLogger(__name__)


def ensure_topics(connection: Connection, partitions: int | None = None) -> int:
    """Create the missing topics, check them all, and return the partition count.

    Any number of processes may call this at once. Blocks.
    """
    topics = connection.topics
    configs = _configs(topics)
    with admin_client(connection) as admin:
        # The events topic goes first and alone: whoever creates it settles the count for all.
        count = _agreed(topics, _counts(admin, list(configs)), partitions)
        _create(admin, {topics.events: count}, configs)
        count = _agreed(topics, _counts(admin, list(configs)), partitions)
        _create(admin, dict.fromkeys(configs, count) | {topics.progress: 1}, configs)
        _agreed(topics, _counts(admin, list(configs)), partitions)
        _check_configs(admin, topics)
    return count


def ensure_source_topics(connection: Connection, names: Collection[str]) -> None:
    """Create the missing ones in the image of the events topic."""
    events = connection.topics.events
    config = _configs(connection.topics)[events]
    with admin_client(connection) as admin:
        count = _existing_count(admin, connection, events)
        _create(admin, dict.fromkeys(names, count), dict.fromkeys(names, config))


def partition_count(connection: Connection, topic: str | None = None) -> int:
    """How many partitions a topic has; by default, the events topic."""
    with admin_client(connection) as admin:
        return _existing_count(admin, connection, topic or connection.topics.events)


def topic_config(connection: Connection, topic: str) -> dict[str, str]:
    """Every setting of a topic, defaults included."""
    with admin_client(connection) as admin:
        _existing_count(admin, connection, topic)
        return _config(admin, topic)


def has_workers(connection: Connection) -> bool:
    """Whether the install's consumer group has members. A killed one stays for a few seconds."""
    with admin_client(connection) as admin:
        try:
            return bool(admin.describe_groups([connection.name])[connection.name]["members"])
        except RetriableError:  # A cluster that has never had a group has no coordinator yet.
            return False
        except AuthorizationError:  # A user who may only send cannot tell, so gets no warning.
            return True


def _configs(topics: Topics) -> dict[str, dict[str, Any]]:
    common = {_TIMESTAMPS: "LogAppendTime", "max.message.bytes": RECORD_BYTES}
    kept = common | {"cleanup.policy": "delete", "retention.ms": -1, "retention.bytes": -1}
    # Kafka compacts only closed segments, and every client reads these from the start.
    compacted = common | {
        "cleanup.policy": "compact",
        "segment.ms": 60_000,
        "segment.bytes": 64 * 1024 * 1024,
        "min.cleanable.dirty.ratio": 0.1,
    }
    changelog = {
        "segment.ms": 120_000,
        "min.compaction.lag.ms": 60_000,
        "delete.retention.ms": 600_000,
    }
    return {
        topics.events: kept | {"max.message.bytes": EVENT_RECORD_BYTES},
        topics.decisions: kept,
        topics.rejects: kept,
        topics.models: compacted,
        topics.changelog: compacted | changelog,
        topics.progress: compacted,
    }


def _counts(admin: Any, names: list[str]) -> dict[str, int]:
    """The partition count of each topic that exists."""
    counts = {}
    for topic in admin.describe_topics(names):
        error = for_code(topic["error_code"])
        if topic["partitions"]:
            counts[topic["name"]] = len(topic["partitions"])
        elif not issubclass(error, RetriableError):  # An unknown topic is one of these.
            raise error(topic["name"])
    return counts


def _existing_count(admin: Any, connection: Connection, topic: str) -> int:
    if counts := _counts(admin, [topic]):
        return counts[topic]
    remedy = "check its name, or create it"
    if topic in _configs(connection.topics):
        remedy = "check --name, or start `stream-ts worker` or `stream-ts up`, which create it"
    raise StreamTsError(f"Kafka at {connection.broker} has no topic {topic}: {remedy}")


def _agreed(topics: Topics, counts: dict[str, int], asked: int | None) -> int:
    """The one partition count that existing topics and the user's wish allow."""
    if (progress := counts.pop(topics.progress, 1)) != 1:
        raise StreamTsError(
            f"topic {topics.progress} has {progress} partitions, but must have 1: "
            "stop the workers and delete it; they will create it again"
        )
    if len(set(counts.values())) > 1:
        found = ", ".join(f"{topic} has {count}" for topic, count in counts.items())
        raise StreamTsError(
            f"the topics of an install must have the same partition count, but {found}. State is "
            f"kept by partition, so {COUNT_IS_FIXED}"
        )
    count = next(iter(counts.values()), asked or DEFAULT_PARTITIONS)
    if asked not in (None, count):
        raise StreamTsError(
            f"--partitions is {asked}, but topic {next(iter(counts))} already has {count}, and the "
            "count cannot change: leave --partitions out, or start anew with another --name"
        )
    return count


def _create(admin: Any, counts: dict[str, int], configs: dict[str, dict[str, Any]]) -> None:
    missing = counts.keys() - _counts(admin, list(counts)).keys()
    if not missing:
        return
    replicas = min(3, len(admin.describe_cluster()["brokers"]))
    in_sync = {"min.insync.replicas": 2 if replicas == 3 else 1}
    wanted = {
        topic: {
            "num_partitions": counts[topic],
            "replication_factor": replicas,
            "configs": {key: str(value) for key, value in (configs[topic] | in_sync).items()},
        }
        for topic in missing
    }
    for result in admin.create_topics(wanted, raise_errors=False)["topics"]:
        if (error := for_code(result["error_code"])) not in (NoError, TopicAlreadyExistsError):
            raise error(f"creating {result['name']}: {result['error_message']}")
    admin.wait_for_topics(missing, timeout_ms=_READY_MS)


def _config(admin: Any, topic: str) -> dict[str, str]:
    deadline = time.monotonic() + _READY_MS / 1000
    while time.monotonic() < deadline:
        found = admin.describe_configs([ConfigResource("topic", topic)], config_filter="all")
        if entries := found["topic"][topic]:
            return {key: entry["value"] for key, entry in entries.items()}
        time.sleep(0.1)  # The broker that answered may not have heard of a new topic yet.
    raise StreamTsError(f"Kafka gives no settings for {topic}: let this user DescribeConfigs on it")


def _check_configs(admin: Any, topics: Topics) -> None:
    for topic in (topics.changelog, topics.models, topics.progress):
        if (policy := _config(admin, topic)["cleanup.policy"]) != "compact":
            raise StreamTsError(
                f"topic {topic} has cleanup.policy={policy}, so Kafka would delete state that is "
                "still needed: set cleanup.policy=compact on it with kafka-configs.sh"
            )
    events = _config(admin, topics.events)
    if "compact" in events["cleanup.policy"]:
        raise StreamTsError(
            f"topic {topics.events} has cleanup.policy={events['cleanup.policy']}, so Kafka would "
            "drop events that share a key: set cleanup.policy=delete on it with kafka-configs.sh"
        )
    for topic in (topics.events, topics.progress):
        _use_broker_times(admin, topic)


def _use_broker_times(admin: Any, topic: str) -> None:
    if _config(admin, topic)[_TIMESTAMPS] != "LogAppendTime":
        change = ConfigResource("topic", topic, {_TIMESTAMPS: "LogAppendTime"})
        if (outcome := admin.alter_configs([change])["topic"][topic]) != "OK":
            raise StreamTsError(
                f"topic {topic} takes its times from senders' clocks, and changing that "
                f"failed ({outcome}): set {_TIMESTAMPS}=LogAppendTime on it with kafka-configs.sh"
            )
        log.warning("set %s=LogAppendTime on %s, which lacked it", _TIMESTAMPS, topic)
