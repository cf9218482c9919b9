"""Apache Kafka on loopback, in KRaft mode: one broker, or a small cluster."""

import json
import os
import secrets
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout

from stream_ts.errors import StreamTsError
from stream_ts.kafka.clients import admin_client
from stream_ts.kafka.connection import Connection
from stream_ts.kafka.metadata import describe_cluster
from stream_ts.kafka.security import Security
from stream_ts.local import tools
from stream_ts.local.ports import HOST, free_port, is_listening, require_free
from stream_ts.local.process import Child

_START_S = 180
_PLAIN, _CONTROLLER = "PLAINTEXT", "CONTROLLER"
_JVM = (
    "-Xms64m",
    "-Xmx1g",
    "-XX:+ExitOnOutOfMemoryError",
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
    "-Dorg.slf4j.simpleLogger.dateTimeFormat=yyyy-MM-dd HH:mm:ss",
)


class LocalKafka:
    """Brokers that keep their data under `data`. As a context manager, starts and stops them.

    Brokers are numbered from 0, and `port` is the first one's. Each also votes in the quorum, so
    three survive the loss of any one. `properties` adds to or overrides server.properties.
    `listeners` opens further ports, by name and protocol, such as {"SECURE": "SASL_SSL"}.
    `plugins` is a folder of classes that `properties` name.
    What was acknowledged survives a killed broker; with `fsync`, a power cut too.
    """

    def __init__(
        self,
        data: Path,
        port: int | None = None,
        *,
        brokers: int = 1,
        fsync: bool = False,
        properties: Mapping[str, object] | None = None,
        listeners: Mapping[str, str] | None = None,
        plugins: Path | None = None,
    ) -> None:
        self.data = Path(data).resolve()
        self.children: dict[int, Child] = {}
        self._plugins = [plugins] if plugins else []
        self._properties = dict(properties or {})
        if fsync:
            self._properties["log.flush.interval.messages"] = 1
        self._protocols = {_PLAIN: _PLAIN, _CONTROLLER: _PLAIN, **(listeners or {})}
        self._ports = [{name: free_port() for name in self._protocols} for _ in range(brokers)]
        if port:
            self._ports[0][_PLAIN] = port
        self._lock = FileLock(self.data / "lock", blocking=False, thread_local=False)

    @property
    def address(self) -> str:
        """What to give as --broker."""
        return self.listener_address(_PLAIN)

    def listener_address(self, listener: str) -> str:
        return ",".join(f"{HOST}:{ports[listener]}" for ports in self._ports)

    def start(self) -> None:
        """Start every broker that is not running, and block until they all serve."""
        self._claim_folder()
        down = [node for node in range(len(self._ports)) if not self._running(node)]
        with ExitStack() as on_failure:
            on_failure.callback(self.stop)
            for node in down:
                require_free(self._ports[node][_PLAIN], "the port option")
                argv = self._java("kafka.Kafka", self._prepare(node))
                self.children[node] = Child("Kafka", argv, self.data / f"kafka-{node}.log")
            for node in down:
                self.children[node].wait_until(partial(self._serving, node), _START_S)
            on_failure.pop_all()

    def stop(self, node: int | None = None) -> None:
        """Stop one broker cleanly, or all of them."""
        for child in self._take(node):
            # Without a quorum, the last broker of a cluster would wait for minutes.
            alone = len(self._ports) > 1 and len(self.children) < len(self._ports) // 2
            child.stop(timeout=0 if alone else 60)

    def kill(self, node: int | None = None) -> None:
        """kill -9 one broker, or all of them. `start` brings them back on the same ports."""
        for child in self._take(node):
            child.kill()

    def check(self) -> None:
        """Raise if a broker has ended by itself."""
        for child in self.children.values():
            child.check()

    def _take(self, node: int | None) -> Iterator[Child]:
        """Hands over the brokers to end, and frees the folder after the last."""
        for each in list(self.children):
            if node in (None, each):
                yield self.children.pop(each)
        if not self.children:
            self._lock.release(force=True)

    def _running(self, node: int) -> bool:
        return node in self.children and self.children[node].running

    def _serving(self, node: int) -> bool:
        port = self._ports[node][_PLAIN]
        if not is_listening(port):
            return False
        try:
            with admin_client(Connection(f"{HOST}:{port}", security=Security())) as admin:
                return len(describe_cluster(admin)["brokers"]) == len(self._ports)
        except StreamTsError:
            return False

    def _claim_folder(self) -> None:
        try:
            self.data.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._lock.acquire()
        except Timeout:
            raise StreamTsError(
                f"another broker is using {self.data}: stop it, or choose another --data folder"
            ) from None
        except OSError as error:
            raise StreamTsError(
                f"cannot keep data in {self.data} ({error.strerror}): choose another --data folder"
            ) from None

    def _prepare(self, node: int) -> Path:
        """Write the broker's properties, and format its storage on first use."""
        storage = self.data / f"kafka-{node}"
        path = storage.with_suffix(".properties")
        settings = self._settings(node) | {"log.dirs": storage} | self._properties
        path.write_text("".join(f"{key}={_escaped(value)}\n" for key, value in settings.items()))
        if not (storage / "meta.properties").exists():
            cluster = self.data / "cluster-id"
            if not cluster.exists():
                cluster.write_text(secrets.token_urlsafe(16))
            argv = self._java(
                "kafka.tools.StorageTool", "format", f"--cluster-id={cluster.read_text()}"
            )
            done = subprocess.run([*argv, "--config", path], capture_output=True, text=True)
            if done.returncode:
                raise StreamTsError(f"Kafka could not format {storage}: {done.stdout}{done.stderr}")
        return path

    def _settings(self, node: int) -> dict[str, object]:
        replicas = min(3, len(self._ports))
        listeners = {name: f"{name}://{HOST}:{port}" for name, port in self._ports[node].items()}
        voters = (f"{each}@{HOST}:{ports[_CONTROLLER]}" for each, ports in enumerate(self._ports))
        protocols = (f"{name}:{protocol}" for name, protocol in self._protocols.items())
        return {
            "node.id": node,
            "process.roles": "broker,controller",
            "listeners": ",".join(listeners.values()),
            "listener.security.protocol.map": ",".join(protocols),
            "inter.broker.listener.name": _PLAIN,
            "controller.listener.names": _CONTROLLER,
            "controller.quorum.voters": ",".join(voters),
            "auto.create.topics.enable": "false",
            "group.initial.rebalance.delay.ms": 0,
            "default.replication.factor": replicas,
            "offsets.topic.num.partitions": replicas,
            "offsets.topic.replication.factor": replicas,
            "transaction.state.log.num.partitions": replicas,
            "transaction.state.log.replication.factor": replicas,
            "transaction.state.log.min.isr": min(2, replicas),
            "log.cleaner.dedupe.buffer.size": 32 * 1024 * 1024,
            # A broker serves after its first few heartbeats, and after a kill only once its old
            # session has run out.
            "broker.heartbeat.interval.ms": 500,
            "broker.session.timeout.ms": 6000,
        }

    def _java(self, main: str, *arguments: str | Path) -> list[str | Path]:
        return java_command([tools.kafka_jars() / "*", *self._plugins], main, *arguments)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


def java_command(classes: Iterable[Path], main: str, *arguments: str | Path) -> list[str | Path]:
    return [tools.java(), *_JVM, "-cp", os.pathsep.join(map(str, classes)), main, *arguments]


def _escaped(value: object) -> str:
    """A value as Java's properties files spell it, which for our purposes is as JSON does."""
    return json.dumps(str(value))[1:-1]
