"""The learning benchmark's compiled loop decides as the engine does for events."""

import numpy as np
import pytest
from xxhash import xxh3_128_digest

from benchmarks.learning.direct import CLICK_MS, NAME, START_MS, Course, Run
from stream_ts import Engine


def test_the_same_visitors_get_the_same_arms():
    rates = np.array([0.2, 0.1, 0.15])
    run = Run(Course.of(np.tile(rates, (60, 1)), 50, 120_000), seed=0)
    engine, common = Engine(), {"experiment": NAME, "ts": START_MS / 1000}
    engine.process([common | {"type": "experiment", "arms": ["0", "1", "2"]}])
    earned = 0.0
    for step, visitors in enumerate(run.visitors):
        ids, common["ts"] = [f"{step}-{at}" for at in range(50)], START_MS / 1000 + 120 * step
        visitors["key"] = [int.from_bytes(xxh3_128_digest(id.encode())[:8], "little") for id in ids]
        decisions = engine.process([common | {"type": "request", "id": id} for id in ids])
        chances = rates[[int(decision["arm"]) for decision in decisions]]
        earned += chances.sum()
        click = common | {"type": "click", "ts": common["ts"] + CLICK_MS / 1000}
        engine.process(
            [click | {"id": ids[at]} for at in np.flatnonzero(visitors["luck"] < chances)]
        )
    assert run.play().earned == pytest.approx(earned, rel=1e-9)
