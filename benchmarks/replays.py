"""Times `stream-ts replay`, as a command."""

import json
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from math import nan
from pathlib import Path

import msgspec
import psutil

from benchmarks import release
from benchmarks.lab import Lab, check_ledger, require
from benchmarks.systems import environment, services, stream_ts
from benchmarks.workloads import PLAIN, Workload
from stream_ts import Engine
from stream_ts.local.broker import LocalKafka
from stream_ts.offline.logs.format import VERSION

# With the default window, 600,000 events of a log are within one window of each other.
LOG_RATE = 1_000
_LOG_START_S = 1_700_000_000
_EVENTS_A_TICK = 4_000
_POLL_S = 0.01
_encode_lines = msgspec.json.Encoder().encode_lines


@dataclass(frozen=True)
class Replayed:
    events: float
    seconds: float
    peak_bytes: float

    def rate_beyond(self, small: "Replayed") -> float:
        """Events a second, leaving out the start-up that a small log costs too."""
        longer_s = self.seconds - small.seconds
        return (self.events - small.events) / longer_s if longer_s > 0 else nan


def of_workload(
    folder: Path, workload: Workload, events: int, tree: Path = release.HERE
) -> Replayed:
    """Replays the workload as an export would hold it, with `Engine` in the worker's place."""
    version = VERSION if tree == release.HERE else release.EXPORT_VERSION
    log, engine = folder / "events.jsonl", Engine()
    stream = enumerate(chain(workload.setup(), workload.traffic(events)))
    with log.open("wb") as file:
        file.write(_encode_lines([{"type": "export", "version": version}]))
        while some := list(islice(stream, _EVENTS_A_TICK)):
            timed = [event | {"ts": _LOG_START_S + place / LOG_RATE} for place, event in some]
            decisions, lines = iter(engine.process(timed)), []
            for event in timed:
                lines.append(event)
                if event["type"] == "request":
                    lines.append(next(decisions) | {"ts": event["ts"], "answer": True})
            file.write(_encode_lines([*lines, {"type": "tick", "ts": timed[-1]["ts"]}]))
    return _replay(log, events, tree)


def of_export(kafka: LocalKafka, events: int) -> Replayed:
    """Replays what `stream-ts export` writes after a worker has run the plain job."""
    log = kafka.data / "export.jsonl"
    with Lab(kafka, PLAIN) as lab, services(lab), log.open("wb") as file:
        lab.send(lab.chunks(PLAIN.traffic(events)))
        lab.settle(events)
        status = subprocess.run(stream_ts(lab, "export"), stdout=file, env=environment()).returncode
        require(status == 0, f"`stream-ts export` ended with status {status}")
    return _replay(log, events)


def _replay(log: Path, events: int, tree: Path = release.HERE) -> Replayed:
    report, peak = log.with_suffix(".report"), 0
    with report.open("wb") as output:
        start = time.monotonic()
        variables = environment() | {"PYTHONPATH": str(tree)}
        argv = [*release.PYTHON, "-m", "stream_ts", "replay", log, "--json"]
        replay = psutil.Popen(argv, stdout=output, env=variables)
        while replay.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, replay.memory_info().rss)
            time.sleep(_POLL_S)
        seconds = time.monotonic() - start
    require(replay.returncode == 0, f"`stream-ts replay` could not replay {log}")
    check_ledger(json.loads(report.read_bytes())["ledger"], at_least=events)
    log.unlink()
    return Replayed(events, seconds, peak)
