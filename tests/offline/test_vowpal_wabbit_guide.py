"""The guide for users of Vowpal Wabbit, followed step by step on real Kafka."""

import json
import random
import re
import subprocess
import sys

from tests.offline.logs import counts, invoke
from tests.support import ROOT, environment

GUIDE = (ROOT / "docs/guides/from-vowpal-wabbit.md").read_text()


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", GUIDE, re.DOTALL)


def decisions(count):
    """Coffee sells in the morning, and tea in the evening."""
    chance, drinks = random.Random(0), ["tea", "coffee"]
    for _ in range(count):
        time, index = chance.choice(["evening", "morning"]), chance.randrange(2)
        won = chance.random() < (0.8 if (time == "morning") == index else 0.2)
        context = {"user": {"time": time}, "_multi": [{"_tag": drink} for drink in drinks]}
        label = {"_label_cost": -won, "_label_probability": 0.5, "_labelIndex": index}
        yield json.dumps(label | {"a": [index + 1, 2 - index], "c": context})


def test_the_guide_leads_to_an_experiment_that_has_learned_from_the_log(
    connection, processes, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "decisions.json").write_text("\n".join(decisions(1000)))
    (tmp_path / "drinks.toml").write_text(*blocks("toml"))
    processes.worker(connection, "--partitions", 1)
    commands = [line.split()[1:] for block in blocks("sh") for line in block.splitlines()]
    said = [invoke(*words, connection=connection).stdout for words in commands + commands[-1:]]
    assert float(re.search(r"doubly robust +(\S+)", said[1])[1]) > 0.7
    status = json.loads(invoke("status", "--json", connection=connection).stdout)
    assert sum(arm[0] for arm in counts(status)["drinks"].values()) == 1000

    (program,) = blocks("python")
    both = program + program.replace("morning", "evening")
    printed = subprocess.check_output([sys.executable, "-c", both], env=environment(connection))
    assert printed.split() == [b"coffee", b"tea"]
