"""A site whose visitors come in steps, through the engine's events."""

from collections import Counter, defaultdict

import numpy as np

from stream_ts import Engine
from tests.bandit.helpers import event

START = 1_700_000_000


class Site:
    def __init__(self, arms, seed=0, step=60, **settings):
        self.engine, self.now, self.step, self.settings = Engine(), START, step, settings
        self.random, self.sent = np.random.default_rng(seed), 0
        self.clicks, self._coming = Counter(), defaultdict(list)
        self.offer(arms)

    def send(self, *events):
        outputs = self.engine.process([{"ts": self.now} | one for one in events])
        assert not [one for one in outputs if one["type"] == "reject"]
        return outputs

    def offer(self, arms, **settings):
        self.settings |= settings
        self.send(event("experiment", arms=arms, **self.settings))

    def visit(self, rates, steps, batch=100, lag=0, value=1, **fields):
        """Clicks come `lag` steps and a second after their request. Returns the arms' shares."""
        shown = Counter()
        for _ in range(steps):
            ids = range(self.sent, self.sent + batch)
            self.sent += batch
            decisions = self.send(*(event("request", id=id, **fields) for id in ids))
            for decision, luck in zip(decisions, self.random.random(batch), strict=True):
                shown[decision["arm"]] += 1 / (steps * batch)
                if luck < rates.get(decision["arm"], 0):
                    self.clicks[decision["arm"]] += 1
                    self._coming[self.now + lag * self.step].append(decision["id"])
            paid = self._coming.pop(self.now, ())
            self.send(*(event("reward", id=id, value=value, ts=self.now + 1) for id in paid))
            self.now += self.step
        return shown

    def add(self, **sums):
        """Each arm's (wins, tries), as a table's row for this moment."""
        changes = [{"arm": arm, "wins": w, "losses": n - w} for arm, (w, n) in sums.items()]
        self.sent += 1
        self.send(event("adjust", id=self.sent, changes=changes))

    def report(self, segment=None):
        return self.engine.report(segment)["experiments"]["e"]

    def of(self, field, segment=None):
        return {arm: figures[field] for arm, figures in self.report(segment)["arms"].items()}


def times(factor, rates):
    return {arm: factor * rate for arm, rate in rates.items()}
