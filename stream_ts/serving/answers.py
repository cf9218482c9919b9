"""Reads workers' decisions for sticky experiments, in a thread that starts when first needed."""

import logging
import threading
import time
from contextlib import closing, suppress
from typing import Any

import msgspec
from confluent_kafka import Consumer, KafkaError, TopicPartition

from stream_ts.events.codec import UNREADABLE
from stream_ts.events.messages import Decision
from stream_ts.kafka.connection import Connection
from stream_ts.serving.users import Users

log = logging.getLogger(__name__)

_SETTINGS = {
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "enable.partition.eof": True,
    "auto.offset.reset": "latest",
    "fetch.wait.max.ms": 100,
    "fetch.error.backoff.ms": 100,
    "fetch.queue.backoff.ms": 5,
    "queued.max.messages.kbytes": 8 * 1024,
}
# librdkafka's way to say "1,000 before the end", so an answer that comes first is not missed.
_NEAR_THE_END = -2000 - 1000
_POLL_S, _BATCH_RECORDS = 0.05, 256
_decode = msgspec.json.Decoder(Decision).decode


class Answers:
    def __init__(self, connection: Connection, users: Users) -> None:
        self._connection, self._users = connection, users
        # By partition: when it was first wanted, in epoch milliseconds.
        self._since: dict[int, float] = {}
        self._names: set[bytes] = set()
        self._thread = threading.Thread(target=self._read, name="stream-ts answers", daemon=True)
        self._starting = threading.Lock()
        self._closed = False
        self._heard: set[int] = set()

    def follow(self, experiment: str, partition: int) -> None:
        """Suits any thread."""
        if (name := experiment.encode()) not in self._names:
            with self._starting:
                self._since.setdefault(partition, time.time() * 1000)
                self._names.add(name)
                if self._thread.ident is None:
                    self._thread.start()

    def is_listening(self) -> bool:
        """Whether it has reached every partition that it follows."""
        return self._heard >= set(self._since)

    def close(self) -> None:
        """Blocks for a moment."""
        self._closed = True
        if self._thread.is_alive():
            self._thread.join()

    def _read(self) -> None:
        connection, assigned = self._connection, set[int]()
        options = connection.librdkafka_options() | _SETTINGS | {"group.id": connection.name}
        with closing(Consumer(options)) as consumer:
            while not self._closed:
                if new := set(self._since) - assigned:
                    topic = connection.topics.decisions
                    consumer.incremental_assign(
                        [TopicPartition(topic, number, _NEAR_THE_END) for number in new]
                    )
                    assigned |= new
                if (first := consumer.poll(_POLL_S)) is not None:
                    for record in (first, *consumer.consume(_BATCH_RECORDS, 0)):
                        self._take(record)

    def _take(self, record: Any) -> None:
        self._heard.add(record.partition())
        if (error := record.error()) and error.code() == KafkaError._PARTITION_EOF:
            return
        if error:
            log.warning(
                "Cannot read %s (%s), so sticky users get provisional decisions.",
                self._connection.topics.decisions,
                error.str(),
            )
        elif record.key() in self._names:
            time_ms = record.timestamp()[1]
            seen = min(time_ms / 1000, time.time())
            with suppress(*UNREADABLE):
                is_new = time_ms >= self._since[record.partition()]
                self._users.hear(_decode(record.value()), seen if is_new else None)
