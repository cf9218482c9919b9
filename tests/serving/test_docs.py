"""Runs the examples of the pages on serving, and of its guides."""

import json
import re
import shlex
import subprocess
import sys

import pytest

from stream_ts.kafka.connection import Connection
from stream_ts.kafka.security import Security
from stream_ts.local.services import READY_S, STREAM_TS
from tests.serving.install import Site, path_of
from tests.support import ROOT, environment, free_port

# Any error from the server fails the example, and each answer gets a line.
_SHELL = f"""
curl() {{ command curl --fail-with-body -sS -w '\\n' "$@"; }}
stream-ts() {{ {shlex.join(STREAM_TS)} "$@" >&2; }}
"""


class Page:
    """A page's examples, aimed at a test's own install."""

    def __init__(self, name, site, folder):
        text = (ROOT / "docs" / name).read_text().replace("localhost:9092", site.connection.broker)
        self._text = text.replace("localhost:8000", f"127.0.0.1:{site.port}")
        self._site, self._folder = site, folder

    def blocks(self, languages):
        return re.findall(rf"```({languages})\n(.*?)```", self._text, re.DOTALL)

    def run(self, language, code):
        """Each line of JSON that it prints."""
        if language == "toml":
            (self._folder / re.search(r"as `(\w+\.toml)`", self._text)[1]).write_text(code)
            return []
        argv = ["bash", "-ec", _SHELL + code] if language == "sh" else [sys.executable, "-c", code]
        env = environment(self._site.connection)
        done = subprocess.run(
            argv, cwd=self._folder, env=env, capture_output=True, text=True, timeout=READY_S
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]

    def run_all(self):
        return [one for block in self.blocks("sh|python|toml") for one in self.run(*block)]


@pytest.fixture
def follow(linked, tmp_path):
    return lambda name: Page(name, linked, tmp_path).run_all()


def test_the_first_steps_work_and_a_restart_loses_nothing(tmp_path, processes):
    kafka_port, port = free_port(), free_port()
    site = Site(Connection(f"127.0.0.1:{kafka_port}", security=Security()), port)
    page = Page("serving.md", site, tmp_path)

    def up():
        ports = "--kafka-port", kafka_port, "--port", port, "--worker-port", free_port()
        child = processes.start("up", "--data", tmp_path / "data", *ports)
        child.wait_until(lambda: "stream_ts is up" in child.output(), READY_S)
        return child

    first_steps, report, more_decisions, flag = page.blocks("sh")
    shown_decision, shown_error = (json.loads(code) for _, code in page.blocks("json"))
    install = up()
    _, decision, _ = page.run(*first_steps)
    assert decision | {"arm": "green", "logged": True} == shown_decision
    unpaid, slate = page.run(*more_decisions)
    assert len(slate["slate"]) == 2
    assert install.stop() == 0

    install = up()
    site.wait_for_totals("home", selections=4, wins=1)
    assert page.run(*report)[0]["experiments"]["home"]["arms"][decision["arm"]]["wins"] == 1
    site.post("home", "reward", id=unpaid["id"])
    assert page.run(*flag)[0]["value"] in ("red", "green", "blue")
    Page("client.md", site, tmp_path).run_all()
    site.wait_for_totals("home", selections=8, wins=4)
    assert site.call("POST", path_of("home", "decide"), {"count": 0}).json == shown_error
    assert install.stop() == 0


def test_the_page_on_changes(follow):
    answers = follow("changing.md")
    assert answers[4]["defaulted"] == {
        "window": "2d",
        "winner": "gold",
        "arms.gold.payload": "20% off",
    }
    assert answers[5]["settings"]["floor"] == 0.05
    assert answers[-1] == {"deleted": "offer"}


def test_the_page_on_users(follow, linked):
    _, first, second, _ = follow("users.md")
    assert (second["arm"], second["returning"]) == (first["arm"], True)
    linked.wait_for_totals("price", selections=1, reward_total=59.9)


def test_the_banner_guide(follow):
    first, second, *_, concluded = follow("guides/banner.md")
    assert (second["payload"], second["returning"]) == (first["payload"], True)
    arms = concluded["arms"].values()
    assert sum(arm["selections"] for arm in arms) == 300
    assert sum(arm["reward_total"] - 40 * arm["wins"] for arm in arms) == 50 - 40
    assert concluded["learning"] == "concluded"


def test_the_slates_guide(follow):
    *_, changed = follow("guides/slates.md")
    arms = changed["arms"]
    assert sum(arm["selections"] for arm in arms.values()) == 3 * 2001
    assert max(arms, key=lambda arm: arms[arm]["selections"]) == "scarf"
    assert changed["visibility"][0] > changed["visibility"][2]
    assert (arms["umbrella"]["active"], arms["socks"]["active"]) == (True, False)


def test_the_mail_guide(follow, linked, tmp_path):
    follow("guides/mail.md")
    arms = linked.wait_for_totals("newsletter", selections=1000, wins=1)
    settings = linked.ok("GET", path_of("newsletter"))["settings"]["arms"]
    (subject,) = [settings[arm]["payload"] for arm in arms if arms[arm]["wins"]]
    assert (tmp_path / "outbox/reader-0").read_text().startswith(f"Subject: {subject}\n")
