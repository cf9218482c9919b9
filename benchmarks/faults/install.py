"""Real worker processes, started and watched from outside as an operator would."""

import json
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

from confluent_kafka.admin import AdminClient
from kafka import KafkaAdminClient

from benchmarks.systems import environment
from stream_ts.errors import StreamTsError
from stream_ts.kafka.admin import ensure_topics
from stream_ts.kafka.clients import connect
from stream_ts.kafka.connection import Connection
from stream_ts.kafka.reading import end_offsets
from stream_ts.local.ports import free_port
from stream_ts.local.process import Child
from stream_ts.local.services import STREAM_TS, answers
from stream_ts.state.warmup import warm_up

PATIENCE_S = 150


class Install:
    """`workers` are those that should be running, with their ports. Use it in `with`.

    Workers reach Kafka at `workers_broker`, which may be set to a relay's address.
    """

    def __init__(self, connection: Connection, folder: Path, partitions: int) -> None:
        self.connection = connection
        self.workers_broker = connection.broker
        self.workers: dict[Child, int] = {}
        self.started: list[Child] = []
        self.admin = AdminClient({"bootstrap.servers": connection.broker, "log_level": 0})
        warm_up()  # Or else each worker might compile, and miss its deadline.
        ensure_topics(connection, partitions)
        self._folder = folder
        self._env = environment()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for worker in self.started:
            worker.kill()

    def start_worker(self, *options: str | Path) -> Child:
        """Does not wait for it."""
        name, port = f"worker-{len(self.started)}", free_port()
        argv = self._command("worker", self.workers_broker, "--port", str(port), *options)
        worker = Child(name, argv, self._folder / f"{name}.log", self._env)
        self.workers[worker] = port
        self.started.append(worker)
        return worker

    def stop_worker(self, worker: Child) -> None:
        del self.workers[worker]
        if worker.stop():
            worker.check()

    def kill_worker(self, worker: Child) -> None:
        del self.workers[worker]
        worker.kill()

    def status(self, segment: str | None = None) -> dict[str, Any]:
        only = ["--segment", segment] if segment else []
        argv = self._command("status", self.connection.broker, "--json", *only)
        done = subprocess.run(argv, env=self._env, stdout=subprocess.PIPE, check=True)
        report: dict[str, Any] = json.loads(done.stdout)
        return report

    def wait(self, what: str, condition: Callable[[], object]) -> None:
        """Raises if a worker ends by itself meanwhile."""
        deadline = time.monotonic() + PATIENCE_S
        while time.monotonic() < deadline:
            for worker in self.workers:
                worker.check()
            try:
                if condition():
                    return
            except StreamTsError:
                pass  # A broker is away.
            time.sleep(0.1)
        raise TimeoutError(f"waited {PATIENCE_S} s for {what}")

    def wait_for_group(self, absent: Child | None = None) -> None:
        """Until the workers, and no others, have shared out the partitions and are ready."""
        ports = [port for worker, port in self.workers.items() if worker is not absent]
        name = self.connection.name

        def settled() -> bool:
            with self._groups() as admin:
                group = admin.describe_groups([name])[name]
            stable = group["group_state"] == "Stable"
            return stable and len(group["members"]) == len(ports) and all(map(answers, ports))

        self.wait(f"a group of {len(ports)}", settled)

    def ends(self) -> dict[int, int]:
        return dict(enumerate(end_offsets(self.connection, self.connection.topics.events)))

    def unsaved(self, ends: dict[int, int]) -> int:
        """How many records before these offsets of the events topic no checkpoint covers yet."""
        name, topic = self.connection.name, self.connection.topics.events
        with self._groups() as admin:
            found = admin.list_group_offsets(name)[name]
        saved = {tp.partition: each.offset for tp, each in found.items() if tp.topic == topic}
        return sum(max(0, end - max(0, saved.get(number, 0))) for number, end in ends.items())

    def catch_up(self) -> None:
        """Until all that the events topic holds now has been saved."""
        ends: dict[int, int] = {}
        self.wait("the topic's end", lambda: ends.update(self.ends()) or ends)
        self.wait("the workers to catch up", lambda: not self.unsaved(ends))

    def _groups(self) -> Any:
        """librdkafka can crash when the group's coordinator dies, so kafka-python asks about it."""
        return connect(KafkaAdminClient, self.connection, request_timeout_ms=3000)

    def _command(self, command: str, broker: str, *options: str | Path) -> list[str | Path]:
        return [*STREAM_TS, command, "--broker", broker, "--name", self.connection.name, *options]
