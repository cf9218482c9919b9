import numpy as np
import pytest

from stream_ts import Engine, limits
from tests.engine.logs import counts, engine_with, event, reasons


def chosen(engine, start=0, **extras):
    outputs = engine.process(event("request", id=id, **extras) for id in range(start, start + 200))
    return {output["arm"] for output in outputs}


def test_an_arm_left_out_keeps_its_rewards_and_has_its_counts_when_it_returns():
    engine = engine_with()
    engine.process([event("decision", id="d", arm="a", segment="s")])
    engine.process([event("experiment", arms=["b", *range(40)]), event("click", id="d")])
    assert "a" not in chosen(engine) | chosen(engine, 200, segment="s", count=3)
    figures = engine.report()["experiments"]["x"]["arms"]["a"]
    assert (figures["wins"], figures["share"], figures["p_best"]) == (1, 0, 0)
    engine.process([event("experiment", arms=["a"])])
    assert counts(engine) == counts(engine, segment="s") == (1, 1, 0, 0)
    assert chosen(engine, 400) == {"a"}


def test_settings_that_were_overtaken_on_their_way_do_not_replace_newer_ones():
    engine = engine_with()
    engine.process([event("experiment", arms=["c"], ts=9), event("experiment", arms=["d"], ts=8)])
    assert engine.process([event("decision", id="d", arm="d")]) == []
    assert chosen(engine) == {"c"}


def test_only_eligible_arms_that_are_not_paused_are_chosen():
    engine = engine_with({"a": {}, "b": {"paused": True}, "1": {}, "d": {}})
    assert chosen(engine, eligible=["a", "b", 1, "unknown"]) == {"a", "1"}
    requests = [event("request", id="r", eligible=some) for some in ([], ["b"], ["unknown"])]
    assert reasons(engine.process(requests)) == ["no_eligible_arm"] * 3


def test_a_slate_is_as_long_as_the_eligible_arms_allow():
    (made,) = engine_with(["a", "b", "c"]).process([event("request", id=1, count=5)])
    assert sorted(slot["arm"] for slot in made["slate"]) == ["a", "b", "c"]
    assert made["slate"][0] == {"arm": made["arm"], "propensity": made["propensity"]}


def test_an_adjustment_applies_once_and_takes_no_count_below_zero():
    engine = engine_with(learner="textbook")
    add = event("adjust", id="seed", changes=[{"arm": "a", "wins": 30, "losses": 70, "segment": 1}])
    engine.process([add, add])
    figures = engine.report()["experiments"]["x"]["arms"]["a"]
    assert (figures["alpha"], figures["beta"]) == (31, 71)
    assert counts(engine) == counts(engine, segment="1") == (0, 30, 70, 0)
    engine.process([event("adjust", id="repair", changes=[{"arm": "a", "wins": -50}])])
    assert counts(engine) == (0, 0, 70, 0)


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"arms": []}, "arms"),
        ({"arms": [1, "1"]}, "more than once"),
        ({"windw": 5}, "windw"),
        ({"window": "soon"}, "window"),
        ({"half_life": 0}, "half_life"),
        ({"prior": [0, 1]}, "prior"),
        ({"floor": 0.6}, "0.5 or less"),
        ({"holdout": {"arm": "z", "share": 0.1}}, "holdout"),
        ({"choose_on_reward": True}, "trial"),
    ],
)
def test_bad_settings_are_refused_by_name_and_change_nothing(settings, named):
    engine = engine_with()
    before = engine.report()["experiments"]
    (reject,) = engine.process([event("experiment", **{"arms": ["a", "c"]} | settings)])
    assert named in reject["message"]
    assert engine.report()["experiments"] == before


def test_each_limit_refuses_by_name_and_leaves_the_rest_working(monkeypatch):
    for name, value in {"EXPERIMENTS": 2, "WINDOW_LENGTHS": 1}.items():
        monkeypatch.setattr(limits, name, value)
    engine = engine_with()
    outputs = engine.process(
        [
            *(event("experiment", name, arms=["a"]) for name in "yz"),
            event("experiment", arms=["a"], window=1),
            event("request", id="x" * limits.EVENT_BYTES),
        ]
    )
    too_many = [f"too_many_{what}" for what in ("experiments", "windows")]
    assert reasons(outputs) == [*too_many, "too_large"]
    assert chosen(engine) == {"a", "b"}


def test_a_refused_event_does_not_move_time():
    engine = engine_with()
    engine.process([event("decision", id=1, arm="a"), event("request", "unknown", id=1, ts=9e9)])
    assert reasons(engine.process([event("request", id=2, ts=1.7e12)])) == ["bad_time"]
    assert counts(engine) == (1, 0, 0, 1)


def test_times_may_be_iso_8601_and_values_numpy():
    engine = Engine()
    engine.process(
        [
            event("experiment", arms=np.array(["a"]), window="1h", ts="2026-01-01T00:00:00Z"),
            *(event("request", id=id) for id in np.arange(2)),
            event("reward", id=0, value=np.float64(1), ts="2026-01-01T01:59:00+01:00"),
            {"type": "tick", "ts": "2026-01-01 01:00"},
        ]
    )
    assert counts(engine) == (2, 1, 1, 0)
