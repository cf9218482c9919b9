"""Each workload through Kafka, against the fastest Python peer's plain job of the same shape."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from statistics import mean, median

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
_TARGETS = {"slates": 2, _ONE_BY_ONE: 0.8}
_PEER_EVENTS = 400_000
_DRAIN_S, _PEER_S, _LOOP_S = 8, 2.5, 8
_LOOP_WARM_UP, _BROKER_WARM_UP_S, _TURN_S = 200, 12, 0.25

Rates = dict[str, list[float]]


def run(kafka: LocalKafka, plan: Plan) -> Iterator[str]:
    ours: dict[str, list[Speed]] = {name: [] for name in plan.chosen(WORKLOADS)}
    theirs: dict[tuple[int, int], Rates] = {}
    loops: dict[str, list[tuple[float, float]]] = {
        peer: [] for peer in PYTHON_PEERS if plan.chosen([_ONE_BY_ONE])
    }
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
            _closed_loops(kafka, _BULK_PEERS[0], plan.seconds(_BROKER_WARM_UP_S))
        for peer, found in loops.items():
            found.append(_closed_loops(kafka, peer, plan.seconds(_LOOP_S)))
    rows = []
    for name, speeds in ours.items():
        workload, speed = WORKLOADS[name], medians(speeds)
        own = [number(speed.per_cpu_second), number(speed.peak_bytes / MB, " MB")]
        rows.append(_row(name, workload.title, speed.per_second, own, theirs[_shape(workload)]))
    if loops:
        peers = {peer: [rate for _, rate in pairs] for peer, pairs in loops.items()}
        rate = median(beside for beside, _ in loops[_fastest(peers)[1]])
        rows.append(_row(_ONE_BY_ONE, "fetches of one event", rate, [ABSENT, ABSENT], peers))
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
        f"In {_ONE_BY_ONE}, each request waits for the decision before it, and stream_ts and "
        f"the peer take turns of {_TURN_S} s.",
    )


def _shape(workload: Workload) -> tuple[int, int]:
    return workload.experiments, workload.arms


def _drain_peers(kafka: LocalKafka, plan: Plan, workload: Workload, rates: Rates) -> None:
    with Lab(kafka, workload) as lab:
        backlog = Backlog(lab, plan.events(_PEER_EVENTS))
        for peer, found in rates.items():
            found.append(backlog.drain(peer, plan.seconds(_PEER_S)).per_second)


def _closed_loops(kafka: LocalKafka, peer: str, seconds: float) -> tuple[float, float]:
    """Events a second of stream_ts and the peer. They take turns, as the broker's speed drifts."""
    with _asking(kafka, PRODUCT) as ours, _asking(kafka, peer) as theirs:
        turns = [(ours(), theirs()) for _ in range(round(seconds / _TURN_S))]
    return mean(rate for rate, _ in turns), mean(rate for _, rate in turns)


@contextmanager
def _asking(kafka: LocalKafka, name: str) -> Iterator[Callable[[], float]]:
    """A function that sends a system single events for one turn, and returns their rate."""

    def turn() -> float:
        done, start = 0, time.monotonic()
        while (elapsed := time.monotonic() - start) < _TURN_S:
            probe.ask([next(traffic)])
            done += 1
        return done / elapsed

    traffic = PLAIN.traffic(10**8, _LOOP_WARM_UP)
    with (
        Lab(kafka, PLAIN) as lab,
        running(lab, name, prompt=True) as (_, output),
        Probe(lab, output) as probe,
    ):
        probe.ask(PLAIN.traffic(_LOOP_WARM_UP))
        yield turn


def _fastest(peers: Rates) -> tuple[float, str]:
    return max((median(rates), peer) for peer, rates in peers.items())


def _row(name: str, title: str, rate: float, own: list[str], peers: Rates) -> list[str]:
    best, peer = _fastest(peers)
    against = [SYSTEMS[peer].title, number(best), number(rate / best, "x")]
    verdict = at_least(rate / best, _TARGETS.get(name, 1), "x")
    return [name, title, number(rate), *own, *against, verdict]
