"""Starts the systems under test, and watches their processes from outside."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path

import psutil

from benchmarks import release
from benchmarks.environments import PEERS, python_with, streams_jars
from benchmarks.lab import PARTITIONS, Lab
from benchmarks.workloads import SOURCES
from stream_ts.local import tools
from stream_ts.local.ports import free_port
from stream_ts.local.process import Child
from stream_ts.local.services import READY_S, answers

PRODUCT, RELEASE, COPY = "stream_ts", "release", "copy"
PYTHON_PEERS = ("faust", "quix", "bytewax")
Argv = Sequence[str | Path]
_FAUST_WORKER = ("--loop=uvloop", "worker", "--without-web")
_starts = count()


class Program(Child):
    """A child process of a lab, with no setting from the user's environment."""

    def __init__(self, lab: Lab, name: str, argv: Argv, env: dict[str, str] | None = None) -> None:
        super().__init__(
            name, argv, lab.folder / f"{next(_starts)}.log", environment() | (env or {})
        )
        self._root = psutil.Process(self.pid)
        self._lab = lab
        lab.programs.add(self)

    def kill(self) -> None:
        self._lab.programs.discard(self)
        super().kill()

    def usage(self) -> tuple[float, int]:
        """The process tree's CPU seconds so far, and its resident bytes now."""
        self.check()
        tree = [self._root, *self._root.children(recursive=True)]
        cpu_s = sum(sum(each.cpu_times()[:4]) for each in tree)
        return cpu_s, sum(each.memory_info().rss for each in tree)


class Service(Program):
    """`stream-ts worker` or `stream-ts serve` of a source tree, with default settings."""

    def __init__(self, lab: Lab, command: str, tree: Path = release.HERE) -> None:
        self.port = free_port()
        argv = [*stream_ts(lab, command), f"--port={self.port}"]
        if command == "worker" and lab.workload.arrival == "mapped":
            config = lab.folder / "sources.toml"
            config.write_text(SOURCES.format(name=lab.name, format=lab.workload.format))
            argv.append(f"--config={config}")
            if lab.workload.format != "json":
                argv.append(f"--schema-registry={lab.registry.url}")
        super().__init__(lab, f"`stream-ts {command}`", argv, {"PYTHONPATH": str(tree)})

    def wait_ready(self) -> None:
        self.wait_until(partial(answers, self.port), READY_S)


@dataclass(frozen=True)
class System:
    """`seconds` is how long it may drain: long enough for a steady figure."""

    title: str
    seconds: float
    argv: Callable[[], Argv] | None = None


def _streams(guarantee: str) -> Argv:
    quiet = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"
    return [tools.java(), quiet, "-cp", streams_jars() / "*", PEERS / "StreamsJob.java", guarantee]


SYSTEMS = {
    PRODUCT: System("stream_ts", 20),
    RELEASE: System(f"stream_ts {release.VERSION}", 20),
    "faust": System(
        "Textbook Faust",
        3,
        lambda: [python_with("faust-streaming"), PEERS / "faust_job.py", *_FAUST_WORKER],
    ),
    "quix": System("Quix Streams", 3, lambda: [python_with("quixstreams"), PEERS / "quix_job.py"]),
    "bytewax": System(
        "Bytewax",
        3,
        lambda: [python_with("bytewax"), "-m", "bytewax.run", f"{PEERS / 'bytewax_job.py'}:flow"],
    ),
    "streams": System("Kafka Streams", 12, partial(_streams, "at_least_once")),
    "streams-eos": System("Kafka Streams, exactly once", 12, partial(_streams, "exactly_once_v2")),
    COPY: System("aiokafka copying, no work", 3, lambda: [sys.executable, PEERS / "copy_job.py"]),
}


def environment() -> dict[str, str]:
    """This process's variables, without the user's own settings."""
    return {key: value for key, value in os.environ.items() if not key.startswith("STREAM_TS_")}


def stream_ts(lab: Lab, command: str) -> list[str]:
    return [
        *release.PYTHON,
        "-m",
        "stream_ts",
        command,
        f"--broker={lab.kafka.address}",
        f"--name={lab.name}",
    ]


@contextmanager
def running(lab: Lab, name: str, prompt: bool = False) -> Iterator[tuple[Program, str]]:
    """A system that reads the lab's events from the start, and the topic that it writes."""
    system = SYSTEMS[name]
    if system.argv is None:
        tree = release.source_tree() if name == RELEASE else release.HERE
        with Service(lab, "worker", tree) as worker:
            yield worker, lab.topics.decisions
        return
    group = f"{lab.name}.{name}{next(_starts)}"
    lab.create(output := f"{group}.output")
    settings = {
        "BROKER": lab.kafka.address,
        "GROUP": group,
        "INPUT": lab.topics.events,
        "OUTPUT": output,
        "ARMS": lab.workload.arms,
        "PARTITIONS": PARTITIONS,
        "STATE": lab.folder / group,
        "PROMPT": int(prompt),
    }
    env = {f"PEER_{key}": str(value) for key, value in settings.items()}
    peer = Program(lab, system.title, system.argv(), env | {"PYTHONPATH": str(PEERS)})
    try:
        yield peer, output
    finally:
        peer.kill()


@contextmanager
def services(lab: Lab, workers: int = 1, serve: bool = False) -> Iterator[list[Service]]:
    """Workers that share the partitions and know the experiments, and last any HTTP server."""
    with ExitStack() as stack:
        commands = ["worker"] * workers + ["serve"] * serve
        started = [stack.enter_context(Service(lab, command)) for command in commands]
        for service in started:
            service.wait_ready()
        lab.wait_for(lambda: lab.sharing() == workers, f"{workers} workers to share the partitions")
        for service in started:
            service.wait_ready()
        lab.settle(0)
        yield started
