"""The rows that `evaluate` takes from a log of events are the tries that the engine counts."""

import json
import random
from pathlib import Path

import numpy as np
import pytest

from stream_ts.offline.evaluation.from_events import read_events
from stream_ts.offline.logs.log import Log
from stream_ts.offline.replay.replay import Replay

ARMS = ["a", "b", "7"]


def write(path, events):
    path.write_text("".join(json.dumps(event) + "\n" for event in events))
    return Log(path)


def unruly_events(seed, trial, export):
    """Few ids, so that rewards repeat, come early or late, and meet ids that are used again."""
    draw = random.Random(seed)

    def settings(name, **more):
        given = {"arms": ARMS, "trial": trial, "reward": "amount", "window": draw.choice([5, 9])}
        return {"type": "experiment", "experiment": name, **given, **more}

    yield from ([{"type": "export", "version": 1}] if export else [])
    yield from (settings("x", ts=0), settings("y", ts=0))
    for step in range(600):
        ts = step / 4 + (draw.randrange(8) if export else 0)
        shared = {"experiment": draw.choice("xxy"), "id": draw.randrange(12), "ts": ts}
        arms = draw.sample([*ARMS, "new"], draw.choice([1, 1, 2]))
        decision = {"type": "decision", "arm": arms[0], "propensity": 0.5, **shared}
        if len(arms) > 1:
            decision["slate"] = [{"arm": arm, "propensity": 0.5} for arm in arms]
        named = draw.choice([{}, {"arm": arms[0]}])
        kind = draw.random()
        if step % 200 == 199:
            yield settings("x", arms=["a", "new"], ts=ts)
        elif kind < 0.15:
            yield decision
        elif kind < 0.3:
            yield {"type": "request", "segment": draw.choice("st"), **shared}
            yield decision | {"answer": True}
        elif kind < 0.45:
            yield {"type": "impression", **named, **shared}
        elif kind < 0.97:
            yield {"type": "reward", "value": draw.choice([0, 1, 2.5, -1]), **named, **shared}
        else:
            yield {"type": "tick", "ts": step / 4}


@pytest.mark.parametrize("export", [False, True])
@pytest.mark.parametrize("trial", ["decision", "impression", "reward"])
def test_totals_equal_the_engines(tmp_path, trial, export):
    for seed in range(15):
        log = write(tmp_path / "log", unruly_events(seed, trial, export))
        replay = Replay(log.header)
        for stretch in log.stretches():
            replay.feed(stretch)
        model = replay.models()["x"]
        counts, trials = model.counts(), read_events(log, "x", include_open=True)
        rows = trials.rows

        def by_arm(values, arms=rows["arm"]):
            return np.bincount(arms, values, 4).tolist()

        assert trials.arms == model.arms
        assert counts["wins"].sum() > 5
        assert by_arm(rows["reward"] > 0) == counts["wins"].tolist(), seed
        assert by_arm(None) == (counts["wins"] + counts["losses"] + counts["pending"]).tolist()
        assert by_arm(rows["reward"]) == pytest.approx(model.evidence()["total"].tolist())


def decided(id, ts, **more):
    choice = {"arm": "a", "propensity": 0.5}
    return {"type": "decision", "experiment": "x", "id": id, "ts": ts, **choice, **more}


EXPERIMENT = {"type": "experiment", "experiment": "x", "arms": ARMS, "window": 10, "ts": 0}


def test_open_windows_are_left_out_whether_won_or_not(tmp_path):
    click = {"type": "click", "experiment": "x", "id": 2, "ts": 21}
    log = write(
        tmp_path / "log", [EXPERIMENT, decided(1, 1), decided(2, 20), decided(3, 20), click]
    )
    trials = read_events(log, None)
    assert (trials.rows["line"].tolist(), trials.doubts) == ([2], [])
    assert "last 2 rows" in trials.notes[0]
    trials = read_events(log, None, include_open=True)
    assert trials.rows["reward"].tolist() == [0, 1, 0]
    assert "still open" in trials.doubts[0]


