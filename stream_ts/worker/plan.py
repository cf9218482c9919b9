"""What a worker is to do."""

from dataclasses import dataclass, field
from typing import NamedTuple
from uuid import UUID

from stream_ts.events.translation import Translator
from stream_ts.kafka.connection import Connection
from stream_ts.kafka.topics import SAFE_RECORD_BYTES
from stream_ts.worker.registry.schemas import Schemas


class TP(NamedTuple):
    """A topic's partition. It equals Faust's and aiokafka's of the same name and number."""

    topic: str
    partition: int

    def __str__(self) -> str:
        return f"topic {self.topic} partition {self.partition}"


@dataclass(frozen=True)
class SourceTopic:
    """JSON has no `schemas`, and a topic that is not compacted has no `compaction_lag_ms`."""

    translator: Translator
    schemas: Schemas | None = None
    compaction_lag_ms: int | None = None


@dataclass(frozen=True)
class Plan:
    """`sources` and `ids` are by input topic. `reject_bytes` is the most that a reject may take."""

    connection: Connection
    partitions: int
    sources: dict[str, SourceTopic] = field(default_factory=dict)
    ids: dict[str, UUID] = field(default_factory=dict)
    reject_bytes: int = SAFE_RECORD_BYTES
    accept_lost_input: bool = False
    skip: dict[TP, set[int]] = field(default_factory=dict)
    one_at_a_time: bool = False
