import json

import pytest
from click.testing import CliRunner

from stream_ts.cli import main
from tests.support import ROOT

CASES = sorted((ROOT / "tests/engine/cases").glob("*.jsonl"))
assert CASES


def assert_has(found, expected):
    for key, value in expected.items():
        if isinstance(value, dict):
            assert_has(found[key], value)
        else:
            assert found[key] == pytest.approx(value, abs=0.005), key


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.stem)
def test_each_case_gives_its_report_through_the_command(case):
    done = CliRunner().invoke(main, ["replay", str(case), "--json"], catch_exceptions=False)
    assert done.exit_code == 0, done.stderr
    expected = json.loads(case.with_suffix(".expected.json").read_text())
    assert_has(json.loads(done.stdout), expected["report"])


def test_replay_says_that_it_did_not_read_a_timestamp():
    log = ROOT / "tests/engine/events/timestamp-field.jsonl"
    assert "'timestamp', which is ignored" in CliRunner().invoke(main, ["replay", str(log)]).stdout
