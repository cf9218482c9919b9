"""apply, tail and status against a worker, and the commands that start whole installs."""

import json
import re
import signal
import urllib.request
from dataclasses import replace

import psutil

from stream_ts.kafka.connection import Connection
from stream_ts.kafka.security import Security
from stream_ts.local.services import READY_S
from tests.support import free_port, is_gone, produce, run

TOML = '[experiments.home]\narms = ["red", "blue"]\n\n[experiments.7]\narms = { a = {} }\n'


def requests(experiment, ids):
    return [{"type": "request", "experiment": experiment, "id": each} for each in ids]


def status(connection, *options):
    return json.loads(run("status", "--json", "--wait", 60, *options, connection=connection).stdout)


def selections(report, experiment):
    return sum(arm["selections"] for arm in report["experiments"][experiment]["arms"].values())


def descendants(child):
    return psutil.Process(child.pid).children(recursive=True)


def test_apply_tail_and_status_follow_an_install(connection, processes, tmp_path):
    config = tmp_path / "ads.toml"
    config.write_text(TOML)
    early = run("apply", config, "--wait", 0, connection=connection, check=False)
    assert early.returncode == 1
    assert "no worker is running" in early.stderr
    behind = run("status", "--wait", 0, connection=connection).stderr
    assert "No worker is running" in behind
    assert "lacks 2 records" in behind

    processes.worker(connection)
    assert run("apply", config, connection=connection).stdout == "home is live\n7 is live\n"
    produce(connection, requests("home", ["old"]))
    assert selections(status(connection), "home") == 1
    tail = processes.start("tail", "--experiment", "home", "--count", 2, connection=connection)
    tail.wait_until(lambda: "Following" in tail.output(), READY_S)
    produce(connection, requests(7, ["other"]) + requests("home", ["a", "b", "c"]))
    assert tail.process.wait(90) == 0
    assert [json.loads(line)["id"] for line in tail.output().splitlines()[1:]] == ["a", "b"]

    produce(connection, [*requests("home", range(200)), b"{oops"], key=repr)
    report = status(connection, "--experiment", "home")
    assert (list(report["experiments"]), selections(report, "home")) == (["home"], 204)
    reject = run("tail", "--rejects", "--from-start", "--count", 1, connection=connection).stdout
    assert json.loads(reject)["original"] == "{oops"

    config.write_text(f"[experiments.home]\narms.a.features.{'x' * 300} = 1")
    refused = run("apply", config, connection=connection, check=False)
    assert refused.returncode == 1
    assert "has 300 characters: shorten it" in refused.stderr


def test_up_keeps_its_counts_outlives_its_worker_and_stops_whole(processes, tmp_path):
    config = tmp_path / "ads.toml"
    config.write_text(TOML)

    def up(*options):
        kafka_port = free_port()
        ports = "--port", free_port(), "--kafka-port", kafka_port, "--worker-port", free_port()
        child = processes.start("up", "--data", tmp_path / "data", *ports, *options)
        child.wait_until(lambda: "stream_ts is up" in child.output(), READY_S)
        return child, Connection(f"127.0.0.1:{kafka_port}", security=Security())

    first, connection = up("--config", config, "--partitions", 2)
    produce(connection, requests("home", range(50)))
    (edit := tmp_path / "edit.toml").write_text('[experiments.home]\narms = ["green"]')
    run("apply", edit, connection=connection)
    started = descendants(first)
    first.process.send_signal(signal.SIGINT)
    assert first.process.wait(120) == 0
    assert all(is_gone(each.pid) for each in started)

    config.write_text(TOML.replace("a = {}", "b = {}"))
    second, connection = up("--config", config)
    report = status(connection)
    assert selections(report, "home") == 50
    # The edited table is applied, and the other does not undo what `apply` changed.
    assert report["experiments"]["7"]["arms"]["b"]["active"]
    assert report["experiments"]["home"]["arms"]["green"]["active"]

    next(each for each in descendants(second) if "worker" in each.cmdline()).kill()
    second.wait_until(lambda: "signal 9. It starts again" in second.output(), READY_S)
    produce(connection, requests("home", ["after"]))
    assert selections(status(connection), "home") == 51

    run("backup", "-o", tmp_path / "backup", connection=connection)
    run("restore", tmp_path / "backup", "--name", "moved", connection=connection)

    started = descendants(second)
    next(each for each in started if "kafka.Kafka" in each.cmdline()).kill()
    assert second.process.wait(120) == 1
    assert "Error: Kafka was ended by signal 9" in second.output()
    assert all(is_gone(each.pid) for each in started)

    # Nor does the file undo it in a restored install, though it does add what is new.
    config.write_text(config.read_text() + '\n[experiments.new]\narms = ["a"]')
    _, connection = up("--config", config, "--name", "moved")
    report = status(replace(connection, name="moved"))
    assert report["experiments"]["home"]["arms"]["green"]["active"]
    assert "new" in report["experiments"]


def test_the_demo_learns_serves_its_page_and_leaves_nothing(processes, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    ports = "--port", free_port(), "--kafka-port", free_port(), "--worker-port", free_port()
    demo = processes.start("demo", "--rate", 3000, *ports, env={"TMPDIR": scratch})
    demo.wait_until(lambda: re.search(r"green (100|[6-9]\d)%", demo.output()), READY_S)
    page = re.search(r"Console and API +(\S+)", demo.output())[1]
    with urllib.request.urlopen(f"{page}v1/experiments") as answer:
        assert selections(json.load(answer), "demo") > 0
    started = descendants(demo)
    assert demo.stop(120) == 0
    assert "truly like green best" in demo.output()
    assert "Traceback" not in demo.output()
    assert all(is_gone(each.pid) for each in started)
    assert not list(scratch.glob("stream-ts-demo-*"))
