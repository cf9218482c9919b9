import shutil
from pathlib import Path

import pytest

from stream_ts.errors import StreamTsError
from stream_ts.events.messages import Experiment
from stream_ts.events.settings import Arm, Holdout
from stream_ts.local.applied import Applied

HOME = Experiment(experiment="home", arms=["red", 7], window="90s", prior=(2, 50))
ADS = Experiment(
    experiment="café ads",
    arms={"a": Arm(value=2), "b": Arm(paused=True)},
    holdout=Holdout("a", 0.1),
)


def test_a_stored_record_opens_and_keeps_what_a_later_file_leaves_out(tmp_path):
    path = Path(shutil.copy(Path(__file__).with_name("applied-1.jsonl"), tmp_path))
    edit = Experiment(experiment="home", arms=["red"])
    assert Applied(path).edited([HOME, ADS, edit]) == [edit]
    Applied(path).add([edit])
    assert path.read_text().startswith('{"version":1}\n')
    assert Applied(path).edited([HOME, ADS, edit]) == [HOME]


def test_a_record_from_a_later_release_is_refused(tmp_path):
    (path := tmp_path / "applied.jsonl").write_text('{"version": 2}\n')
    with pytest.raises(StreamTsError, match="format version 2"):
        Applied(path)
