"""What an event costs in CPU as workers are added, and on disk."""

from collections.abc import Iterator
from math import nan
from statistics import median

from benchmarks.lab import PARTITIONS, Lab
from benchmarks.plan import Plan
from benchmarks.systems import services
from benchmarks.tables import MB, at_most, number, table
from benchmarks.workloads import PLAIN
from stream_ts.local.broker import LocalKafka

_WORKERS = {"1-worker": 1, "2-workers": 2, "4-workers": 4}
NAMES = list(_WORKERS)
_EVENTS, _WARM_UP = 2_000_000, 50_000
_TARGET = 1.15


def run(kafka: LocalKafka, plan: Plan) -> Iterator[str]:
    events = plan.events(_EVENTS)
    costs: dict[int, list[tuple[float, float]]] = {_WORKERS[n]: [] for n in plan.chosen(NAMES)}
    for _ in plan.rounds(3):
        for workers, found in costs.items():
            with Lab(kafka, PLAIN) as lab:
                found.append(_cost(lab, workers, events))
                disk = {topic.partition(".")[2]: lab.disk_bytes(topic) for topic in lab.topics.all}
    cpu = {workers: median(cpu_s for cpu_s, _ in found) for workers, found in costs.items()}
    rows = [
        [
            str(workers),
            number(1e6 * cpu[workers], " µs"),
            number(1 / cpu[workers]),
            number(median(resident for _, resident in found) / MB, " MB"),
            number(ratio := cpu[workers] / cpu.get(1, nan), "x"),
            at_most(ratio, _TARGET, "x") if workers > 1 else "",
        ]
        for workers, found in costs.items()
    ]
    yield table(
        "Adding workers",
        ["Workers", "CPU an event", "Events/CPU-s", "Memory of all", "To one worker", "Target"],
        rows,
        f"{events:,} events of the plain job on {PARTITIONS} partitions, sent at full speed once "
        "every worker has joined. The CPU is that of all workers, up to the last checkpoint. "
        f"Medians of interleaved runs ({len(plan.rounds(3))}).",
    )
    yield table(
        "Disk",
        ["Topic", "Bytes an event"],
        [[topic, number(size / (events + _WARM_UP))] for topic, size in disk.items()],
        "One replica, after the last run, with every window open and before any compaction.",
    )


def _cost(lab: Lab, workers: int, events: int) -> tuple[float, float]:
    """The CPU seconds of one event, and the workers' resident bytes at the end."""
    load = list(lab.chunks(PLAIN.traffic(events, start=_WARM_UP), size=50_000))
    with services(lab, workers) as started:
        lab.send(lab.chunks(PLAIN.traffic(_WARM_UP)))
        lab.settle(_WARM_UP)
        before_s = sum(worker.usage()[0] for worker in started)
        lab.send(load)
        lab.settle(_WARM_UP + events)
        cpu_s, resident = map(sum, zip(*(worker.usage() for worker in started), strict=True))
    return (cpu_s - before_s) / events, resident
