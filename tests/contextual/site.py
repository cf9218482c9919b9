"""A small site in front of an engine. Its visitors' devices decide what they like."""

import heapq
import random

from stream_ts import Engine
from stream_ts.model.chooser import Chooser

LIKES = {"phone": "a", "tablet": "b", "desktop": "c"}


def visitor(chance):
    return {"device": chance.choice(list(LIKES)), "age": chance.uniform(18, 80)}


def by_device(features, arm):
    return 0.3 if LIKES[features["device"]] == arm else 0.1


class Site:
    """One request a second. `log` has every event that it sent."""

    def __init__(self, seed=0, **settings):
        self.engine, self.chance, self.now = Engine(), random.Random(seed), 0
        self.log, self._coming = [], []
        self.settings = {"arms": ["a", "b", "c"], "learner": "contextual"}
        self.configure(**settings)

    def send(self, type, **fields):
        self.log.append({"type": type, "experiment": "x", "ts": self.now, **fields})
        return self.engine.process(self.log[-1:])

    def configure(self, **settings):
        self.settings |= settings
        assert self.send("experiment", **self.settings) == []

    def run(
        self, requests, rate=by_device, visitor=visitor, delay=0, pay=None, offer=None, **fields
    ):
        """Returns each request's features and decision. `pay` gives a win's values."""
        seen = []
        for _ in range(requests):
            self.now += 1
            while self._coming and self._coming[0][0] < self.now:
                _, id, arm, value = heapq.heappop(self._coming)
                assert self.send("reward", id=id, arm=arm, value=value, ts=self.now - 1) == []
            features = visitor(self.chance)
            offered = {"candidates": offer(features)} if offer else {}
            (made,) = self.send("request", id=self.now, features=features, **offered, **fields)
            for position, slot in enumerate(made.get("slate", [made])):
                if self.chance.random() < rate(features, slot["arm"]) * 0.5**position:
                    due = self.now + (self.chance.expovariate(1 / delay) if delay else 0)
                    for at, value in enumerate(pay(features, slot["arm"]) if pay else [1]):
                        heapq.heappush(self._coming, (due + at, self.now, slot["arm"], value))
            seen.append((features, made))
        return seen

    def report(self):
        return self.engine.report()["experiments"]["x"]

    def chooser(self):
        return Chooser(self.engine.model("x"))


def hit_rate(seen, best=lambda features: LIKES[features["device"]], last=500):
    """How often the last requests got their best arm."""
    return sum(made["arm"] == best(features) for features, made in seen[-last:]) / last
