"""What every command does before it has a broker to talk to."""

import socket
import subprocess
import sys

import pytest

from stream_ts.cli.report import print_report
from tests.support import environment, free_port, run

HEAVY = {"aiohttp", "aiokafka", "faust", "kafka", "msgspec", "numba", "numpy", "rich"}


def one_error(done):
    assert (done.returncode, done.stdout) == (1, "")
    (line,) = done.stderr.splitlines()
    return line


def test_help_imports_nothing_heavy():
    argv = [sys.executable, "-X", "importtime", "-m", "stream_ts", "--help"]
    done = subprocess.run(argv, env=environment(), capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "demo" in done.stdout
    assert "click" in imported
    assert not imported & HEAVY


def test_a_missing_broker_named_in_the_environment_gives_one_message():
    address = f"127.0.0.1:{free_port()}"
    done = run("tail", env={"STREAM_TS_BROKER": address}, check=False)
    assert f"cannot reach Kafka at {address}" in one_error(done)


@pytest.mark.parametrize(
    ("command", "option"), [("kafka", "--port"), ("up", "--kafka-port"), ("up", "--worker-port")]
)
def test_a_busy_port_gives_one_message(tmp_path, command, option):
    env = {"STREAM_TS_PORT": free_port(), "STREAM_TS_KAFKA_PORT": free_port()}
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        done = run(command, option, port, "--data", tmp_path / "data", env=env, check=False)
    assert f"port {port} is not free" in one_error(done)
    assert done.stderr.endswith(f"{option}\n")
    assert not (tmp_path / "data").exists()


def test_names_reach_the_terminal_as_text(capsys):
    arm = dict.fromkeys(("selections", "wins", "losses", "pending", "reward_total"), 1234)
    arm |= dict.fromkeys(("mean", "low", "high", "p_best", "share"), 0.5) | {"active": True}
    arms = {"[red]x[/] :smile:": arm, "\x1b[2Jwipe\n": arm}
    state = {"learning": "on", "verdict": "winner", "warnings": [{"message": "\x1b[2J"}]}
    print_report({"experiments": {"[/bold]": {"arms": arms} | state}, "ledger": {"read": 7}})
    shown = capsys.readouterr().out
    assert "\x1b" not in shown
    for text in ("[/bold]", "[red]x[/] :smile:", r"\x1b[2Jwipe\n", "1,234", "50.0%", "7 read"):
        assert text in shown
