"""Child processes that stop when told to, and never outlive their parent."""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Self

from stream_ts.errors import StreamTsError

# Reads a pipe that only the parent holds, so it wakes however the parent dies, kill -9 included.
_WATCHDOG = """
read _
kill -s TERM -- "-$0"
for _ in 1 2 3 4 5 6 7 8 9 10; do sleep 1; kill -s 0 -- "-$0" || exit; done
kill -s KILL -- "-$0"
"""
_POLL_S = 0.05
_TAIL_LINES = 15


class Child:
    """A running program whose output is appended to `log`, or else shares this process's.

    It has a session of its own, so Ctrl-C reaches only the parent, which stops children in order.
    """

    def __init__(
        self,
        name: str,
        argv: Sequence[str | Path],
        log: Path | None = None,
        env: Mapping[str, str] | None = None,
    ) -> None:
        self.name = name
        self.log = log
        self._log_start = log.stat().st_size if log and log.exists() else 0
        with log.open("ab") if log else nullcontext() as output:
            self.process = subprocess.Popen(
                argv,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=env,
                start_new_session=True,
            )
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG, str(self.pid)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={"PATH": os.defpath},
            start_new_session=True,
        )

    @property
    def pid(self) -> int:
        return self.process.pid

    @property
    def running(self) -> bool:
        return self.process.poll() is None

    def output(self) -> str:
        """What this run has written to its log so far."""
        if self.log is None:
            return ""
        with self.log.open("rb") as file:
            file.seek(self._log_start)
            return file.read().decode(errors="replace")

    def check(self) -> None:
        """Raise, with its last words, if it has ended."""
        if not self.running:
            code = self.process.returncode
            how = f"was ended by signal {-code}" if code < 0 else f"stopped with status {code}"
            raise self._failure(how)

    def wait_until(self, ready: Callable[[], object], timeout: float) -> None:
        """Block until `ready()` is true. Raises if the child ends or time runs out first."""
        deadline = time.monotonic() + timeout
        while not ready():
            self.check()
            if time.monotonic() > deadline:
                raise self._failure(f"was not ready after {timeout:.0f} s")
            time.sleep(_POLL_S)

    def stop(self, timeout: float = 60) -> int:
        """Ask it to stop, kill it if it has not within `timeout`, and return its exit status."""
        try:
            self.process.terminate()
            self.process.send_signal(signal.SIGCONT)
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(timeout)
        finally:
            self.kill()
        return self.process.returncode

    def kill(self) -> None:
        """kill -9, and wait until it has gone."""
        self.process.kill()
        self.process.wait()
        with self._watchdog:
            self._watchdog.kill()

    def _failure(self, what: str) -> StreamTsError:
        lines = [line for line in self.output().splitlines() if not line.startswith("\tat ")]
        tail = "".join(f"\n  {line}" for line in lines[-_TAIL_LINES:])
        return StreamTsError(f"{self.name} {what}" + (f". Its log ends:{tail}" if tail else ""))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
