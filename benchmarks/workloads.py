"""Every workload, as a seeded stream of events."""

import random
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

Event = dict[str, Any]
# How many rewards come between a request and its own.
_REWARD_LAG = 100
_CLICK_RATE = 1 / 9
_ID_DIGITS = 9
# How many values each text feature has.
_TEXT_VALUES = (3, 12, 8, 24, 5, 50)
_CALL_FIELDS = ("id", "eligible", "segment", "count", "user", "features", "value")

SOURCES = """
[sources.views]
topic = "{name}.views"
format = "{format}"
type = "request"
fields = {{ experiment = "page.slot", id = "view_id" }}

[sources.clicks]
topic = "{name}.clicks"
format = "{format}"
type = "reward"
fields = {{ experiment = "page.slot", id = "view_id" }}
"""


@dataclass(frozen=True)
class Workload:
    """The defaults are the plain job. One event in `period` is a reward, or none if that is 0.

    `arrival` says how events reach Kafka: keyed by experiment, with no key, or in the user's own
    topics, shape (`SOURCES`) and `format`. `size` is the number of events to time.
    """

    title: str
    experiments: int = 16
    arms: int = 10
    period: int = 10
    settings: dict[str, Any] = field(default_factory=dict)
    eligible: int = 0
    slate: int = 0
    segments: int = 0
    features: bool = False
    users: int = 0
    id_chars: int = 0
    arrival: Literal["keyed", "unkeyed", "mapped"] = "keyed"
    format: Literal["json", "avro", "protobuf"] = "json"
    size: int = 1_200_000

    @cached_property
    def names(self) -> list[str]:
        return [f"experiment-{number}" for number in range(self.experiments)]

    @cached_property
    def arm_names(self) -> list[str]:
        return [f"arm-{number}" for number in range(self.arms)]

    @property
    def in_last_release(self) -> bool:
        return not (self.features or self.users or self.format != "json")

    def plain(self) -> "Workload":
        """What the peers run beside this one."""
        return Workload("plain job", self.experiments, self.arms)

    def setup(self) -> list[Event]:
        shared = {"type": "experiment", "arms": self.arm_names, **self.settings}
        return [shared | {"experiment": name} for name in self.names]

    def calls(self, count: int, start: int = 0) -> Iterator[Event]:
        """Traffic for `Client` and HTTP, which log their own slates: so only slates' requests."""
        return (replace(self, period=0) if self.slate else self).traffic(count, start)

    def traffic(self, count: int, start: int = 0) -> Iterator[Event]:
        """`count` events. A request's id holds its place in the stream, counted from `start`."""
        rng = random.Random(start)
        names, uniform, period = self.names, rng.random, self.period
        prefix = "r-".ljust(self.id_chars - _ID_DIGITS, "x")
        to_pay: deque[Event] = deque()
        for index in range(start, start + count):
            turn = index % period if period else -1
            if turn == 1 and len(to_pay) > _REWARD_LAG:
                yield self._reward(to_pay.popleft(), rng)
                continue
            name = names[int(uniform() * len(names))]
            event: Event = {"type": "request", "experiment": name, "id": f"{prefix}{index:09}"}
            if self.eligible:
                event["eligible"] = rng.sample(self.arm_names, self.eligible)
            if self.segments:
                event["segment"] = f"segment-{int(uniform() * self.segments)}"
            if self.users:
                event["user"] = f"user-{int(uniform() * self.users)}"
            if self.features:
                event["features"] = _features(rng)
            if self.slate:
                event |= self._logged_slate(rng) if turn == 0 else {"count": self.slate}
            if turn == 0:
                to_pay.append(event)
            yield event

    def _logged_slate(self, rng: random.Random) -> Event:
        """A slate's reward names one of its arms, so the slates that get one are chosen here."""
        arms = rng.sample(self.arm_names, self.slate)
        return {"type": "decision", "arm": arms[0], "slate": [{"arm": arm} for arm in arms]}

    def _reward(self, paid: Event, rng: random.Random) -> Event:
        """stream_ts joins it by id. The peers read `shown` and `won`, which stream_ts ignores."""
        clicked = rng.random() < _CLICK_RATE * (self.period - 1)
        worth = round(rng.lognormvariate(3, 1), 2) if "reward" in self.settings else 1
        reward = {
            "type": "reward",
            "experiment": paid["experiment"],
            "id": paid["id"],
            "value": worth * clicked,
            "shown": rng.choice(self.arm_names),
            "won": rng.random() < _CLICK_RATE,
        }
        return reward | rng.choice(paid["slate"]) if self.slate else reward


def _features(rng: random.Random) -> Event:
    texts = {f"text{n}": f"v{int(rng.random() * count)}" for n, count in enumerate(_TEXT_VALUES)}
    return texts | {f"number{n}": round(rng.random() * 10**n, 3) for n in range(4)}


def place_of(id: str) -> int:
    return int(id[-_ID_DIGITS:])


def call_of(event: Event) -> tuple[str, Event]:
    """The event as a call of `Client` or HTTP: its verb, and its fields."""
    fields = {key: event[key] for key in _CALL_FIELDS if key in event}
    return "decide" if event["type"] == "request" else "reward", fields


def as_source(event: Event) -> tuple[str, Event]:
    """The last part of its source topic's name, and the event in that topic's shape."""
    shaped = {"view_id": event["id"], "page": {"slot": event["experiment"]}}
    return "views" if event["type"] == "request" else "clicks", shaped


PLAIN = Workload("16 experiments of 10 arms")
WORKLOADS = {
    "plain": PLAIN,
    "one-experiment": Workload("1 experiment", experiments=1),
    "many-experiments": Workload("10,000 experiments", experiments=10_000),
    "two-arms": Workload("2 arms", arms=2),
    "many-arms": Workload("1,000 arms", arms=1_000, size=800_000),
    "eligible": Workload("20 eligible of 100 arms", arms=100, eligible=20, size=500_000),
    "slates": Workload("slates of 5 from 100", arms=100, slate=5, size=500_000),
    "segments": Workload("1,000 segments", segments=1_000, size=800_000),
    "half-life": Workload("half_life of 1 minute", settings={"half_life": "1m"}),
    "amount": Workload("amount rewards", settings={"reward": "amount"}),
    "half-rewards": Workload("half of events are rewards", period=2),
    "long-ids": Workload("ids of 200 characters", id_chars=200, size=800_000),
    "features": Workload(
        "contextual, 10 features",
        experiments=4,
        period=30,
        settings={"learner": "contextual"},
        features=True,
        size=300_000,
    ),
    "sticky-users": Workload(
        "100,000 sticky users", settings={"sticky": True}, users=100_000, size=500_000
    ),
    "unkeyed": Workload("unkeyed input", arrival="unkeyed"),
    "mapped": Workload("mapped sources", arrival="mapped", size=800_000),
    "avro": Workload("Avro sources", arrival="mapped", format="avro", size=400_000),
    "protobuf": Workload("Protobuf sources", arrival="mapped", format="protobuf", size=400_000),
}
