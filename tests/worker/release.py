"""Runs 0.2.0 itself, from this repository's history."""

import pytest

from benchmarks.release import source_tree
from stream_ts.errors import StreamTsError


def use_release():
    """Python that makes `import stream_ts` find 0.2.0. Skips the test where history is absent."""
    try:
        return f"import sys\nsys.path.insert(0, {str(source_tree())!r})\n"
    except StreamTsError as absent:
        pytest.skip(str(absent))
