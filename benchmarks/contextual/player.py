"""Run the real engine on a world. It gets raw features, default settings, and only the clicks."""

import time
from collections import defaultdict
from typing import Any

import numpy as np

from benchmarks.contextual.worlds import ROUND_S, World
from stream_ts import Engine
from stream_ts.compiled import Array

NAME = "bench"


def _settings(world: World, on_offer: Array, learner: str) -> dict[str, Any]:
    arms = {
        str(arm): {"features": world.arm_features[arm]} if world.arm_features else {}
        for arm in np.flatnonzero(on_offer).tolist()
    }
    settings = {"arms": arms, "learner": learner, "window": world.window_s, "seed": world.seed}
    return {"type": "experiment", "experiment": NAME, **settings}


def play(
    world: World, learner: str = "contextual", engine: Engine | None = None
) -> tuple[Array, float]:
    """Its choices, and the CPU seconds spent inside `Engine.process`."""
    engine, (draws, delays) = engine or Engine(), world.luck()
    chosen, on_offer, spent = np.zeros(len(draws), np.int64), np.zeros(0, bool), 0.0
    clicks: dict[int, list[dict[str, Any]]] = defaultdict(list)
    for number, first in enumerate(range(0, len(draws), world.round_size)):
        now, rows = number * ROUND_S, range(first, min(first + world.round_size, len(draws)))
        events = sorted(clicks.pop(number, []), key=lambda click: click["ts"])
        if not np.array_equal(on_offer, on_offer := ~np.isnan(world.rates[first])):
            events.append(_settings(world, on_offer, learner) | {"ts": now})
        request = {"type": "request", "experiment": NAME, "ts": now}
        events += [request | {"id": row, "features": world.features[row]} for row in rows]
        started = time.process_time()
        decisions = engine.process(events)
        spent += time.process_time() - started
        for row, decision in zip(rows, decisions, strict=True):
            chosen[row] = int(decision["arm"])
            if draws[row] < world.rates[row, chosen[row]] and delays[row] < world.window_s:
                click = {
                    "type": "click",
                    "experiment": NAME,
                    "id": row,
                    "ts": now + delays[row].item(),
                }
                clicks[number + 1 + int(delays[row] // ROUND_S)].append(click)
    return chosen, spent
