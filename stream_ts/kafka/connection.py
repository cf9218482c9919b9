"""Where an install is: its brokers, its name and how to authenticate."""

import logging
import os
import re
from dataclasses import dataclass, field
from typing import Any, Self

from stream_ts.errors import StreamTsError
from stream_ts.kafka import logins
from stream_ts.kafka.security import Security
from stream_ts.kafka.topics import Topics

DEFAULT_BROKER = "localhost:9092"
DEFAULT_NAME = "stream-ts"
_BOOTSTRAP_MS = 4000
_NAME = re.compile(r"[A-Za-z0-9._-]{1,200}")
_ADDRESS = re.compile(r"(?:[\w.-]+|\[[0-9A-Fa-f:.]+\])(?::(\d{1,5}))?")

log = logging.getLogger(__name__)
# Silent unless its level is lowered, as it logs every attempt to reach an absent broker.
LIBRDKAFKA_LOG = logging.getLogger("stream_ts.librdkafka")
LIBRDKAFKA_LOG.setLevel(logging.CRITICAL + 1)


def _warn_if_refused(error: Any) -> None:
    """librdkafka retries a failed handshake or login for ever, as if the broker were away."""
    if error.name() in ("_SSL", "_AUTHENTICATION"):
        log.warning("cannot connect to Kafka: %s", error.str())


@dataclass(frozen=True)
class Connection:
    """`broker` is HOST:PORT, or several with commas. `name` prefixes every topic."""

    broker: str = field(default_factory=lambda: os.getenv("STREAM_TS_BROKER") or DEFAULT_BROKER)
    name: str = field(default_factory=lambda: os.getenv("STREAM_TS_NAME") or DEFAULT_NAME)
    security: Security = field(default_factory=Security.from_env)

    @classmethod
    def from_env(
        cls, broker: str | None = None, name: str | None = None, security: Security | None = None
    ) -> Self:
        """What is None comes from the STREAM_TS_* variables, as it does for a command."""
        given: dict[str, Any] = {"broker": broker, "name": name, "security": security}
        return cls(**{key: value for key, value in given.items() if value is not None})

    def __post_init__(self) -> None:
        if not _NAME.fullmatch(self.name):
            raise StreamTsError(
                "--name prefixes Kafka topics, so it must be 1 to 200 letters, digits, '.', '_' "
                f"or '-', not {self.name!r}"
            )
        for server in self.servers:
            match = _ADDRESS.fullmatch(server)
            if not match or not 0 < int(match[1] or 9092) < 65536:
                # Whatever stands before an @ may be a password.
                found = re.sub(r".*@", "...@", self.broker)
                raise StreamTsError(
                    f"--broker must be HOST:PORT, or several with commas, not {found!r}"
                )

    @property
    def servers(self) -> list[str]:
        return [server.strip() for server in self.broker.split(",")]

    @property
    def topics(self) -> Topics:
        return Topics(self.name)

    def aiokafka_options(self) -> dict[str, Any]:
        """Keyword arguments for any aiokafka client."""
        return {"bootstrap_servers": self.servers, **logins.for_aiokafka(self.security)}

    def kafka_python_options(self) -> dict[str, Any]:
        """Keyword arguments for any kafka-python client."""
        return {
            "bootstrap_servers": self.servers,
            "bootstrap_timeout_ms": _BOOTSTRAP_MS,
            **logins.for_kafka_python(self.security),
        }

    def librdkafka_options(self) -> dict[str, Any]:
        """Settings for any confluent-kafka client."""
        return {
            "bootstrap.servers": ",".join(self.servers),
            "client.id": self.name,
            "logger": LIBRDKAFKA_LOG,
            "error_cb": _warn_if_refused,
            "allow.auto.create.topics": False,
            "enable.metrics.push": False,
            "socket.nagle.disable": True,
            "socket.timeout.ms": 20_000,
            "reconnect.backoff.ms": 20,
            "reconnect.backoff.max.ms": 1000,
            **logins.for_librdkafka(self.security),
        }
