"""A visitor that sends events one by one and waits for their decisions."""

import time
from collections.abc import Iterable, Sequence
from typing import Any, Self

import msgspec
import numpy as np
from confluent_kafka import Producer
from numpy.typing import NDArray

from benchmarks.lab import PATIENCE_S, Lab, require
from benchmarks.workloads import Event, place_of
from stream_ts.events.codec import encode
from stream_ts.events.messages import Decision

# An open loop sends what is due this often, much as a producer with Kafka's default linger does.
TICK_S = 0.005
_decode = msgspec.json.Decoder(Decision).decode


class Probe:
    def __init__(self, lab: Lab, output: str, linger_ms: int = 0) -> None:
        prompt = {"socket.nagle.disable": True}
        self._lab, self._topic = lab, lab.topics.events
        self._consumer = lab.consumer(output, prompt)
        # The partitioner and the requests in flight are those of Java's producer.
        like_java = {"partitioner": "murmur2", "max.in.flight": 5}
        self._producer = Producer(lab.rdkafka | prompt | like_java | {"linger.ms": linger_ms})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._producer.flush(PATIENCE_S)
        self._consumer.close()

    def ask(self, events: Iterable[Event]) -> None:
        """Send the events, and return once each request among them has its decision."""
        waiting = set()
        for event in events:
            self._producer.produce(self._topic, encode(event), event["experiment"])
            if event["type"] == "request":
                waiting.add(event["id"])
        self._producer.poll(0)
        start = time.monotonic()
        while waiting:
            record: Any = self._consumer.poll(1)
            if record is None:
                self._lab.keep_waiting(start, f"{len(waiting)} decisions")
            else:
                waiting.discard(_decode(record.value()).id)

    def open_loop(self, events: Sequence[Event], rate: int) -> NDArray[np.float64]:
        """Seconds from when each request was due until its decision came, however slow others were.

        The events' places must start at 0. Decoding waits until the end, to keep the loop light.
        """
        records = [(encode(event), event["experiment"]) for event in events]
        requests = sum(event["type"] == "request" for event in events)
        per_tick, sent = round(rate * TICK_S), 0
        values: list[Any] = []
        arrivals: list[float] = []
        start = time.monotonic()
        while len(values) < requests:
            elapsed = time.monotonic() - start
            due = (int(elapsed / TICK_S) + 1) * per_tick
            for value, key in records[sent:due]:
                self._producer.produce(self._topic, value, key)
            sent = due
            self._producer.poll(0)
            came = self._consumer.consume(rate, 0.001)
            if not came and sent >= len(events):
                self._lab.keep_waiting(start + len(events) / rate, "the last decisions")
            arrivals += [time.monotonic() - start] * len(came)
            values += [record.value() for record in came]
        places = np.array([place_of(str(_decode(value).id)) for value in values])
        require(len(set(places)) == requests, "a request was answered twice")
        return np.array(arrivals) - places // per_tick * TICK_S
