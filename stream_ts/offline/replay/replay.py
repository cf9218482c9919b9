"""Runs a log through the engine, with one engine for each partition that the workers had."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from stream_ts.engine.batch import Batch, Outputs
from stream_ts.engine.engine import Engine
from stream_ts.engine.routing import home_of
from stream_ts.events.messages import Reject
from stream_ts.events.values import text
from stream_ts.join.layout import OUTCOMES
from stream_ts.model.model import Model
from stream_ts.offline.logs.format import Header, partition_count
from stream_ts.offline.logs.stretch import Stretch

# A batch and what came of it. An output at an experiment's index is a copy from a later step.
Step = tuple[Batch, Outputs]


class TracedEngine(Engine):
    """Keeps every batch that it runs, among them those of held events that it lets go."""

    def __init__(self, in_order: bool = True, **options: Any) -> None:
        super().__init__(in_order, **options)
        self._steps: list[Step] = []

    def feed(self, batch: Batch) -> Outputs:
        at = len(self._steps)
        outputs = super().feed(batch)
        self._steps.insert(at, (batch, outputs))
        return outputs

    def take_steps(self) -> list[Step]:
        steps, self._steps = self._steps, []
        return steps


class Replay:
    """`header` is the export's, or None for a log in time order."""

    def __init__(
        self, header: Header | None, engine: Callable[..., TracedEngine] = TracedEngine
    ) -> None:
        self._rules = 1
        self.engines: dict[int, TracedEngine] = defaultdict(
            lambda: engine(in_order=header is None, rules=self._rules)
        )
        self._partitions = partition_count(header)
        self._paired = 0

    def feed(self, stretch: Stretch, recompute: bool = False) -> tuple[list[Step], list[Reject]]:
        """Apply the next stretch. Returns what the engines ran, and the rejects in line order."""
        if stretch.rules > self._rules:
            self._rules = stretch.rules
            for engine in self.engines.values():
                engine.upgrade()
        steps: list[Step] = []
        rejects: list[Reject] = []
        for partition, part in self._by_partition(stretch):
            rejects += self.engines[partition].feed(part.batch(recompute)).rejects
            steps += self.engines[partition].take_steps()
        for partition, engine in self.engines.items():
            if time := max(stretch.ticks.get(None, 0), stretch.ticks.get(partition, 0)):
                rejects += engine.advance(time).rejects
        self._paired += stretch.paired
        return steps, sorted(rejects, key=lambda reject: reject.origin["line"])

    def homes(self) -> dict[str, Engine]:
        """The engine of each experiment."""
        engines = self.engines.values()
        return {name: engine for engine in engines for name in engine.experiments.entries}

    def models(self) -> dict[str, Model]:
        return {name: engine.model(name) for name, engine in self.homes().items()}

    def ledger(self) -> dict[str, int]:
        total = Counter(read=self._paired, applied=self._paired)
        for engine in self.engines.values():
            total.update(engine.ledger())
        return {name: total[name] for name in ("read", *OUTCOMES)}

    def _by_partition(self, stretch: Stretch) -> Iterable[tuple[int, Stretch]]:
        if self._partitions == 1:
            return [(0, stretch)]
        names = stretch.column("experiment")
        homes: dict[Any, int] = {
            name: home_of(text(name), self._partitions) for name in set(names) - {None}
        }
        used = set(homes.values()) or {0}
        homes[None] = min(used)  # Any engine can refuse an unreadable line.
        if len(used) == 1:
            return [(homes[None], stretch)]
        each = np.fromiter(map(homes.__getitem__, names), np.int64, len(names))
        return [(home, stretch.only(np.flatnonzero(each == home))) for home in used]
