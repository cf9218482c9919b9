"""Runs `stream-ts` from this checkout, as a user would."""

import os
import subprocess
from dataclasses import asdict
from pathlib import Path

from stream_ts.local.ports import free_port
from stream_ts.local.process import Child
from stream_ts.local.services import READY_S, STREAM_TS, answers

ROOT = Path(__file__).parents[2]


def environment(connection=None, env=None):
    """This process's variables without the user's own settings, aimed at `connection`."""
    clean = {key: value for key, value in os.environ.items() if not key.startswith("STREAM_TS_")}
    if connection:
        clean |= {"STREAM_TS_BROKER": connection.broker, "STREAM_TS_NAME": connection.name}
        security = asdict(connection.security)
        clean |= {f"STREAM_TS_{key.upper()}": str(one) for key, one in security.items() if one}
    return clean | {"PYTHONPATH": str(ROOT)} | {k: str(v) for k, v in (env or {}).items()}


def run(*args, connection=None, env=None, input="", check=True, timeout=READY_S):
    """Run a command to its end. Returns the `CompletedProcess`, with text output."""
    done = subprocess.run(
        [*STREAM_TS, *map(str, args)],
        env=environment(connection, env),
        input=input,
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert not check or done.returncode == 0, done.stderr
    return done


class Processes:
    """Starts commands in the background. Leaving the block kills them and prints their logs."""

    def __init__(self, folder):
        self.folder = folder
        self.children = []

    def start(self, *args, connection=None, env=None):
        """A `Child`: see its `output`, `stop`, `kill`, `pid` and `process`."""
        name = f"{args[0]}-{len(self.children)}"
        argv = [*STREAM_TS, *map(str, args)]
        child = Child(name, argv, self.folder / f"{name}.log", environment(connection, env))
        self.children.append(child)
        return child

    def worker(self, connection, *args, env=None, ready=True):
        """A worker on a free `.port`, once /readyz says so."""
        return self._service("worker", connection, args, env, ready)

    def server(self, connection, *args, env=None, ready=True):
        """An HTTP server on a free `.port`, once /readyz says so."""
        return self._service("serve", connection, args, env, ready)

    def _service(self, command, connection, args, env, ready):
        port = free_port()
        child = self.start(command, "--port", port, *args, connection=connection, env=env)
        child.port = port
        child.url = f"http://127.0.0.1:{port}"
        if ready:
            child.wait_until(lambda: answers(port), READY_S)
        return child

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for child in reversed(self.children):
            child.kill()
            print(f"--- {child.name} ---\n{child.output()[-8000:]}")
