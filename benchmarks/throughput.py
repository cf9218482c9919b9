"""Every system drains the same loaded topic of the plain job."""

from collections.abc import Iterator
from math import nan

from benchmarks.drain import METHOD, Backlog, Speed
from benchmarks.lab import PARTITIONS, Lab
from benchmarks.plan import Plan
from benchmarks.systems import PRODUCT, PYTHON_PEERS, SYSTEMS
from benchmarks.tables import MB, at_least, medians, number, table
from benchmarks.workloads import PLAIN
from stream_ts.local.broker import LocalKafka

NAMES = list(SYSTEMS)
_EVENTS = 3_000_000
_TARGET = 3


def run(kafka: LocalKafka, plan: Plan) -> Iterator[str]:
    runs: dict[str, list[Speed]] = {name: [] for name in plan.chosen(NAMES)}
    with Lab(kafka, PLAIN) as lab:
        backlog = Backlog(lab, plan.events(_EVENTS))
        for turn in plan.rounds(3):
            for name, speeds in runs.items():
                seconds = plan.seconds(SYSTEMS[name].seconds)
                speeds.append(backlog.drain(name, seconds, check_records=turn == 0))
                lab.reset()
    typical = {name: medians(speeds) for name, speeds in runs.items()}
    peer = max((typical[name].per_second for name in PYTHON_PEERS if name in runs), default=nan)
    rows = []
    for name, speed in typical.items():
        rates, ratio = [each.per_second for each in runs[name]], speed.per_second / peer
        rows.append(
            [
                SYSTEMS[name].title,
                number(speed.per_second),
                f"{number(min(rates))} to {number(max(rates))}",
                number(speed.per_cpu_second),
                number(speed.peak_bytes / MB, " MB"),
                number(ratio, "x"),
                at_least(ratio, _TARGET, "x") if name == PRODUCT else "",
            ]
        )
    yield table(
        "Throughput",
        [
            "System",
            "Events/s",
            "Range",
            "Events/CPU-s",
            "Peak memory",
            "To fastest Python peer",
            "Target",
        ],
        rows,
        f"Medians of interleaved runs ({len(plan.rounds(3))}) over {backlog.events:,} events: "
        f"{PLAIN.title} on {PARTITIONS} partitions, 10% rewards. {METHOD} Slow systems are "
        "stopped early. Only stream_ts joins rewards, removes repeats and logs propensities. "
        "The events span less than one window, so every decision stays open.",
    )
