"""What features cost in time and memory. Run it on a quiet machine."""

import statistics
import time
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.contextual import player, vowpal, worlds
from benchmarks.tables import at_least, at_most, number, table
from stream_ts import Engine
from stream_ts.model.model import Model
from stream_ts.serving.calls import Calls
from stream_ts.serving.decider import Decider
from stream_ts.serving.link import REMEMBERED
from stream_ts.serving.memory import Memory

_REQUESTS, _ROUNDS = 50_000, 3
_CANDIDATES, _CALLS = 300, 1000
_OPEN = 300_000


def _world(count: int) -> worlds.World:
    """The ads, with four numbers beside their six categories."""
    world = worlds.ads(0, count=count)
    for features, numbers in zip(
        world.features, np.random.default_rng(0).lognormal(size=(count, 4)).tolist(), strict=True
    ):
        features |= zip(("age", "visits", "spent", "width"), numbers, strict=True)
    return world


def _rates() -> tuple[float, float]:
    """Ours, and Vowpal Wabbit's with its quickest setting, in requests a CPU-second."""
    world = _world(_REQUESTS)
    player.play(_world(1000))  # Loads the compiled code.
    ours = statistics.median(player.play(world)[1] for _ in range(_ROUNDS))
    theirs = min(vowpal.play(world, options)[1] for options in vowpal.SETTINGS.values())
    return _REQUESTS / ours, _REQUESTS / theirs


class _Published(Memory):
    """What a client has: a model, and a buffer for its encoded decisions."""

    def __init__(self, model: Model) -> None:
        super().__init__({})
        self.models = {model.name: model}
        self._buffer: list[bytes] = []

    def put(self, experiment: str, raw: bytes) -> None:
        self._buffer.append(raw)


def _decide_ms() -> float:
    """The median call to a trained client. Arms have three features, and candidates have bids."""
    world, random = _world(20_000), np.random.default_rng(0)
    arms = {
        str(arm): {"features": {"topic": str(arm % 10), "format": str(arm % 3), "price": arm}}
        for arm in range(_CANDIDATES)
    }
    candidates: Any = {arm: {"value": random.uniform(1, 1.2)} for arm in arms}
    engine, spans = Engine(), []
    settings = {"type": "experiment", "experiment": "ads", "arms": arms, "learner": "contextual"}
    engine.process([settings])
    for id, (features, rates) in enumerate(zip(world.features, world.rates, strict=True)):
        about = {"experiment": "ads", "id": id, "ts": id}
        (made,) = engine.process([{"type": "request", "features": features} | about])
        if random.random() < rates[int(made["arm"]) % 10]:
            engine.process([{"type": "click"} | about])
    if not engine.report()["experiments"]["ads"]["features"]:
        raise RuntimeError("features are not in use, so this would time the wrong thing")
    client = Calls(Decider(_Published(engine.model("ads")), REMEMBERED, None))
    for features in world.features[:_CALLS]:
        started = time.perf_counter()
        client.decide("ads", features=features, candidates=candidates)
        spans.append(time.perf_counter() - started)
    return 1000 * statistics.median(spans)


def _resident() -> int:
    return 4096 * int(Path("/proc/self/statm").read_text().split()[1])


def open_bytes(count: int = _OPEN) -> float:
    """The growth of the process for each open decision, once the model has its full size."""
    features, engine = _world(1000).features, Engine()
    about = {"experiment": "ads", "ts": 0}
    engine.process(
        [{"type": "experiment", "arms": list("abcdefghij"), "learner": "contextual"} | about]
    )

    def decide(ids: range) -> int:
        for first in ids[:: len(features)]:
            numbered = enumerate(features, first)
            engine.process(
                [{"type": "request", "id": n, "features": f} | about for n, f in numbered]
            )
        return _resident()

    before = decide(range(-count // 4, 0))
    return (decide(range(count)) - before) / count


def figures() -> str:
    size, (ours, theirs), decide = open_bytes(), _rates(), _decide_ms()
    rows = [
        ["Vowpal Wabbit from Python, requests a CPU-second", number(theirs), ""],
        ["`Engine`, requests a CPU-second", number(ours), ""],
        ["The ratio", number(ours / theirs, "x"), at_least(ours / theirs, 3, "x")],
        ["`Client.decide` among 300 candidates", number(decide, " ms"), at_most(decide, 1, " ms")],
        ["An open decision", number(size, " bytes"), at_most(size, 200, " bytes")],
    ]
    note = "Ten features a request. The rates are for a choice and an update among ten arms."
    return table("The cost of features", ("Measure", "Result", "Target"), rows, note)
