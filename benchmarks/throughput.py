"""Every system drains the same loaded topic of the plain job."""

from collections.abc import Iterator
from math import nan

from benchmarks.drain import METHOD, Backlog, Speed
from benchmarks.lab import PARTITIONS, Lab
from benchmarks.plan import Plan
from benchmarks.systems import PRODUCT, PYTHON_PEERS, RELEASE, SYSTEMS
from benchmarks.tables import MB, at_least, medians, number, table
from benchmarks.workloads import PLAIN
from stream_ts.local.broker import LocalKafka

NAMES = list(SYSTEMS)
_EVENTS = 3_000_000
_TARGET = 3
# What events a CPU-second should be, as a multiple of these systems'.
_CPU_TARGETS = {RELEASE: 1.3, "streams-eos": 2}


def run(kafka: LocalKafka, plan: Plan) -> Iterator[str]:
    runs: dict[str, list[Speed]] = {name: [] for name in plan.chosen(NAMES)}
    with Lab(kafka, PLAIN) as lab:
        backlog = Backlog(lab, plan.events(_EVENTS))
        # A new broker is slow to serve whichever system comes first.
        backlog.drain(PRODUCT, plan.seconds(SYSTEMS[PRODUCT].seconds))
        lab.reset()
        for turn in plan.rounds(3):
            for name, speeds in runs.items():
                seconds = plan.seconds(SYSTEMS[name].seconds)
                speeds.append(backlog.drain(name, seconds, check_records=turn == 0))
                lab.reset()
    typical = {name: medians(speeds) for name, speeds in runs.items()}
    peer = max((typical[name].per_second for name in PYTHON_PEERS if name in runs), default=nan)
    rows = []
    for name, speed in typical.items():
        rates = [each.per_second for each in runs[name]]
        rows.append(
            [
                SYSTEMS[name].title,
                number(speed.per_second),
                f"{number(min(rates))} to {number(max(rates))}",
                number(speed.per_cpu_second),
                number(speed.peak_bytes / MB, " MB"),
                *_ratios(runs.get(PRODUCT, []), runs[name] if name != PRODUCT else []),
                _verdict(name, typical, peer),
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
            "stream_ts to it, a second",
            "stream_ts to it, a CPU-second",
            "Target",
        ],
        rows,
        f"Medians of interleaved runs ({len(plan.rounds(3))}) over {backlog.events:,} events: "
        f"{PLAIN.title} on {PARTITIONS} partitions, 10% rewards. {METHOD} Slow systems are "
        "stopped early. Only stream_ts joins rewards, removes repeats and logs propensities. "
        "Ratios are the range over the runs. "
        "The events span less than one window, so every decision stays open.",
    )


def _ratios(own: list[Speed], other: list[Speed]) -> Iterator[str]:
    for field in ("per_second", "per_cpu_second"):
        ratios = [getattr(a, field) / getattr(b, field) for a, b in zip(own, other, strict=False)]
        yield f"{number(min(ratios), 'x')} to {number(max(ratios), 'x')}" if ratios else ""


def _verdict(name: str, typical: dict[str, Speed], fastest_peer: float) -> str:
    if PRODUCT not in typical:
        return ""
    own, other = typical[PRODUCT], typical[name]
    if name in _CPU_TARGETS:
        return at_least(
            own.per_cpu_second / other.per_cpu_second, _CPU_TARGETS[name], "x a CPU-second"
        )
    is_fastest = name in PYTHON_PEERS and other.per_second == fastest_peer
    return at_least(own.per_second / other.per_second, _TARGET, "x") if is_fastest else ""
