"""Each workload through `Client`, HTTP and `replay`, beside river in the same run."""

import gc
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from math import nan
from pathlib import Path
from statistics import median

from benchmarks import release, replays, web
from benchmarks.environments import PEERS, python_with
from benchmarks.lab import Lab
from benchmarks.plan import Plan
from benchmarks.systems import services
from benchmarks.tables import MB, at_least, at_most, medians, number, table
from benchmarks.workloads import PLAIN, WORKLOADS, Workload, call_of
from stream_ts import Client
from stream_ts.cli.options import note
from stream_ts.local.broker import LocalKafka
from stream_ts.state.warmup import warm_up

_WORKLOADS = {name: each for name, each in WORKLOADS.items() if each.arrival == "keyed"}
NAMES = [*_WORKLOADS, "export", "growth"]
_CLIENT_TARGET, _REPLAY_TARGET = 2, 5
_SMALL = 1_000
_LOG_SIZES = (1_000_000, 10_000_000)
_GROWTH_TARGET = 1.25


@dataclass(frozen=True)
class Rates:
    river: float
    client: float
    http: float
    http_cpu: float
    replay_small_s: float
    replay_large: float
    replay_released: float


def run(kafka: LocalKafka, plan: Plan) -> Iterator[str]:
    warm_up()
    replays.of_workload(kafka.data, PLAIN, _SMALL)  # Its first run may compile.
    if names := plan.chosen(_WORKLOADS):
        yield _workloads(kafka, plan, names)
    if plan.chosen(["export", "growth"]):
        yield _long_logs(kafka, plan)


def _workloads(kafka: LocalKafka, plan: Plan, names: list[str]) -> str:
    _rates(kafka, plan, PLAIN)  # A new broker takes this long to reach its speed.
    runs = [[_rates(kafka, plan, _WORKLOADS[name]) for name in names] for _ in plan.rounds()]
    rows = []
    for name, rates in zip(names, map(medians, zip(*runs, strict=True)), strict=True):
        ratio = rates.client / rates.river
        figures = rates.river, rates.client
        target = _CLIENT_TARGET if _WORKLOADS[name].arms > 2 else 1
        rows.append(
            [
                name,
                *map(number, figures),
                f"{number(ratio, 'x')}, {at_least(ratio, target, 'x')}",
                number(rates.http),
                number(rates.http_cpu),
                number(rates.replay_small_s, " s"),
                number(rates.replay_large),
                number(rates.replay_large / rates.replay_released, "x"),
            ]
        )
    return table(
        "Workloads through each interface",
        [
            "Name",
            "river",
            "Client",
            "Client to river",
            "HTTP",
            "HTTP a CPU-s",
            f"replay, {_SMALL:,} events",
            "replay",
            f"replay to {release.VERSION}",
        ],
        rows,
        "Events a second. river's are choices with their updates, among as many arms as a request "
        "may get. Client's are decisions, and its time includes the rewards, logging and the final "
        f"flush. HTTP has {web.CONNECTIONS} connections, and the CPU is the server's. A worker "
        "runs beside both, and for slates they get no rewards. replay's rate leaves out the time "
        "of the small log.",
    )


def _rates(kafka: LocalKafka, plan: Plan, workload: Workload) -> Rates:
    events = plan.events(workload.size // 6)
    river = _river(workload.eligible or workload.arms)
    with Lab(kafka, workload) as lab, services(lab, serve=True) as (_, server):
        client = _client(lab, events)
        lab.settle(events)
        traffic = workload.calls(10**8, start=events)
        sent = web.closed_loop(server.port, traffic, 0.3)
        (cpu_s, _), start = server.usage(), time.monotonic()
        timed = web.closed_loop(server.port, traffic, plan.seconds(1.5))
        http = timed / (time.monotonic() - start), timed / (server.usage()[0] - cpu_s)
        lab.settle(events + sent + timed)
    replay = partial(_replay, kafka.data, workload, plan.events(workload.size // 3))
    released = replay(release.source_tree())[1] if workload.in_last_release else nan
    rates = Rates(river, client, *http, *replay(release.HERE), released)
    note(f"{workload.title}: {rates}")
    return rates


def _replay(folder: Path, workload: Workload, events: int, tree: Path) -> tuple[float, float]:
    """The seconds that a small log takes, and the rate beyond it."""
    small, large = (replays.of_workload(folder, workload, n, tree) for n in (_SMALL, events))
    return small.seconds, large.rate_beyond(small)


def _river(arms: int) -> float:
    argv = [python_with("river"), PEERS / "river_job.py", str(arms), "0.5"]
    return float(subprocess.check_output(list(map(str, argv))))


def _client(lab: Lab, count: int) -> float:
    events = list(lab.workload.calls(count))
    with Client(lab.kafka.address, lab.name, lab.connection.security) as client:
        calls = [(event["experiment"], *call_of(event)) for event in events]
        methods = {"decide": client.decide, "reward": client.reward}
        gc.freeze()
        start = time.perf_counter()
        for experiment, verb, fields in calls:
            methods[verb](experiment, **fields)
        client.flush()
        seconds = time.perf_counter() - start
    return sum(event["type"] == "request" for event in events) / seconds


def _long_logs(kafka: LocalKafka, plan: Plan) -> str:
    river = median(_river(PLAIN.arms) for _ in range(3))
    small = medians([replays.of_workload(kafka.data, PLAIN, _SMALL) for _ in range(3)])
    sizes = [plan.events(size) for size in _LOG_SIZES]
    rows = []

    def row(title: str, log: replays.Replayed, target: str) -> None:
        rate = log.rate_beyond(small)
        figures = number(log.seconds, " s"), number(rate), number(rate / river, "x")
        rows.append(
            [title, f"{log.events:,.0f}", *figures, number(log.peak_bytes / MB, " MB"), target]
        )

    if plan.chosen(["export"]):
        log = medians([replays.of_export(kafka, sizes[0]) for _ in plan.rounds()])
        row("exported", log, at_least(log.rate_beyond(small) / river, _REPLAY_TARGET, "x"))
    if plan.chosen(["growth"]):
        first, last = (
            medians([replays.of_workload(kafka.data, PLAIN, size) for _ in plan.rounds()])
            for size in sizes
        )
        growths = {
            "time an event": first.rate_beyond(small) / last.rate_beyond(small),
            "memory": last.peak_bytes / first.peak_bytes,
        }
        verdicts = (
            f"{what} {number(ratio, 'x')}, {at_most(ratio, _GROWTH_TARGET, 'x')}"
            for what, ratio in growths.items()
        )
        row("generated", first, "")
        row("generated", last, "; ".join(verdicts))
    return table(
        "Replay of long logs",
        ["Log", "Events", "Time", "Events/s", "To river", "Peak memory", "Target"],
        rows,
        f"The plain job. river chose and updated {number(river)} times a second. Rates leave out "
        f"{number(small.seconds, ' s')} of start-up. Each log also has a line for each "
        "decision, not counted as an event. Generated logs are in the form of an export, and span "
        f"a second for every {replays.LOG_RATE:,} events, so their windows close.",
    )
