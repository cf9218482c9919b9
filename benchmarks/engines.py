"""Each workload through `Engine`: the default learner, the textbook one, and the last release."""

import json
import subprocess
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks import release
from benchmarks.environments import PEERS
from benchmarks.plan import Plan
from benchmarks.systems import environment
from benchmarks.tables import number, table
from benchmarks.workloads import WORKLOADS, Event
from stream_ts.local.broker import LocalKafka

NAMES = [name for name, each in WORKLOADS.items() if each.arrival == "keyed"]


def run(kafka: LocalKafka, plan: Plan) -> Iterator[str]:
    rows = []
    for name in plan.chosen(NAMES):
        workload, file = WORKLOADS[name], kafka.data / "engine.json"
        setup, events = workload.setup(), list(workload.traffic(plan.events(workload.size // 6)))
        textbook = [{"learner": "textbook"} | one for one in setup]
        systems = [(release.HERE, setup), (release.HERE, textbook)]
        if workload.in_last_release:
            systems.append((release.source_tree(), setup))
        runs = [[_rates(*system, events, file) for system in systems] for _ in plan.rounds()]
        own, *others = np.median(runs, axis=0)
        textbook, last = [*others, np.full(2, np.nan)][:2]
        ratios = own[1] / textbook[1], *own / last, textbook[1] / last[1]
        rows.append([name, *map(number, own), *(number(ratio, "x") for ratio in ratios)])
    yield table(
        "Engine",
        [
            "Workload",
            "1 a call",
            "10,000 a call",
            "To textbook",
            f"1 a call, to {release.VERSION}",
            f"10,000 a call, to {release.VERSION}",
            f"Textbook to {release.VERSION}",
        ],
        rows,
        "Events a CPU-second through `Engine.process`, with default settings: the best of three "
        "tries. Ratios are at 10,000 a call unless they say otherwise.",
    )


def _rates(tree: Path, setup: list[Event], events: list[Event], file: Path) -> list[float]:
    file.write_text(json.dumps([setup, events]))
    argv, variables = [*release.PYTHON, PEERS / "engine_job.py", file], {"PYTHONPATH": str(tree)}
    return list(json.loads(subprocess.check_output(argv, env=environment() | variables)))
