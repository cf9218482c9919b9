"""Questions about a cluster and its topics, asked of an open admin client."""

import time
from collections.abc import Collection
from typing import Any

from kafka.admin import ConfigResource
from kafka.errors import RetriableError, TopicAuthorizationFailedError, for_code

from stream_ts.errors import StreamTsError

READY_S = 60


def describe_cluster(admin: Any) -> dict[str, Any]:
    """Its `brokers` and `cluster_id`. kafka-python's own method fails before Kafka 3.7."""
    return dict(admin._manager.run(admin._get_cluster_metadata, []))


def describe_topics(
    admin: Any, names: Collection[str], operation: str = "Read"
) -> dict[str, dict[str, Any]]:
    """The metadata of each that exists. The error for a hidden one asks for `operation`."""
    found = {}
    for topic in admin.describe_topics(list(names)):
        error = for_code(topic["error_code"])
        if topic["partitions"]:
            found[topic["name"]] = topic
        elif error is TopicAuthorizationFailedError:
            raise denied(operation, topic["name"])
        elif not issubclass(error, RetriableError):  # An unknown topic is one of these.
            raise error(topic["name"])
    return found


def partition_counts(admin: Any, names: Collection[str]) -> dict[str, int]:
    return {name: len(topic["partitions"]) for name, topic in describe_topics(admin, names).items()}


def describe_config(admin: Any, topic: str) -> dict[str, str]:
    """Every setting of a topic, defaults included."""
    deadline = time.monotonic() + READY_S
    while time.monotonic() < deadline:
        found = admin.describe_configs([ConfigResource("topic", topic)], config_filter="all")
        if entries := found["topic"][topic]:
            return {key: entry["value"] for key, entry in entries.items()}
        # kafka-python drops the error: a denial, or a broker that has not heard of a new topic.
        require(admin, "DescribeConfigs", [topic])
        time.sleep(0.1)
    raise denied("DescribeConfigs", topic)


def require(admin: Any, operation: str, names: Collection[str]) -> None:
    """Raise if Kafka says that this user may not do this to one of these topics."""
    for name, topic in describe_topics(admin, names, operation).items():
        allowed = {each.replace("_", "") for each in topic.get("authorized_operations") or ()}
        if allowed and operation.upper() not in allowed:
            raise denied(operation, name)


def denied(operation: str, name: str, kind: str = "topic") -> StreamTsError:
    return StreamTsError(
        f"Kafka denied this user {operation} on {kind} {name}: grant it with kafka-acls.sh. "
        "docs/kafka.md lists all that each command needs"
    )
