"""Seeded visitors, sent with librdkafka, with the keys, repeats and stragglers of real traffic."""

import random
import time
from collections import deque
from collections.abc import Callable
from typing import Any

import msgspec
from confluent_kafka import Producer

from stream_ts.kafka.connection import Connection

_ARMS = ["red", "green", "blue", "gold", "grey"]
_SEGMENTS = None, "phone", "desk"
_DAY_S = 86_400
_HELD_BACK = 20_000
_FLUSH_S = 180
# Where a reset or a delete falls among an experiment's events is plain only within one partition.
_IN_ORDER = "reset", "reborn", "deleted"

_Event = dict[str, Any]


class Traffic:
    """Most experiments have windows of `window_s`. The others' outlast the run.

    Only the others get a request twice, because Kafka may take the copy an outage later, and past
    the window it would be a new request.
    """

    def __init__(self, connection: Connection, seed: int, window_s: float) -> None:
        self.sent = 0
        self._topic = connection.topics.events
        self._random = random.Random(seed)
        short, long = {"window": window_s}, {"window": _DAY_S}
        # Each experiment's settings, and what one of its visitors does.
        self._experiments: dict[str, tuple[_Event, Callable[[_Event], None]]] = {
            "short": (short, self._click),
            "long": (long, self._click),
            "textbook": (long | {"learner": "textbook"}, self._click),
            "features": (short | {"learner": "contextual"}, self._click_with_features),
            "slates": (short, self._click_in_slate),
            "amounts": (short | {"reward": "amount"}, self._order),
            "users": (short, self._buy_as_user),
            "sticky": (long | {"sticky": True}, self._return),
            **dict.fromkeys(_IN_ORDER, (short, self._click)),
        }
        self._names = list(self._experiments)
        self._later: deque[_Event] = deque()
        # Of each, the next is sent once Kafka has the last, so that no two share a millisecond.
        self._in_turn: list[list[_Event]] = []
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
        for name in self._names:
            self._create(name)
        self.flush()

    def send(self, events: int) -> None:
        """Queue at least this many events."""
        target = self.sent + events
        if self._in_turn and not self._producer.flush(0):
            time.sleep(0.002)
            for turns in self._in_turn:
                self._send(turns.pop())
            self._in_turn = list(filter(None, self._in_turn))
        while self.sent < target:
            self._visit()

    def reset_and_delete(self) -> None:
        """One experiment is reset, and another is deleted and made anew."""
        self._send({"type": "reset", "experiment": "reset"})
        self._send({"type": "delete", "experiment": "reborn"})
        self._create("reborn")

    def finish(self) -> None:
        """One experiment is deleted for good. Send nothing after this."""
        self._send({"type": "delete", "experiment": "deleted"})
        self.flush()

    def flush(self) -> None:
        """Wait until Kafka has all that is queued."""
        deadline = time.monotonic() + _FLUSH_S
        while self._producer.flush(0.1):
            if time.monotonic() > deadline:
                raise TimeoutError("Kafka did not take the traffic")
        if self._errors:
            raise RuntimeError(f"Kafka refused traffic: {self._errors[0]}")

    def _create(self, name: str) -> None:
        event = {"type": "experiment", "experiment": name, "arms": _ARMS, "floor": 0.1}
        self._send(event | self._experiments[name][0])

    def _visit(self) -> None:
        choice = self._random.choice
        name = choice(self._names)
        request = {"type": "request", "experiment": name, "id": str(self.sent)}
        if segment := choice(_SEGMENTS):
            request["segment"] = segment
        if self._random.random() < 0.001:
            self._send(request | {"type": "nonsense"})
        self._experiments[name][1](request)
        while self._later and (len(self._later) > _HELD_BACK or self._random.random() < 0.3):
            self._send(self._later.popleft())

    def _click(self, request: _Event, **more: Any) -> None:
        kind, click = self._random.random(), _reward(request, "click") | more
        if kind < 0.03:  # A click ahead of its request, or with none.
            self._send(click)
        if kind < 0.01:
            return
        self._send(request)
        if kind > 0.8:
            self._send(click)
        if 0.7 < kind < 0.82:  # A late click, or a second one.
            self._later.append(click)
        if 0.67 < kind < 0.72 and request["experiment"] in ("long", "textbook"):
            self._later.append(request)

    def _click_with_features(self, request: _Event) -> None:
        chance = self._random
        features = {"hour": chance.randrange(24), "tags": chance.sample(["golf", "wine", "art"], 2)}
        self._click(request | {"features": features})

    def _click_in_slate(self, request: _Event) -> None:
        eligible = self._random.sample(_ARMS, 3)
        self._click(request | {"eligible": eligible, "count": 3}, arm=eligible[0])
        if self._random.random() < 0.1:
            self._later.append(_reward(request, "click") | {"arm": eligible[1]})

    def _order(self, request: _Event) -> None:
        """Orders and refunds, some sent twice. Whole amounts add up exactly in any order."""
        self._send(request)
        while self._random.random() < 0.4:
            reward = _reward(request) | {"value": self._random.choice((20, 50, 75, -20, -50))}
            if self._random.random() < 0.7:
                reward["reward_id"] = f"order-{self._random.getrandbits(48)}"
            (self._send if self._random.random() < 0.5 else self._later.append)(reward)
            if self._random.random() < 0.1:
                self._later.append(reward)

    def _buy_as_user(self, request: _Event) -> None:
        """Some come back, so a purchase may have two decisions before it, or none."""
        request |= {"user": f"user-{request['id']}"}
        purchase = {"type": "reward", "experiment": request["experiment"], "user": request["user"]}
        again = request | {"id": f"{request['id']}-again"}
        turns = self._random.sample(
            [request, again, purchase, purchase], self._random.randint(1, 4)
        )
        self._send(turns.pop())
        if turns:
            self._in_turn.append(turns)

    def _return(self, request: _Event) -> None:
        self._click(request | {"user": f"user-{self._random.randrange(1 + self.sent // 40)}"})

    def _send(self, event: _Event) -> None:
        """Keyed by experiment, by user or not at all."""
        name = event["experiment"]
        how = 0 if name in _IN_ORDER else self._random.random()
        key = name if how < 0.6 else f"user-{self.sent % 9973}" if how < 0.85 else None
        self._producer.produce(self._topic, msgspec.json.encode(event), key)
        self.sent += 1


def _reward(request: _Event, kind: str = "reward") -> _Event:
    return {"type": kind, "experiment": request["experiment"], "id": request["id"]}
