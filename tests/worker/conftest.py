import pytest

from benchmarks.faults.install import Install
from tests.support import ROOT

PARTITIONS = 4


@pytest.fixture
def install(connection, tmp_path, monkeypatch):
    """An install with its topics and no workers yet. Their logs are printed at the end."""
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    with Install(connection, tmp_path, PARTITIONS) as made:
        yield made
    for worker in made.started:
        print(f"--- {worker.name} ---\n{worker.output()[-6000:]}")
