"""Features sharpen the doubly robust estimate, wherever they come from."""

import json

import numpy as np
import pytest

from tests.offline.logs import event, invoke, replayed, tick

ROWS = 3000


def visits(seed=0):
    """Arm a wins on phones, and b elsewhere. Each earns 0.5, and a choice by device earns 0.9."""
    random = np.random.default_rng(seed)
    for _ in range(ROWS):
        phone, arm = bool(random.random() < 0.5), "ab"[int(random.random() < 0.25)]
        won = int(random.random() < (0.9 if phone == (arm == "a") else 0.1))
        yield phone, arm, won, 0.75 if arm == "a" else 0.25, random.random()


def as_table():
    rows = (
        f"{arm},{won},{p},{'phone' if phone else 'pc'},{x}" for phone, arm, won, p, x in visits()
    )
    return "\n".join(["arm,click,prob,device,noise", *rows]), ["--features", "device,noise"]


def as_numbers():
    rows = (f"{arm},{won},{p},{(x + 2 * phone) * 1e6}" for phone, arm, won, p, x in visits())
    return "\n".join(["arm,click,prob,width", *rows]), ["--features", "width"]


def as_dsjson():
    """Only the actions have features."""

    def line(phone, arm, won, p, _):
        actions = [{"_tag": one, "f": {"fits": phone == (one == "a")}} for one in "ab"]
        label = {"_label_cost": -won, "_label_probability": p, "_labelIndex": "ab".index(arm)}
        return json.dumps(label | {"a": [1, 2], "c": {"_multi": actions}})

    return "\n".join(line(*visit) for visit in visits()), []


def as_events():
    events = [event("experiment", 0, arms=["a", "b"])]
    for id, (phone, arm, won, p, _) in enumerate(visits()):
        events.append(event("decision", id, id, arm=arm, propensity=p, features={"phone": phone}))
        events += [event("click", id, id)] * won
    return "\n".join(map(json.dumps, [*events, tick(2 * ROWS)])), []


def evaluated(path, *args):
    return json.loads(invoke("evaluate", path, "--json", *args).stdout)


def width(estimate):
    return estimate["high"] - estimate["low"]


LOGS = [as_table, as_numbers, as_dsjson, as_events]


@pytest.mark.parametrize("log", LOGS)
def test_features_narrow_the_interval(tmp_path, log):
    content, options = log()
    (tmp_path / "log").write_text(content)
    found = evaluated(tmp_path / "log", "--policy", "arm:b", *options)
    assert found["dr"]["low"] < 0.5 < found["dr"]["high"]
    assert width(found["dr"]) < 0.8 * width(found["snips"])


def test_a_useless_feature_changes_next_to_nothing(tmp_path):
    (tmp_path / "log").write_text(as_table()[0])
    plain = evaluated(tmp_path / "log", "--policy", "arm:b")["dr"]
    found = evaluated(tmp_path / "log", "--policy", "arm:b", "--features", "noise")["dr"]
    assert found == pytest.approx(plain, abs=0.003)


@pytest.mark.parametrize("log", [as_table, as_dsjson, as_events])
def test_a_contextual_policy_is_scored_on_its_choices_by_feature(tmp_path, log):
    content, options = log()
    (tmp_path / "log").write_text(content)
    (tmp_path / "p.toml").write_text('learner = "contextual"')
    found = evaluated(tmp_path / "log", "--policy", tmp_path / "p.toml", *options)
    assert 0.8 < found["dr"]["value"] < 0.92


def test_replay_with_features_reports_the_one_that_changes_the_choice(tmp_path):
    content, options = as_table()
    (tmp_path / "log").write_text(content)
    report = replayed(tmp_path / "log", *options)["experiments"]["table"]
    assert report["features"][0]["name"] == "device"
    said = invoke("replay", tmp_path / "log", *options, "--html", tmp_path / "page").stdout
    assert "share of requests: device (" in said
    assert "The best arm depends on the request" in (tmp_path / "page").read_text()
