"""Each workload through Kafka, against the fastest Python peer's plain job of the same shape."""

import time
from collections.abc import Iterator
from statistics import median

from benchmarks.drain import METHOD, Backlog, Speed
from benchmarks.lab import Lab
from benchmarks.plan import Plan
from benchmarks.probe import Probe
from benchmarks.systems import PRODUCT, PYTHON_PEERS, SYSTEMS, running
from benchmarks.tables import ABSENT, MB, at_least, medians, number, table
from benchmarks.workloads import PLAIN, WORKLOADS, Workload
from stream_ts.local.broker import LocalKafka

_ONE_BY_ONE = "one-by-one"
NAMES = [*WORKLOADS, _ONE_BY_ONE]
# Textbook Faust is far behind these whenever records come in bulk.
_BULK_PEERS = ("quix", "bytewax")
_PEER_EVENTS = 400_000
_DRAIN_S, _PEER_S, _LOOP_S = 8, 2.5, 3
_LOOP_WARM_UP, _BROKER_WARM_UP_S = 200, 12

Rates = dict[str, list[float]]


def run(kafka: LocalKafka, plan: Plan) -> Iterator[str]:
    ours: dict[str, list[Speed]] = {name: [] for name in plan.chosen(WORKLOADS)}
    theirs: dict[tuple[int, int], Rates] = {}
    loops: Rates = {name: [] for name in (PRODUCT, *PYTHON_PEERS) if plan.chosen([_ONE_BY_ONE])}
    for turn in plan.rounds():
        for name, speeds in ours.items():
            workload = WORKLOADS[name]
            with Lab(kafka, workload) as lab:
                backlog = Backlog(lab, plan.events(workload.size))
                speeds.append(backlog.drain(PRODUCT, plan.seconds(_DRAIN_S)))
            rates = theirs.setdefault(_shape(workload), {peer: [] for peer in _BULK_PEERS})
            if len(rates[_BULK_PEERS[0]]) == turn:
                _drain_peers(kafka, plan, workload.plain(), rates)
        if loops and turn == 0:  # The broker takes a while to compile its path for lone records.
            _closed_loop(kafka, _BULK_PEERS[0], plan.seconds(_BROKER_WARM_UP_S))
        for name, found in loops.items():
            found.append(_closed_loop(kafka, name, plan.seconds(_LOOP_S)))
    rows = []
    for name, speeds in ours.items():
        workload, speed = WORKLOADS[name], medians(speeds)
        own = [number(speed.per_cpu_second), number(speed.peak_bytes / MB, " MB")]
        rows.append(_row(name, workload.title, speed.per_second, own, theirs[_shape(workload)]))
    if loops:
        rate = median(loops.pop(PRODUCT))
        rows.append(_row(_ONE_BY_ONE, "fetches of one event", rate, [ABSENT, ABSENT], loops))
    yield table(
        "Workloads through Kafka",
        [
            "Name",
            "Workload",
            "Events/s",
            "Events/CPU-s",
            "Peak memory",
            "Fastest peer",
            "Its events/s",
            "Ratio",
            "Target",
        ],
        rows,
        f"The peer runs the plain job with as many experiments and arms. The aim is 2x. {METHOD} "
        "Unkeyed and mapped input are timed from the first write, so that routing counts. "
        f"In {_ONE_BY_ONE}, each request waits for the decision before it.",
    )


def _shape(workload: Workload) -> tuple[int, int]:
    return workload.experiments, workload.arms


def _drain_peers(kafka: LocalKafka, plan: Plan, workload: Workload, rates: Rates) -> None:
    with Lab(kafka, workload) as lab:
        backlog = Backlog(lab, plan.events(_PEER_EVENTS))
        for peer, found in rates.items():
            found.append(backlog.drain(peer, plan.seconds(_PEER_S)).per_second)


def _closed_loop(kafka: LocalKafka, name: str, seconds: float) -> float:
    with (
        Lab(kafka, PLAIN) as lab,
        running(lab, name, prompt=True) as (_, output),
        Probe(lab, output) as probe,
    ):
        probe.ask(PLAIN.traffic(_LOOP_WARM_UP))
        traffic, done, start = PLAIN.traffic(10**8, _LOOP_WARM_UP), 0, time.monotonic()
        while (elapsed := time.monotonic() - start) < seconds:
            probe.ask([next(traffic)])
            done += 1
    return done / elapsed


def _row(name: str, title: str, rate: float, own: list[str], peers: Rates) -> list[str]:
    best, peer = max((median(rates), peer) for peer, rates in peers.items())
    against = [SYSTEMS[peer].title, number(best), number(rate / best, "x")]
    return [name, title, number(rate), *own, *against, at_least(rate / best, 1, "x")]
