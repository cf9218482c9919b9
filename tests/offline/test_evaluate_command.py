import json
import os
from pathlib import Path

import pytest
from click.testing import CliRunner

from stream_ts.cli import main

TABLE = "arm,click,prob\n" + "<b>$x$,1,0.5\nblue,0,0.5\n" * 100


def invoke(*args):
    return CliRunner().invoke(main, ["evaluate", *map(str, args)], catch_exceptions=False)


def result(*args):
    done = invoke(*args, "--json")
    assert done.exit_code == 0, done.stderr
    return json.loads(done.stdout)


@pytest.fixture
def log(tmp_path):
    (tmp_path / "log.csv").write_text(TABLE)
    return tmp_path / "log.csv"


@pytest.fixture
def data():
    if not (folder := os.environ.get("STREAM_TS_TEST_DATA")):
        pytest.skip("STREAM_TS_TEST_DATA does not name the folder of public data")
    return Path(folder)


def test_the_open_bandit_dataset_gives_the_reference_figures(data):
    found = result(data / "obd/bts-all.csv.gz", "--policy", "uniform")
    assert found["ips"]["value"] == pytest.approx(0.00235964, abs=1e-7)
    assert found["snips"]["value"] == pytest.approx(0.00233371, abs=1e-7)
    assert found["ess"] == pytest.approx(340.4, abs=0.05)
    assert (found["rows"], found["logged"]) == (10_000, pytest.approx(0.0042))
    assert not found["reliable"]


@pytest.mark.parametrize(
    ("name", "rows", "total"),
    [("dsjson_cb.json", 23, 12), ("average_reward_100_interactions.json", 100, 270.3)],
)
def test_dsjson_rewards_add_up(data, name, rows, total):
    found = result(data / "dsjson" / name, "--policy", "uniform")
    assert (found["rows"], found["reward_total"]) == (rows, pytest.approx(total))


def test_the_result_is_a_table_and_a_page_in_which_names_stay_text(log, tmp_path):
    done = invoke(log, "--policy", "arm:<b>$x$", "--html", tmp_path / "page.html")
    assert ["doubly", "robust", "1"] in [line.split()[:3] for line in done.stdout.splitlines()]
    page = (tmp_path / "page.html").read_text()
    assert page.count("<svg") == 2
    assert "&lt;b&gt;$x$" in page
    assert "<b>" not in page


@pytest.mark.parametrize("toml", ['[experiments.any]\narms = ["<b>$x$", "blue"]\n', "seed = 3"])
def test_a_toml_policy_learns_the_better_arm(log, tmp_path, toml):
    (tmp_path / "p.toml").write_text(toml)
    found = result(log, "--policy", tmp_path / "p.toml")
    assert found["dr"]["value"] > 0.9
    assert found["arms"]["blue"]["policy_share"] < 0.1


def test_a_bad_propensity_stops_the_command_or_is_left_out_by_line(log):
    log.write_text(TABLE + "blue,1,\n\nblue,1,0\n")
    done = invoke(log, "--policy", "uniform")
    assert (done.exit_code, done.stdout) == (1, "")
    assert "lines 202, 204" in done.stderr
    found = result(log, "--policy", "uniform", "--skip-bad-propensities")
    assert found["rows"] == 200
    assert "lines 202, 204" in found["notes"][0]


def test_a_bad_propensity_among_events_is_named_too(log):
    events = [{"type": "experiment", "arms": ["a"]}] + [
        {"type": "decision", "id": id, "arm": "a", "propensity": propensity}
        for id, propensity in enumerate([1, None, 1.5])
    ]
    log.write_text("\n".join(json.dumps(event | {"experiment": "x"}) for event in events))
    assert "lines 3, 4" in invoke(log, "--policy", "uniform").stderr


def test_a_bad_propensity_in_another_experiment_stops_nothing(log):
    events = [{"type": "experiment", "experiment": name, "arms": ["a"]} for name in "xy"] + [
        {"type": "decision", "experiment": name, "id": 1, "arm": "a", "propensity": propensity}
        for name, propensity in [("x", 1), ("y", 1.5)]
    ]
    log.write_text("\n".join(map(json.dumps, events)))
    assert result(log, "--policy", "uniform", "--experiment", "x")["rows"] == 1


def test_several_experiments_need_one_chosen(log):
    log.write_text("experiment,arm,click,prob\nx,a,1,1\ny,b,0,0.5\ny,c,1,0.5\n")
    assert "'x', 'y' with --experiment" in invoke(log, "--policy", "uniform").stderr
    found = result(log, "--policy", "uniform", "--experiment", "y")
    assert (list(found["arms"]), found["ips"]["value"]) == (["b", "c"], 0.5)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--policy", "best"], "uniform, arm:NAME or a TOML file"),
        (["--policy", "arm:red"], "its arms are '<b>$x$', 'blue'"),
        (["--policy", "uniform", "--propensity", ""], "name its column with --propensity"),
        (["--policy", "uniform", "--html", "log.csv"], "would overwrite"),
    ],
)
def test_a_mistake_gets_a_message_and_loses_nothing(log, monkeypatch, args, message):
    monkeypatch.chdir(log.parent)
    done = invoke(log, *args)
    assert done.exit_code == 1
    assert message in done.stderr
    assert log.read_text() == TABLE
