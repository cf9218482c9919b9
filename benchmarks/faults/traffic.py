"""Seeded visitors, sent with librdkafka, with the keys, repeats and stragglers of real traffic."""

import json
import random
import time
from collections import deque

from confluent_kafka import Producer

from stream_ts.kafka.connection import Connection

_ARMS = ["red", "green", "blue"]
_EXPERIMENTS = 6
_HELD_BACK = 20_000
_FLUSH_S = 180


class Traffic:
    """Half the experiments have windows of `window_s`. The others' outlast the run.

    Only the others get a request twice, because Kafka may take the copy an outage later, and past
    the window it would be a new request.
    """

    def __init__(self, connection: Connection, seed: int, window_s: float) -> None:
        self.sent = 0
        self._topic = connection.topics.events
        self._random = random.Random(seed)
        self._windows = {f"short-{n}": window_s for n in range(_EXPERIMENTS // 2)}
        self._windows |= {f"long-{n}": 86_400 for n in range(_EXPERIMENTS // 2)}
        self._names = list(self._windows)
        self._later: deque[tuple[str, str]] = deque()
        self._errors: list[object] = []
        self._producer = Producer(
            {
                "bootstrap.servers": connection.broker,
                "enable.idempotence": True,
                "max.in.flight": 1,  # Or else a first write that is retried can be lost.
                "partitioner": "murmur2_random",
                "queue.buffering.max.messages": 0,
                "message.timeout.ms": 0,
                "reconnect.backoff.max.ms": 500,
                "delivery.report.only.error": True,
                "on_delivery": lambda error, _: self._errors.append(error),
                "log_level": 0,
            }
        )

    def create_experiments(self) -> None:
        for name, window in self._windows.items():
            event = {"type": "experiment", "experiment": name, "arms": _ARMS, "window": window}
            self._send(name, json.dumps(event | {"floor": 0.1}))
        self.flush()

    def send(self, events: int) -> None:
        """Queue at least this many events."""
        target = self.sent + events
        while self.sent < target:
            self._visit()

    def flush(self) -> None:
        """Wait until Kafka has all that is queued."""
        deadline = time.monotonic() + _FLUSH_S
        while self._producer.flush(0.1):
            if time.monotonic() > deadline:
                raise TimeoutError("Kafka did not take the traffic")
        if self._errors:
            raise RuntimeError(f"Kafka refused traffic: {self._errors[0]}")

    def _visit(self) -> None:
        chance = self._random.random
        name, kind = self._names[int(chance() * _EXPERIMENTS)], chance()
        tail = f'"experiment":"{name}","id":"{self.sent}"}}'
        request, click = '{"type":"request",' + tail, '{"type":"click",' + tail
        if kind < 0.001:
            self._send(name, '{"type":"nonsense",' + tail)
        elif kind < 0.03:  # A click ahead of its request, or with none.
            self._send(name, click)
        if kind < 0.01:
            return
        self._send(name, request)
        if kind > 0.8:
            self._send(name, click)
        if 0.7 < kind < 0.82:  # A late click, or a second one.
            self._later.append((name, click))
        if 0.67 < kind < 0.72 and name.startswith("long"):
            self._later.append((name, request))
        if self._later and (len(self._later) > _HELD_BACK or chance() < 0.1):
            self._send(*self._later.popleft())

    def _send(self, name: str, event: str) -> None:
        """Keyed by experiment, by user or not at all."""
        how = self._random.random()
        key = name if how < 0.6 else f"user-{self.sent % 9973}" if how < 0.85 else None
        self._producer.produce(self._topic, event, key)
        self.sent += 1
