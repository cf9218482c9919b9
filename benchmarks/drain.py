"""Times a system as it drains a loaded topic, then checks what it wrote."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import nan
from typing import NamedTuple

import msgspec
import numpy as np

from benchmarks.lab import PATIENCE_S, Lab, require
from benchmarks.systems import COPY, PRODUCT, Program, running
from benchmarks.tables import number
from benchmarks.workloads import Event, place_of
from stream_ts.cli.options import note
from stream_ts.events.messages import Decision

# The shares of the outputs between which a run is timed. Before, a system is warming up. After, it
# is sending what it has already worked out, which would flatter it.
STEADY, WHOLE = (0.3, 0.9), (0.0, 1.0)
METHOD = (
    f"Rates come from the output topic's end offsets, between {STEADY[0]:.0%} and {STEADY[1]:.0%} "
    "of the outputs. CPU and memory are those of the system's own processes."
)
_SHORTEST_S = 0.25
# A slow system that writes in bursts gets the time for this many.
_FEWEST_STEPS = 8
_POLL_S = 0.05
_NO_REQUEST = -1


class Sample(NamedTuple):
    time_s: float
    outputs: int
    cpu_s: float
    resident: int


@dataclass(frozen=True)
class Speed:
    per_second: float
    per_cpu_second: float
    peak_bytes: float


def speed_of(
    samples: Sequence[Sample], events_per_output: float, span: tuple[float, float]
) -> Speed:
    """The speed over a span of the outputs, between moments at which their number grew."""
    grew = [samples[0], *(now for before, now in pairwise(samples) if now.outputs > before.outputs)]
    low, high = (share * samples[-1].outputs for share in span)
    first = next((each for each in reversed(grew) if each.outputs <= low), grew[0])
    last = next(each for each in grew if each.outputs >= high)
    events = (last.outputs - first.outputs) * events_per_output
    peak = max(each.resident for each in samples)
    if last.time_s - first.time_s < _SHORTEST_S or last.cpu_s == first.cpu_s:
        note("This run was too short to time: raise --scale.")
        return Speed(nan, nan, peak)
    return Speed(events / (last.time_s - first.time_s), events / (last.cpu_s - first.cpu_s), peak)


class Backlog:
    """Loads `events` of the lab's workload, for any number of systems to drain in turn."""

    def __init__(self, lab: Lab, events: int) -> None:
        self.lab, self.events = lab, events
        self._numbers = {name: index for index, name in enumerate(lab.workload.names)}
        # For each place in the stream, the experiment that it asks for a decision.
        self._asked = np.full(events, _NO_REQUEST, np.int32)
        lab.send(lab.chunks(self._noting_requests()))
        self.requests = int((self._asked != _NO_REQUEST).sum())

    def drain(self, name: str, seconds: float, check_records: bool = True) -> Speed:
        """Run a system until it has finished, or has been writing for `seconds`.

        Routing is done before most of the outputs, so a run with routing is timed whole.
        """
        lab, routed = self.lab, self.lab.workload.arrival != "keyed"
        expected = lab.written(lab.topics.events) if name == COPY else self.requests
        with running(lab, name) as (program, output):
            samples = self._watch(program, output, expected, PATIENCE_S if routed else seconds)
            finished = samples[-1].outputs >= expected
            if name == PRODUCT:
                lab.settle(self.events if finished else 0)
            elif finished:
                time.sleep(1)  # Transaction markers take offsets too, so a few outputs may be due.
        if check_records and name != COPY:
            self._check(output, finished)
        speed = speed_of(samples, self.events / expected, WHOLE if routed else STEADY)
        note(f"{name}, {lab.workload.title}: {number(speed.per_second)} events a second")
        return speed

    def _noting_requests(self) -> Iterator[Event]:
        for place, event in enumerate(self.lab.workload.traffic(self.events)):
            if event["type"] == "request":
                self._asked[place] = self._numbers[event["experiment"]]
            yield event

    def _watch(self, program: Program, output: str, expected: int, seconds: float) -> list[Sample]:
        lab, loaded = self.lab, self.lab.written(self.lab.topics.events)

        def sample() -> Sample:
            outputs = lab.written(output)
            return Sample(time.monotonic(), outputs, *program.usage())

        def begun() -> bool:
            return lab.written(output) > 0 or lab.written(lab.topics.events) > loaded

        lab.wait_for(begun, f"the first record of {program.name}")
        samples = [sample()]
        while samples[-1].outputs < expected:
            start_s, steps = samples[0].time_s, len({each.outputs for each in samples})
            if samples[-1].time_s > start_s + seconds and steps >= _FEWEST_STEPS:
                break
            lab.keep_waiting(start_s, f"{program.name} to finish")
            time.sleep(_POLL_S)
            samples.append(sample())
        return samples

    def _check(self, output: str, finished: bool) -> None:
        """Each request has one sound decision: if stopped early, up to its experiment's last."""
        workload, asked = self.lab.workload, self._asked
        arms, decode = set(workload.arm_names), msgspec.json.Decoder(Decision).decode
        places: list[int] = []
        experiments: list[int] = []
        for values in self.lab.read(output):
            decisions = list(map(decode, values))
            require(
                all(d.arm in arms and len(d.slate or ()) == workload.slate for d in decisions),
                f"{output} has a decision with an unknown arm, or a slate of the wrong length",
            )
            places += [place_of(str(each.id)) for each in decisions]
            experiments += [self._numbers[str(each.experiment)] for each in decisions]
        require(places, f"{output} has no decisions")
        require((asked[places] == experiments).all(), f"{output} answers what was not asked")
        answers, due = np.bincount(places, minlength=self.events), asked != _NO_REQUEST
        if not finished:
            last = np.full(workload.experiments, -1)
            np.maximum.at(last, experiments, places)
            due &= np.arange(self.events) <= last[asked]
        require(answers.max() == 1, f"{output} answers a request twice")
        require(answers[due].all(), f"{output} lacks {(answers[due] == 0).sum()} decisions")
