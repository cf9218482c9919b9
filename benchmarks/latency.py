"""How long one request, click or command takes, and what waiting costs."""

import gc
import subprocess
import time
from collections.abc import Iterator
from random import Random
from statistics import median

import numpy as np
from numpy.typing import ArrayLike

from benchmarks import release
from benchmarks.lab import Lab
from benchmarks.plan import Plan
from benchmarks.probe import TICK_S, Probe
from benchmarks.systems import environment, services
from benchmarks.tables import Figure, figures_table
from benchmarks.workloads import PLAIN
from stream_ts import Client
from stream_ts.local.broker import LocalKafka
from stream_ts.local.services import STREAM_TS

_KAFKA_RATE = 10_000
_WARM_UP_S = 12  # The broker is new, and its Java has yet to be compiled.
_FIRST_USE = """
import sys, time
from stream_ts import Client
with Client(*sys.argv[1:3]) as client:
    client.decide(sys.argv[3])
    print(time.time())
"""


def _kafka(kafka: LocalKafka, plan: Plan) -> list[Figure]:
    warm_up_s, seconds = plan.seconds(_WARM_UP_S), plan.seconds(20)
    events = list(PLAIN.traffic(round(_KAFKA_RATE * (warm_up_s + seconds))))
    gc.freeze()
    with Lab(kafka, PLAIN) as lab, services(lab), Probe(lab, lab.topics.decisions, 1) as probe:
        waits = probe.open_loop(events, _KAFKA_RATE)
        lab.settle(len(events))
    timed = waits[round(len(waits) * warm_up_s / (warm_up_s + seconds)) :]
    return spread(f"Request to decision, {_KAFKA_RATE:,} events a second", timed, p99_ms=25)


def _click(kafka: LocalKafka, plan: Plan) -> list[Figure]:
    name, waits, rng = PLAIN.names[0], [], Random(0)
    with (
        Lab(kafka, PLAIN) as lab,
        services(lab),
        Client(kafka.address, lab.name, lab.connection.security) as client,
    ):
        for wins in range(1, round(plan.seconds(12)) + 1):
            decision = client.decide(name)
            time.sleep(rng.random() / 2)  # So that clicks fall anywhere between checkpoints.
            start = time.monotonic()
            client.reward(name, decision.id)
            while client.model(name).counts()["wins"].sum() < wins:
                lab.keep_waiting(start, "a click to reach the model")
                time.sleep(0.005)
            waits.append(time.monotonic() - start)
    return [
        Figure("Click to a client's model: median", median(waits), " s"),
        Figure("Click to a client's model: longest", max(waits), " s", 1),
    ]


def _idle(kafka: LocalKafka, plan: Plan) -> list[Figure]:
    with Lab(kafka, PLAIN) as lab, services(lab) as (worker,):
        events = plan.events(100_000)
        lab.send(lab.chunks(PLAIN.traffic(events)))
        lab.settle(events)
        (before_s, _), seconds = worker.usage(), plan.seconds(10)
        time.sleep(seconds)
        share = (worker.usage()[0] - before_s) / seconds
    return [Figure("An idle worker with open decisions: share of a core", 100 * share, "%", 2)]


def _help(_: LocalKafka, __: Plan) -> list[Figure]:
    def once() -> float:
        start = time.monotonic()
        subprocess.check_output([*STREAM_TS, "--help"])
        return time.monotonic() - start

    return [Figure("`stream-ts --help`", median(once() for _ in range(5)), " s", 0.3)]


def _first_use(kafka: LocalKafka, _: Plan) -> list[Figure]:
    """The package as pip installs it, with nothing in the cache of compiled code."""
    with Lab(kafka, PLAIN) as lab, services(lab):
        package = lab.folder / "package"
        pip = [*release.PYTHON, "-m", "pip", "install", "--quiet", "--no-deps"]
        subprocess.run([*pip, "--target", package, release.HERE], check=True)
        variables = {"PYTHONPATH": str(package), "NUMBA_CACHE_DIR": str(lab.folder / "empty")}
        argv = [*release.PYTHON, "-c", _FIRST_USE, kafka.address, lab.name, PLAIN.names[0]]
        start = time.time()
        decided = float(subprocess.check_output(argv, env=environment() | variables))
    return [Figure("From a new client's process start to its decision", decided - start, " s", 3)]


def spread(what: str, waits_s: ArrayLike, p99_ms: float | None) -> list[Figure]:
    p50, p99, longest = 1000 * np.percentile(np.asarray(waits_s), [50, 99, 100])
    return [
        Figure(f"{what}: p50", p50, " ms"),
        Figure(f"{what}: p99", p99, " ms", p99_ms),
        Figure(f"{what}: longest", longest, " ms"),
    ]


_MEASURES = {
    "kafka": _kafka,
    "click": _click,
    "idle": _idle,
    "help": _help,
    "first-use": _first_use,
}
NAMES = list(_MEASURES)


def run(kafka: LocalKafka, plan: Plan) -> Iterator[str]:
    yield figures_table(
        "Latency",
        [[_MEASURES[name](kafka, plan) for _ in plan.rounds()] for name in plan.chosen(NAMES)],
        "Loads are open loops: a wait counts from when its request was due, however late it was "
        f"sent. Kafka's load goes out every {TICK_S * 1000:g} ms. Checkpoints are included, and "
        f"the first {plan.seconds(_WARM_UP_S):g} s are not.",
    )
