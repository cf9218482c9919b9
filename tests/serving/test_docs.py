import json
import re
import subprocess
import sys

from stream_ts.kafka.connection import Connection
from stream_ts.kafka.security import Security
from stream_ts.local.services import READY_S
from tests.serving.install import Site
from tests.support import ROOT, environment, free_port


def test_the_examples_work_and_a_restart_loses_nothing(tmp_path, processes):
    kafka_port, port = free_port(), free_port()
    site = Site(Connection(f"127.0.0.1:{kafka_port}", security=Security()), port)
    page = (ROOT / "docs/serving.md").read_text()
    page = page.replace("localhost:8000", f"localhost:{port}").replace("9092", str(kafka_port))

    def blocks(language):
        return re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL)

    def output(*argv):
        done = subprocess.run(argv, env=environment(), capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def curl(block):
        answers = [json.loads(output("sh", "-c", line)) for line in block.splitlines()]
        assert not any("error" in answer for answer in answers), answers
        return answers

    def up():
        ports = "--kafka-port", kafka_port, "--port", port, "--worker-port", free_port()
        child = processes.start("up", "--data", tmp_path / "data", *ports)
        child.wait_until(lambda: "stream_ts is up" in child.output(), READY_S)
        return child

    first_steps, report, more_decisions = blocks("sh")
    install = up()
    _, decision, _ = curl(first_steps)
    assert decision | {"arm": "green", "logged": True} == json.loads(blocks("json")[0])
    unpaid, slate = curl(more_decisions)
    assert len(slate["slate"]) == 2
    assert install.stop() == 0

    install = up()
    site.wait_for_totals("home", selections=4, wins=1)
    assert curl(report)[0]["experiments"]["home"]["arms"][decision["arm"]]["wins"] == 1
    site.post("home", "reward", id=unpaid["id"])
    for script in blocks("python"):
        output(sys.executable, "-c", script)
    site.wait_for_totals("home", selections=7, wins=4)
    refused = site.call("POST", "/v1/experiments/home/decide", {"count": 0})
    assert refused.json == json.loads(blocks("json")[1])
    assert install.stop() == 0
