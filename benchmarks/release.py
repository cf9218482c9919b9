"""The last release, from this repository's history. Ratios to it carry between machines."""

import io
import os
import subprocess
import sys
import tarfile
from pathlib import Path

from stream_ts.errors import StreamTsError
from stream_ts.local.tools import cached

VERSION, COMMIT = "0.2.0", "f1dd75f"
EXPORT_VERSION = 1
HERE = Path(__file__).parents[1]
# With PYTHONPATH set to a source tree, this runs that tree's code wherever it is started.
PYTHON = (sys.executable, "-P")


def source_tree() -> Path:
    """Unpacked and compiled on first use."""

    def fill(folder: Path) -> None:
        git = subprocess.run(["git", "-C", HERE, "archive", COMMIT], capture_output=True)
        if git.returncode:
            raise StreamTsError(f"this checkout does not have {VERSION}, commit {COMMIT}")
        with tarfile.open(fileobj=io.BytesIO(git.stdout)) as files:
            files.extraction_filter = getattr(tarfile, "data_filter", None)
            files.extractall(folder)
        warm_up = "from stream_ts.engine.warmup import warm_up; warm_up()"
        variables = os.environ | {"PYTHONPATH": str(folder)}
        subprocess.run([*PYTHON, "-c", warm_up], env=variables, check=True)

    return cached(f"release-{VERSION}", f"Compiling {VERSION}", fill)
