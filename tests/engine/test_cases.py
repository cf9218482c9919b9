import json
from pathlib import Path

import pytest

from stream_ts import Engine
from stream_ts.engine.batch import Batch

CASES = sorted((Path(__file__).parent / "cases").glob("*.jsonl"))


def assert_has(found, expected):
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_has(found[key], value)
    else:
        assert found == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize("log", CASES, ids=lambda path: path.stem)
def test_each_case_gives_its_report(log):
    engine = Engine()
    engine.feed(Batch.of(log.read_bytes().splitlines(), lambda index: {}))
    assert_has(engine.report(), json.loads(log.with_suffix(".expected.json").read_text())["report"])
