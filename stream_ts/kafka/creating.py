"""Creates topics with as many of the wanted settings as the cluster allows."""

import logging
from collections.abc import Mapping
from typing import Any

from kafka.errors import (
    InvalidConfigurationError,
    InvalidRequestError,
    NoError,
    PolicyViolationError,
    TopicAlreadyExistsError,
    TopicAuthorizationFailedError,
    for_code,
)

from stream_ts.errors import StreamTsError
from stream_ts.kafka.metadata import READY_S, denied, describe_cluster, describe_topics
from stream_ts.kafka.topics import RECORD_BYTES, Topics

# For each setting, the values to ask for, best first.
Wishes = Mapping[str, tuple[object, ...]]

_MIB = 1024 * 1024
_HOUR_MS = 3_600_000
_FORBIDDEN = PolicyViolationError, InvalidConfigurationError, InvalidRequestError
_COMMON: Wishes = {
    "message.timestamp.type": ("LogAppendTime",),
    "unclean.leader.election.enable": ("false",),
    "max.message.bytes": (RECORD_BYTES, 8 * _MIB, 4 * _MIB, 2 * _MIB, _MIB),
}
_KEPT: Wishes = {
    "cleanup.policy": ("delete",),
    **_COMMON,
    "retention.ms": (-1,),
    "retention.bytes": (-1,),
}
# Kafka compacts only closed segments, and every client reads these from the start.
_COMPACTED: Wishes = {
    "cleanup.policy": ("compact",),
    **_COMMON,
    "segment.ms": (60_000, 600_000, 4 * _HOUR_MS),
    "segment.bytes": (64 * _MIB,),
    "min.cleanable.dirty.ratio": (0.1,),
}
EVENTS: Wishes = {**_KEPT, "max.message.bytes": (4 * _MIB, 2 * _MIB, _MIB)}
_CHANGELOG: Wishes = {
    **_COMPACTED,
    "segment.ms": (120_000, 600_000, 4 * _HOUR_MS),
    "min.compaction.lag.ms": (60_000,),
    "delete.retention.ms": (600_000,),
}

log = logging.getLogger(__name__)


def wishes_of(topics: Topics) -> dict[str, Wishes]:
    return {
        topics.events: EVENTS,
        topics.decisions: _KEPT,
        topics.rejects: _KEPT,
        topics.models: _COMPACTED,
        topics.changelog: _CHANGELOG,
        topics.progress: _COMPACTED,
    }


def create_missing(admin: Any, counts: Mapping[str, int], wishes: Mapping[str, Wishes]) -> None:
    """Create those that do not exist, with these partition counts, and wait until they serve."""
    missing = sorted(counts.keys() - describe_topics(admin, counts).keys())
    if not missing:
        return
    replicas = min(3, len(describe_cluster(admin)["brokers"]))
    in_sync = {"min.insync.replicas": (2 if replicas == 3 else 1,)}
    for name in missing:
        _NewTopic(admin, name, counts[name], replicas).create({**wishes[name], **in_sync})
    admin.wait_for_topics(missing, timeout_ms=READY_S * 1000)


class _NewTopic:
    def __init__(self, admin: Any, name: str, partitions: int, replicas: int) -> None:
        self._admin, self._name = admin, name
        self._shape = {"num_partitions": partitions, "replication_factor": replicas}

    def create(self, wishes: Wishes) -> None:
        if not self._objection({key: values[0] for key, values in wishes.items()}):
            return
        allowed = self._allowed(wishes)
        if objection := self._objection(allowed):
            raise StreamTsError(
                f"Kafka will not create topic {self._name} ({objection}): create it yourself, with "
                f"cleanup.policy={allowed['cleanup.policy']} and a partition count of "
                f"{self._shape['num_partitions']}"
            )
        if forbidden := [key for key in wishes if key not in allowed]:
            log.warning(
                "topic %s has the cluster's own %s, as it allows no other",
                self._name,
                ", ".join(forbidden),
            )

    def _allowed(self, wishes: Wishes) -> dict[str, object]:
        """Every service words its refusals differently, so each value is tried in a dry run."""
        allowed = {"cleanup.policy": wishes["cleanup.policy"][0]}
        for key, values in wishes.items():
            for value in values:
                if not self._objection(allowed | {key: value}, dry_run=True):
                    allowed[key] = value
                    break
        return allowed

    def _objection(self, settings: Mapping[str, object], dry_run: bool = False) -> str | None:
        """Ask for the topic, and return what the cluster has against these settings."""
        configs = {key: str(value) for key, value in settings.items()}
        (result,) = self._admin.create_topics(
            {self._name: self._shape | {"configs": configs}},
            validate_only=dry_run,
            raise_errors=False,
        )["topics"]
        error = for_code(result["error_code"])
        if error in _FORBIDDEN:
            return str(result["error_message"] or error.message)
        if error is TopicAuthorizationFailedError:
            raise denied("Create", self._name)
        if error not in (NoError, TopicAlreadyExistsError):
            raise error(f"creating {self._name}: {result['error_message']}")
        return None
