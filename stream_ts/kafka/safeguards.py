"""Mends or refuses the topic settings under which counts would not be exact."""

import logging
from collections.abc import Mapping
from typing import Any

from kafka.admin import ConfigResource

from stream_ts.errors import StreamTsError
from stream_ts.kafka.metadata import describe_config
from stream_ts.kafka.topics import LEAST_LIMIT_BYTES, Topics

_TIMESTAMPS = "message.timestamp.type"
_UNCLEAN = "unclean.leader.election.enable"
# A source may be compacted if the workers have this long to read each record first.
_SAFE_LAG_MS = 24 * 3_600_000

log = logging.getLogger(__name__)


def safeguard(admin: Any, topics: Topics) -> None:
    """Check every topic of an install."""
    unclean = []
    for topic in topics.all:
        config = describe_config(admin, topic)
        if topic in (topics.changelog, topics.models, topics.progress):
            _require_compaction(topic, config)
        elif "compact" in config["cleanup.policy"]:
            raise _compacted(topic, config)
        _require_room(topic, config)
        if topic in (topics.events, topics.progress):
            _use_broker_times(admin, topic, config)
        if config.get(_UNCLEAN) == "true" and _alter(admin, topic, _UNCLEAN, "false"):
            unclean.append(topic)
    if unclean:
        log.warning(
            "%s can lose acknowledged records when a broker fails, and Kafka did not let this "
            "user change that: set %s=false with kafka-configs.sh",
            ", ".join(unclean),
            _UNCLEAN,
        )


def safe_lag_ms(topic: str, config: Mapping[str, str]) -> int | None:
    """For how long a source's records are safe from compaction, or None if it has none."""
    if "compact" not in config["cleanup.policy"]:
        return None
    if (lag_ms := int(config.get("min.compaction.lag.ms", 0))) < _SAFE_LAG_MS:
        remedy = f", or raise min.compaction.lag.ms from {lag_ms} to {_SAFE_LAG_MS} (a day) or more"
        raise _compacted(topic, config, remedy)
    return lag_ms


def _compacted(topic: str, config: Mapping[str, str], other_remedy: str = "") -> StreamTsError:
    return StreamTsError(
        f"topic {topic} has cleanup.policy={config['cleanup.policy']}, so Kafka would drop records "
        f"that share a key: set cleanup.policy=delete on it with kafka-configs.sh{other_remedy}"
    )


def _require_compaction(topic: str, config: Mapping[str, str]) -> None:
    if (policy := config["cleanup.policy"]) != "compact":
        raise StreamTsError(
            f"topic {topic} has cleanup.policy={policy}, so Kafka would delete state that is "
            "still needed: set cleanup.policy=compact on it with kafka-configs.sh"
        )


def _require_room(topic: str, config: Mapping[str, str]) -> None:
    if (limit := int(config["max.message.bytes"])) < LEAST_LIMIT_BYTES:
        raise StreamTsError(
            f"topic {topic} has max.message.bytes={limit}, but workers need {LEAST_LIMIT_BYTES} "
            "or more, as Kafka allows by default: raise it with kafka-configs.sh"
        )


def _use_broker_times(admin: Any, topic: str, config: Mapping[str, str]) -> None:
    if config[_TIMESTAMPS] == "LogAppendTime":
        return
    if failure := _alter(admin, topic, _TIMESTAMPS, "LogAppendTime"):
        raise StreamTsError(
            f"topic {topic} takes its times from senders' clocks, and changing that "
            f"failed ({failure}): set {_TIMESTAMPS}=LogAppendTime on it with kafka-configs.sh"
        )


def _alter(admin: Any, topic: str, key: str, value: str) -> str | None:
    """Change one setting, or return why the cluster would not."""
    change = ConfigResource("topic", topic, {key: value})
    outcome = admin.alter_configs([change], raise_on_unknown=False)["topic"][topic]
    if outcome != "OK":
        return str(outcome)
    log.warning("set %s=%s on %s, which lacked it", key, value, topic)
    return None
