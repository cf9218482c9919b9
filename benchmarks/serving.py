"""What a decision over HTTP costs, beside the last release in the same run."""

import gc
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import release, web
from benchmarks.lab import Lab
from benchmarks.plan import Plan
from benchmarks.systems import Program, stream_ts
from benchmarks.tables import at_least, at_most, medians, number, table
from benchmarks.workloads import PLAIN
from stream_ts.local.broker import LocalKafka
from stream_ts.local.ports import free_port
from stream_ts.local.services import READY_S, answers

NAMES = ["http-cost"]
_DECISIONS = replace(PLAIN, period=0)
_RATE, _RATIO_TARGET, _P99_TARGET_MS = 5_000, 3, 10


@dataclass(frozen=True)
class Cost:
    rate: float
    per_cpu_s: float
    p50_ms: float
    p99_ms: float


def run(kafka: LocalKafka, plan: Plan) -> Iterator[str]:
    servers = {
        "stream_ts": (release.HERE,),
        "stream_ts, --processes 2": (release.HERE, "--processes=2"),
        f"stream_ts {release.VERSION}": (release.source_tree(),),
    }
    _cost(kafka, Plan(), release.HERE)  # A new broker takes this long to reach its speed.
    runs = [[_cost(kafka, plan, *server) for server in servers.values()] for _ in plan.rounds()]
    costs = list(map(medians, zip(*runs, strict=True)))
    rows = [
        [title, number(one.rate), number(one.per_cpu_s), number(one.p50_ms), number(one.p99_ms), ""]
        for title, one in zip(servers, costs, strict=True)
    ]
    ratio = costs[0].per_cpu_s / costs[-1].per_cpu_s
    rows[0][-1] = (
        f"{number(ratio, 'x')} a CPU-second, {at_least(ratio, _RATIO_TARGET, 'x')}; "
        f"p99 {at_most(costs[0].p99_ms, _P99_TARGET_MS, ' ms')}"
    )
    yield table(
        "HTTP decisions",
        ["Server", "A second", "A CPU-second", "p50, ms", "p99, ms", "Target"],
        rows,
        f"Each request gives its id, and is answered once Kafka has its decision. Rates are with "
        f"{web.CONNECTIONS} connections kept busy, and the CPU is the server's. Waits are at "
        f"{_RATE:,} a second, from when each request was due. A worker runs beside the server.",
    )


def _cost(kafka: LocalKafka, plan: Plan, tree: Path, *options: str) -> Cost:
    with Lab(kafka, _DECISIONS) as lab, _install(lab, tree, options) as (server, port):
        traffic = _DECISIONS.traffic(10**8)
        sent = web.closed_loop(port, traffic, plan.seconds(8))  # The broker's Java warms up.
        (cpu_s, _), start = server.usage(), time.monotonic()
        timed = web.closed_loop(port, traffic, plan.seconds(5))
        rates = timed / (time.monotonic() - start), timed / (server.usage()[0] - cpu_s)
        lab.settle(sent + timed)
        paced = [next(traffic) for _ in range(round(_RATE * plan.seconds(8)))]
        gc.freeze()
        waits = web.open_loop(port, paced, _RATE)
        lab.settle(sent + timed + len(paced))
    return Cost(*rates, *1000 * np.percentile(waits, [50, 99]))


@contextmanager
def _install(lab: Lab, tree: Path, options: tuple[str, ...]) -> Iterator[tuple[Program, int]]:
    """A worker and a server from this source tree. Gives the server, and its port."""
    with ExitStack() as stack:
        for command, *more in (("worker",), ("serve", *options)):
            port = free_port()
            argv = [*stream_ts(lab, command), f"--port={port}", *more]
            program = stack.enter_context(Program(lab, command, argv, {"PYTHONPATH": str(tree)}))
            program.wait_until(partial(answers, port), READY_S)
            lab.settle(0)
        program.wait_until(lambda: program.output().count("Serving on") > len(options), READY_S)
        yield program, port
