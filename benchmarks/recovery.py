"""Failover, the cost of open decisions, and whether state levels off."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from benchmarks.lab import Lab, require
from benchmarks.plan import Plan
from benchmarks.probe import Probe
from benchmarks.systems import Service, services
from benchmarks.tables import MB, Figure, at_most, figures_table, number, table
from benchmarks.workloads import PLAIN
from stream_ts.local.broker import LocalKafka

_REQUESTS = replace(PLAIN, period=0, settings={"window": "1h"})
_STEADY_RATE, _STEADY_S, _STEADY_WINDOW_S, _STEADY_ROWS = 50_000, 120, 10, 8
_QUICK_COMPACTION = {
    "segment.ms": 5000,
    "min.compaction.lag.ms": 5000,
    "delete.retention.ms": 10_000,
}
_LEVEL = 1.2


def _failover(kafka: LocalKafka, plan: Plan) -> list[Figure]:
    events = plan.events(100_000)
    with Lab(kafka, _REQUESTS) as lab, services(lab, workers=2) as (victim, _):
        lab.send(lab.chunks(_REQUESTS.traffic(events)))
        lab.settle(events)
        # A worker owns only some experiments, so ask them all.
        requests = {each["experiment"]: each for each in _REQUESTS.traffic(1_000, start=events)}
        with Probe(lab, lab.topics.decisions) as probe:
            start = time.monotonic()
            victim.kill()
            probe.ask(requests.values())
            seconds = time.monotonic() - start
        lab.settle(events + len(requests))
    return [Figure("From kill -9 until another worker has answered", seconds, " s", 15)]


def _open_decisions(kafka: LocalKafka, plan: Plan) -> list[Figure]:
    count = plan.events(10_000_000)
    with Lab(kafka, _REQUESTS) as lab:
        with services(lab) as (worker,):
            _, empty = worker.usage()
            lab.send(lab.chunks(_REQUESTS.traffic(count)))
            lab.settle(count)
            _, full = worker.usage()
        start = time.monotonic()
        with Service(lab, "worker") as worker:
            worker.wait_ready()
            seconds, (_, recovered) = time.monotonic() - start, worker.usage()
            oldest = next(_REQUESTS.traffic(1))
            lab.send(lab.chunks([oldest | {"type": "reward"}]))
            experiments = lab.settle(count + 1).report()["experiments"].values()
    pending = sum(arm["pending"] for each in experiments for arm in each["arms"].values())
    require(pending == count - 1, f"{pending} decisions are open after one of {count} was paid")
    what = f"{count:,} open decisions"
    return [
        Figure(f"{what}: memory of each", (full - empty) / count, " bytes", 64),
        Figure(f"{what}: memory of each once recovered", (recovered - empty) / count, " bytes", 64),
        Figure(f"{what}: from process start until ready", seconds, " s", 20),
        Figure("Memory of a worker with no open decision", empty / MB, " MB"),
    ]


def _steady(kafka: LocalKafka, plan: Plan) -> str:
    workload = replace(PLAIN, settings={"window": _STEADY_WINDOW_S})
    seconds = max(_STEADY_ROWS, plan.seconds(_STEADY_S))
    events, spell_s = round(_STEADY_RATE * seconds), seconds / _STEADY_ROWS
    peaks = []
    with Lab(kafka, workload) as lab:
        lab.configure(lab.topics.changelog, _QUICK_COMPACTION)
        with services(lab) as (worker,), ThreadPoolExecutor() as background:
            chunks = lab.chunks(workload.traffic(events), size=_STEADY_RATE // 10)
            sending = background.submit(lab.send, chunks, 0.1)
            for _ in range(_STEADY_ROWS):
                samples = []
                for _ in range(10):
                    time.sleep(spell_s / 10)
                    samples.append((worker.usage()[1], lab.disk_bytes(lab.topics.changelog)))
                peaks.append(list(map(max, zip(*samples, strict=True))))
            sending.result()
            lab.settle(events)
    rows = [
        [number(spell * spell_s, " s"), *(number(size / MB, " MB") for size in sizes)]
        for spell, sizes in enumerate(peaks, 1)
    ]
    quarter = _STEADY_ROWS // 4
    growth = [
        max(sizes[-quarter:]) / max(sizes[quarter : 2 * quarter])
        for sizes in zip(*peaks, strict=True)
    ]
    verdicts = [f"{number(ratio, 'x')}, {at_most(ratio, _LEVEL, 'x')}" for ratio in growth]
    settings = ", ".join(f"{key}={value}" for key, value in _QUICK_COMPACTION.items())
    return table(
        "Steady load",
        ["Until", "Peak memory", "Peak changelog"],
        [*rows, ["Last quarter to second", *verdicts]],
        f"{_STEADY_RATE:,} events a second with a window of {_STEADY_WINDOW_S} s. So that "
        f"compaction shows this soon, the changelog's settings are lowered to {settings}.",
    )


_MEASURES = {"failover": _failover, "open-decisions": _open_decisions}
NAMES = [*_MEASURES, "steady"]


def run(kafka: LocalKafka, plan: Plan) -> Iterator[str]:
    if names := plan.chosen(_MEASURES):
        yield figures_table(
            "Recovery",
            [[_MEASURES[name](kafka, plan) for _ in plan.rounds()] for name in names],
            "A decision's memory is the growth of the worker's resident set, buffers included. "
            "Recovery follows a clean stop, and reads the changelog alone.",
        )
    if plan.chosen(["steady"]):
        yield _steady(kafka, plan)
