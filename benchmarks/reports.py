"""The console's overview and the paged report of many experiments, and what they cost decisions."""

import json
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from http.client import HTTPConnection
from statistics import median
from typing import Any

import numpy as np

from benchmarks import web
from benchmarks.lab import Lab, require
from benchmarks.plan import Plan
from benchmarks.systems import services
from benchmarks.tables import Figure, figures_table
from benchmarks.workloads import PLAIN
from stream_ts.local.broker import LocalKafka
from stream_ts.local.ports import HOST

NAMES = ["reports"]
_EXPERIMENTS = 50_000
_RATE = 500


def _get(port: int, path: str) -> Any:
    server = HTTPConnection(HOST, port, timeout=300)
    server.request("GET", path)
    body = json.load(server.getresponse())
    server.close()
    return body


def _overview_s(port: int, query: str) -> float:
    start = time.monotonic()
    require(_get(port, f"/v1/status?{query}")["experiments"], f"{query} found no experiment")
    return time.monotonic() - start


def _whole_report_s(port: int, experiments: int) -> float:
    start, seen, page = time.monotonic(), 0, {"next": ""}
    while "next" in page:
        page = _get(port, f"/v1/experiments?after={page['next']}")
        seen += len(page["experiments"])
    require(seen == experiments, f"the report's pages had {seen} of {experiments} experiments")
    return time.monotonic() - start


def _measure(kafka: LocalKafka, plan: Plan) -> list[Figure]:
    workload = replace(PLAIN, experiments=plan.events(_EXPERIMENTS), arms=3)
    count = round(_RATE * plan.seconds(10))
    requests = replace(PLAIN, period=0).traffic(3 * count)
    with Lab(kafka, workload) as lab, services(lab, serve=True) as (_, server):
        port = server.port

        def p99_ms() -> float:
            waits = web.open_loop(port, [next(requests) for _ in range(count)], _RATE)
            return 1000 * float(np.percentile(waits, 99))

        lab.wait_for(
            lambda: _get(port, "/v1/status?limit=0")["total"] == workload.experiments, "the models"
        )
        p99_ms()  # To warm up.
        alone, first = p99_ms(), _overview_s(port, "")
        later = median(_overview_s(port, query) for query in ("", "sort=name", "search=7"))
        # Parsing its pages in this process would delay the load.
        with ProcessPoolExecutor(1) as reader:
            whole = reader.submit(_whole_report_s, port, workload.experiments)
            beside = p99_ms()
    many = f"{workload.experiments:,} experiments"
    return [
        Figure(f"Overview of {many}: a server's first", first, " s"),
        Figure(f"Overview of {many}: later ones", later, " s", 0.5),
        Figure(f"Every page of the report on {many}", whole.result(), " s"),
        Figure(f"HTTP decide, {_RATE} a second: p99", alone, " ms"),
        Figure("The same while that report is read: p99", beside, " ms", 10),
    ]


def run(kafka: LocalKafka, plan: Plan) -> Iterator[str]:
    yield figures_table(
        "Reports",
        [[_measure(kafka, plan) for _ in plan.rounds()]],
        "Each experiment has three arms. The report is read while none of it is cached.",
    )
