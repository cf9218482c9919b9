"""Vowpal Wabbit as a contextual bandit. Reads a world as JSON and prints its choices and CPU time.

It runs in its own environment, so it imports nothing from the project.
"""

import json
import random
import sys
import time
from collections import deque
from typing import Any

from vowpalwabbit import Workspace


def shared_line(features: dict[str, Any]) -> str:
    return "shared |U " + " ".join(
        f"{name}={value}" if isinstance(value, str) else f"{name}:{value:.5g}"
        for name, value in features.items()
    )


def play(world: dict[str, Any], options: str) -> list[int]:
    """A try is learned from `lag` rounds after its own has ended."""
    learner = Workspace(f"--cb_explore_adf -q UA --quiet {options}")
    arms = range(len(world["wins"][0]))
    actions = [f"|A arm{arm}" for arm in arms]
    draw = random.Random(world["seed"])
    waiting: deque[list[str]] = deque()
    chosen = []
    for features, wins in zip(world["features"], world["wins"], strict=True):
        lines = [shared_line(features), *actions]
        chances = learner.predict(lines)
        arm = draw.choices(arms, chances)[0]
        lines[arm + 1] = f"0:{-wins[arm]}:{chances[arm]} {actions[arm]}"
        waiting.append(lines)
        chosen.append(arm)
        if len(chosen) % world["round_size"] == 0:
            while len(waiting) > world["lag"] * world["round_size"]:
                learner.learn(waiting.popleft())
    return chosen


if __name__ == "__main__":
    given = json.load(sys.stdin)
    started = time.process_time()
    choices = play(given, sys.argv[1])
    print(json.dumps({"chosen": choices, "cpu_s": time.process_time() - started}))
