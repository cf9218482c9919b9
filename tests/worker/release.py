"""Runs 0.2.0 itself, from this repository's history."""

import io
import subprocess
import sys
import tarfile

import pytest

from stream_ts.local.tools import cached
from tests.support import ROOT

COMMIT = "f1dd75f"


def use_release():
    """Python that makes `import stream_ts` find 0.2.0. Skips the test where history is absent."""
    command = ["git", "-C", ROOT, "archive", COMMIT, "stream_ts"]
    if not (ROOT / ".git").exists() or (archive := _output(command)) is None:
        pytest.skip(f"this checkout does not have commit {COMMIT}")

    def unpack(folder):
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(
                folder, **{"filter": "data"} if hasattr(tarfile, "data_filter") else {}
            )
        warm_up = f"{_first_on_path(folder)}from stream_ts.engine import warmup\nwarmup.warm_up()"
        subprocess.run([sys.executable, "-c", warm_up], check=True)

    return _first_on_path(cached(f"release-{COMMIT}", "Compiling 0.2.0", unpack))


def release_command():
    """What stands for `stream-ts` in an argv."""
    return sys.executable, "-c", f"{use_release()}from stream_ts.cli import main\nmain()"


def _first_on_path(folder):
    return f"import sys\nsys.path.insert(0, {str(folder)!r})\n"


def _output(command):
    done = subprocess.run(command, capture_output=True)
    return None if done.returncode else done.stdout