def test_a_row_offers_the_arms_that_were_eligible_and_playing_then(tmp_path):
    request = {"type": "request", "experiment": "x", "id": 1, "eligible": [7, "a", "?"], "ts": 1}
    paused = EXPERIMENT | {"arms": {"a": {}, "b": {}, "7": {"paused": True}}, "ts": 2}
    events = [EXPERIMENT, request, decided(1, 1, answer=True), paused, decided(2, 3)]
    trials = read_events(write(tmp_path / "log", events), None)
    assert [trials.offers[offer] for offer in trials.rows["offer"]] == [(0, 2), (0, 1)]


def test_a_click_for_an_experiment_that_does_not_exist_is_named(tmp_path):
    click = {"type": "click", "experiment": "X", "id": 1, "ts": 2}
    trials = read_events(write(tmp_path / "log", [EXPERIMENT, decided(1, 1), click]), None)
    assert "line 3; the first:" in trials.notes[0]
    assert "'X'" in trials.notes[0]


@pytest.mark.parametrize("name", ["home", "slates", "loop"])
def test_totals_of_a_real_export_equal_those_of_status(name):
    export = Path(__file__).with_name("export-version-1.jsonl")
    counts = json.loads(export.with_suffix(".status.json").read_text())["counts"][name]
    trials = read_events(Log(export), name, include_open=True)
    for event in map(json.loads, export.read_text().splitlines()):
        if (event["type"], event.get("experiment")) == ("adjust", name):  # Counts, but no rows.
            for change in event["changes"]:
                counts[change["arm"]][1] -= change.get("wins", 0)
                counts[change["arm"]][2] -= change.get("losses", 0)
    for number, arm in enumerate(trials.arms):
        rewards = trials.rows["reward"][trials.rows["arm"] == number]
        _, wins, losses, pending = counts[arm]
        assert (len(rewards), rewards.sum()) == (wins + losses + pending, wins)


SHOP = EXPERIMENT | {"reward": "amount", "goals": ["purchase", "signup"], "sticky": True}


def paid(user, ts, value, goal="purchase", **more):
    payment = {"user": user, "goal": goal, "value": value, **more}
    return {"type": "reward", "experiment": "x", "ts": ts, **payment}


def test_rewards_by_user_sums_refunds_and_goals_count_as_in_the_report(tmp_path):
    events = [
        SHOP,
        paid("early", 0.5, 7),
        *(decided(user, 1, user=user) for user in ("early", "twice", "refunded", "signed")),
        decided("again", 2, user="twice"),
        *(paid("twice", 3, value, reward_id=id) for value, id in [(5, 1), (95, 2), (5, 1)]),
        paid("refunded", 3, 20),
        paid("refunded", 4, -20),
        paid("signed", 4, 1, "signup"),
        {"type": "tick", "ts": 99},
    ]
    log = write(tmp_path / "log", events)
    assert read_events(log, None).rows["reward"].tolist() == [0, 100, 0, 0]
    assert read_events(log, None, goal="purchase").rows["reward"].tolist() == [0, 100, 0, 0]
    assert read_events(log, None, goal="signup").rows["reward"].tolist() == [0, 0, 0, 1]


def test_only_tries_that_were_logged_since_the_reset_and_before_the_winner_are_rows(tmp_path):
    events = [
        EXPERIMENT,
        decided(1, 1),
        {"type": "reset", "experiment": "x", "ts": 2},
        decided(2, 3),
        {"type": "request", "experiment": "x", "id": 3, "ts": 4},
        EXPERIMENT | {"winner": "a", "ts": 5},
        decided(4, 6),
        {"type": "tick", "ts": 99},
    ]
    trials = read_events(write(tmp_path / "log", events), None)
    assert trials.rows["line"].tolist() == [4]
    assert "line 2: the experiment was reset" in " ".join(trials.notes)
    assert "line 5: their decisions are not in the log" in " ".join(trials.notes)
