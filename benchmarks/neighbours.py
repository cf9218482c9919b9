"""What an experiment of 10,000 arms in 20 segments costs, and what it costs the others."""

import gc
import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from benchmarks.lab import Lab
from benchmarks.latency import spread
from benchmarks.plan import Plan
from benchmarks.probe import Probe
from benchmarks.systems import services
from benchmarks.tables import Figure, figures_table
from benchmarks.workloads import PLAIN, Workload
from stream_ts import Engine
from stream_ts.local.broker import LocalKafka

_WIDE = Workload("wide", experiments=1, arms=10_000, segments=20)
_FEW = replace(_WIDE, eligible=10)
_RATE, _WIDE_RATE = 1_200, 60
_REQUESTS = 20_000


def _beside(kafka: LocalKafka, plan: Plan) -> list[Figure]:
    """The wide experiment takes the place of the plain job's first."""
    count, every = round(_RATE * plan.seconds(30)), _RATE // _WIDE_RATE
    events, wide = list(replace(PLAIN, period=0).traffic(count)), _WIDE.names[0]
    for event in events:
        event["experiment"] = PLAIN.names[1] if event["experiment"] == wide else event["experiment"]
    events[::every] = list(replace(_WIDE, period=0).traffic(count))[::every]
    gc.freeze()
    with Lab(kafka, PLAIN) as lab, services(lab), Probe(lab, lab.topics.decisions, 1) as probe:
        lab.send(lab.chunks(_WIDE.setup()))
        lab.settle(1)
        waits = probe.open_loop(events, _RATE)
        lab.settle(1 + count)
    what = f"Request to decision, beside {_WIDE_RATE} a second to the wide experiment"
    return spread(what, waits[len(waits) // 3 :], p99_ms=None)


def _few_of_many(_: LocalKafka, plan: Plan) -> list[Figure]:
    figures, events = [], list(_FEW.traffic(plan.events(_REQUESTS)))
    for rate in (0.1, 1, 60, 10_000):
        engine = Engine()
        engine.process([*_FEW.setup(), *events[:100]])
        timed = zip(events[100:], (np.arange(len(events)) / rate).tolist(), strict=False)
        calls = [[event | {"ts": at}] for event, at in timed]
        start = time.process_time()
        for call in calls:
            engine.process(call)
        each_ms = 1000 * (time.process_time() - start) / len(calls)
        figures.append(Figure(f"10 eligible of 10,000, at {rate:,} a second", each_ms, " ms", 0.2))
    return figures


_MEASURES = {"beside": _beside, "few-of-many": _few_of_many}
NAMES = list(_MEASURES)


def run(kafka: LocalKafka, plan: Plan) -> Iterator[str]:
    yield figures_table(
        "A wide experiment",
        [[_MEASURES[name](kafka, plan) for _ in plan.rounds()] for name in plan.chosen(NAMES)],
        f"It has {_WIDE.arms:,} arms in {_WIDE.segments} segments. The waits are those of all "
        f"{_RATE:,} requests a second to one worker, but for the first third. The other rows are "
        "the mean CPU of an event through `Engine`, one a call, with times that give the rate.",
    )
