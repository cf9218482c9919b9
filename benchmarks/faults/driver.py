"""Faults, each dealt while traffic flows and work remains."""

import random
import signal
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from benchmarks.faults.install import Install
from benchmarks.faults.recount import Recount, recount
from benchmarks.faults.relay import Mishap, Relay, Write
from benchmarks.faults.traffic import Traffic
from benchmarks.faults.verdict import Verdict, judge
from stream_ts.local.broker import LocalKafka
from stream_ts.local.process import Child

# A fault's events go in this many lots: a third at once, and the rest spread over the fault.
_LOTS = 300
_SPREAD_S = 20
_SETTLE_S = 30
# Through a relay, this share of first writes is refused, and of all writes while replies are bad.
_FIRST_REFUSED = 0.3
_SPOILED = 0.15
_MISHAPS_OF_A_KIND = 3


class Driver:
    """Each fault comes with `events` events, and returns once the workers have got over it."""

    def __init__(self, install: Install, seed: int, events: int, window_s: float) -> None:
        self.install = install
        self.traffic = Traffic(install.connection, seed, window_s)
        self.dealt: Counter[str] = Counter()
        self.unsaved: list[int] = []  # The records that awaited a checkpoint at each fault.
        self._hard: list[tuple[float, float]] = []
        self._random = random.Random(seed)
        self._events, self._window_s = events, window_s

    def use_relay(self, relay: Relay) -> None:
        """Workers started from now on go through it, and it refuses some of their first writes."""
        chance = random.Random(self._random.random())
        self.install.workers_broker = relay.address
        relay.choose = lambda write: (
            Mishap.REFUSED if not write.sequence and chance.random() < _FIRST_REFUSED else None
        )

    def begin(self, workers: int) -> None:
        self.traffic.create_experiments()
        for _ in range(workers):
            self.install.start_worker()
        self.install.wait_for_group()

    def kill_worker(self) -> None:
        with self._fault("kill -9", hard=True):
            self.install.kill_worker(self._victim())
            self.install.start_worker()

    def restart_worker(self) -> None:
        with self._fault("clean restart", hard=False):
            self.install.stop_worker(self._victim())
            self.install.start_worker()

    def scale(self, workers: int) -> None:
        install = self.install
        with self._fault("scaling", hard=False):
            while len(install.workers) < workers:
                install.start_worker()
            while len(install.workers) > workers:
                install.stop_worker(self._victim())

    def freeze_worker(self) -> None:
        """It wakes, believing its partitions its own, once the others have moved past it."""
        with self._fault("freeze", hard=True):
            victim = self._victim()
            victim.process.send_signal(signal.SIGSTOP)
            self.install.wait_for_group(absent=victim)
            self.install.catch_up()
            victim.process.send_signal(signal.SIGCONT)

    def restart_broker(self, kafka: LocalKafka, away_s: float = 0) -> None:
        """One broker of several is killed, and the install must go on without it."""
        alone = len(kafka.children) == 1
        with self._fault("broker restart" if alone else "broker killed", hard=True):
            if alone:
                kafka.stop()
            else:
                kafka.kill(self._random.choice(sorted(kafka.children)))
                self.install.catch_up()
            time.sleep(away_s)
            kafka.start()

    def spoil_replies(self, relay: Relay) -> None:
        """Any write may be refused, or have its reply delayed or lost. None may land twice."""
        chance, usual, dealt = random.Random(self._random.random()), relay.choose, Counter[Mishap]()

        def spoil(write: Write) -> Mishap | None:
            if chance.random() > _SPOILED:
                return usual(write)
            dealt[mishap := chance.choice(list(Mishap))] += 1
            return mishap

        with self._fault("bad replies", hard=False):
            relay.choose = spoil
            self.install.wait(
                "mishaps of each kind",
                lambda: all(dealt[kind] >= _MISHAPS_OF_A_KIND for kind in Mishap),
            )
            relay.choose = usual

    def verify(self) -> tuple[Verdict, Recount]:
        """Let the short windows close, then hold `status` against the recount."""
        install = self.install
        self.traffic.finish()
        closed_s = time.time() + self._window_s
        install.catch_up()
        install.catch_up()  # What was forwarded meanwhile.
        truth = recount(install.connection.broker, install.connection.name, closed_s, self._hard)
        if (read := truth.counts["ledger", "read"]) != self.traffic.sent:
            raise RuntimeError(f"{self.traffic.sent} events were sent, but Kafka holds {read}")
        time.sleep(max(0, closed_s - time.time()))
        deadline = time.monotonic() + _SETTLE_S
        while True:
            verdict = judge(truth, install.status(), install.status)
            if not verdict.differences or time.monotonic() > deadline:
                return verdict, truth

    def _victim(self) -> Child:
        return self._random.choice(list(self.install.workers))

    @contextmanager
    def _fault(self, kind: str, hard: bool) -> Iterator[None]:
        install, over = self.install, threading.Event()

        def work_remains() -> bool:
            if sending.done():
                sending.result()
                raise RuntimeError(f"the traffic ended before the {kind} could be dealt")
            if unsaved := install.unsaved(install.ends()):
                self.unsaved.append(unsaved)
            return unsaved > 0

        with ThreadPoolExecutor(1) as pool:
            sending = pool.submit(self._send, over)
            try:
                time.sleep(self._random.uniform(0, 0.8))  # So that it meets any step of a save.
                install.wait("work to remain", work_remains)
                began = time.time()
                yield
                install.wait_for_group()
                install.catch_up()
            finally:
                over.set()
            sending.result()
        self.dealt[kind] += 1
        if hard:
            self._hard.append((began, time.time()))

    def _send(self, over: threading.Event) -> None:
        start = self.traffic.sent
        for lot in range(1, _LOTS + 1):
            self.traffic.send(start + self._events * lot // _LOTS - self.traffic.sent)
            if lot == _LOTS // 3:
                self.traffic.reset_and_delete()
            if lot > _LOTS // 3:
                over.wait(_SPREAD_S / _LOTS)
