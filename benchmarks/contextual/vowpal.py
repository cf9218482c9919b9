"""Run Vowpal Wabbit on a world, with the help that it needs: standardised numbers."""

import json
import subprocess
from typing import Any

import numpy as np

from benchmarks import environments
from benchmarks.contextual.worlds import ROUND_S, World
from stream_ts.compiled import Array

SETTINGS = {
    "SquareCB": "--squarecb",
    "SquareCB, greedier": "--squarecb --gamma_scale 1000",
    "RegCB": "--regcbopt --mellowness 0.001 --cb_min_cost -1 --cb_max_cost 0",
}


def _standardised(features: list[dict[str, Any]]) -> list[dict[str, Any]]:
    rows = [dict(row) for row in features]
    for name, first in features[0].items():
        if not isinstance(first, str):
            column = np.array([row[name] for row in rows])
            for row, value in zip(
                rows, (column - column.mean()) / (column.std() or 1), strict=True
            ):
                row[name] = value
    return rows


def play(world: World, setting: str) -> tuple[Array, float]:
    """Its choices and CPU seconds. Where clicks are late, it learns when the window closes."""
    draws, delays = world.luck()
    wins = (draws[:, None] < world.rates) & (delays[:, None] < world.window_s)
    given = {
        "features": _standardised(world.features),
        "wins": wins.astype(int).tolist(),
        "seed": world.seed,
        "round_size": world.round_size,
        "lag": world.window_s // ROUND_S if world.mean_delay_s else 0,
    }
    command = [environments.python_with("vowpalwabbit"), environments.PEERS / "vowpal_job.py"]
    done = subprocess.run(
        [*command, setting], input=json.dumps(given), stdout=subprocess.PIPE, text=True, check=True
    )
    answer = json.loads(done.stdout)
    return np.array(answer["chosen"]), answer["cpu_s"]
