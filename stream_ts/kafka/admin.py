"""Sets up an install's topics, and answers questions about them. Every function blocks."""

from collections.abc import Collection
from contextlib import suppress
from typing import Any
from uuid import UUID

from kafka.errors import AuthorizationError, RetriableError

from stream_ts.errors import COUNT_IS_FIXED, StreamTsError
from stream_ts.kafka.clients import admin_client
from stream_ts.kafka.connection import Connection
from stream_ts.kafka.creating import EVENTS, create_missing, wishes_of
from stream_ts.kafka.metadata import (
    denied,
    describe_cluster,
    describe_config,
    describe_topics,
    partition_counts,
    require,
)
from stream_ts.kafka.safeguards import safe_lag_ms, safeguard
from stream_ts.kafka.topics import FRAMING_BYTES, RECORD_BYTES, Topics

DEFAULT_PARTITIONS = 8


def ensure_topics(connection: Connection, partitions: int | None = None) -> int:
    """Create the missing topics, check them all, and return the partition count.

    Any number of processes may call this at once.
    """
    topics = connection.topics
    wishes = wishes_of(topics)
    with admin_client(connection) as admin:
        # The events topic goes first and alone: whoever creates it settles the count for all.
        count = _agreed(topics, partition_counts(admin, topics.all), partitions)
        create_missing(admin, {topics.events: count}, wishes)
        count = _agreed(topics, partition_counts(admin, topics.all), partitions)
        create_missing(admin, dict.fromkeys(topics.all, count) | {topics.progress: 1}, wishes)
        _agreed(topics, partition_counts(admin, topics.all), partitions)
        safeguard(admin, topics)
    return count


def ensure_source_topics(connection: Connection, names: Collection[str]) -> None:
    """Create the missing ones in the image of the events topic."""
    with admin_client(connection) as admin:
        count = len(_existing(admin, connection, connection.topics.events)["partitions"])
        create_missing(admin, dict.fromkeys(names, count), dict.fromkeys(names, EVENTS))


def check_source(connection: Connection, topic: str) -> int | None:
    """Raise unless the topic exists, may be read, and keeps its records until they are.

    Returns its compaction lag in milliseconds, if it is compacted.
    """
    with admin_client(connection) as admin:
        _existing(admin, connection, topic)
        require(admin, "Read", [topic])
        return safe_lag_ms(topic, describe_config(admin, topic))


def check_access(
    connection: Connection, read: Collection[str] = (), write: Collection[str] = ()
) -> None:
    """Raise, naming the missing ACL, if this user may not read and write these topics."""
    with admin_client(connection) as admin:
        require(admin, "Read", read)
        require(admin, "Write", write)


def check_group_access(connection: Connection) -> None:
    """Raise, naming the missing ACL, if this user may not join the install's consumer group."""
    with admin_client(connection) as admin, suppress(RetriableError):  # No coordinator yet.
        try:
            admin.list_group_offsets(connection.name)
        except AuthorizationError:
            raise denied("Read", connection.name, "group") from None


def partition_count(connection: Connection, topic: str | None = None) -> int:
    """How many partitions a topic has; by default, the events topic."""
    with admin_client(connection) as admin:
        return len(_existing(admin, connection, topic or connection.topics.events)["partitions"])


def topic_ids(connection: Connection, names: Collection[str]) -> dict[str, UUID]:
    """The id of each topic that exists. One that is deleted and made anew gets another.

    A cluster that still speaks a protocol older than 2.8's between its brokers has no ids.
    """
    with admin_client(connection) as admin:
        found = describe_topics(admin, names)
    return {name: UUID(str(one["topic_id"])) for name, one in found.items() if one.get("topic_id")}


def cluster_id(connection: Connection) -> str:
    """What tells one Kafka cluster from another, whatever address it is reached at."""
    with admin_client(connection) as admin:
        return str(describe_cluster(admin)["cluster_id"])


def topic_config(connection: Connection, topic: str) -> dict[str, str]:
    """Every setting of a topic, defaults included."""
    with admin_client(connection) as admin:
        _existing(admin, connection, topic)
        return describe_config(admin, topic)


def record_bytes(connection: Connection, topic: str) -> int:
    """The longest value that can be written to a topic today."""
    limit = int(topic_config(connection, topic)["max.message.bytes"])
    return min(limit, RECORD_BYTES) - FRAMING_BYTES


def has_workers(connection: Connection) -> bool:
    """Whether the install's consumer group has members. A killed one stays for a few seconds."""
    with admin_client(connection) as admin:
        try:
            return bool(admin.describe_groups([connection.name])[connection.name]["members"])
        except RetriableError:  # A cluster that has never had a group has no coordinator yet.
            return False
        except AuthorizationError:  # A user who may only send cannot tell, so gets no warning.
            return True


def _existing(admin: Any, connection: Connection, topic: str) -> dict[str, Any]:
    if found := describe_topics(admin, [topic]):
        return found[topic]
    remedy = "check its name, or create it"
    if topic in connection.topics.all:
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
