"""Reset, delete, winners, revisions, folding, history, and moving to another engine."""

import pytest

from stream_ts import Engine, limits
from stream_ts.engine.shard import Shard
from stream_ts.state.checkpoint import Writer
from stream_ts.state.parts import carry_over, put_in, take_apart
from tests.engine.logs import (
    counts,
    engine_with,
    event,
    mixed_log,
    reasons,
    records_of,
    report,
    save,
)

HOUR, DAY = 3600, 86_400


def codes(engine):
    return [warning["code"] for warning in report(engine)["warnings"]]


@pytest.mark.parametrize(
    "ending", [[event("reset")], [event("delete"), event("experiment", arms=["a"])]]
)
def test_after_a_reset_or_a_delete_earlier_decisions_are_gone(ending):
    engine = engine_with(["a"])
    others = [
        event("experiment", "y", arms=["a"]),
        *(event("request", "y", id=id) for id in range(99)),
    ]
    engine.process([*others, event("request", id=1), event("request", id=2), *ending])
    engine.process([event("click", id=1), {"type": "tick", "ts": 9999}])
    assert (counts(engine), engine.ledger()["unmatched"]) == ((0, 0, 0, 0), 1)
    assert counts(engine, experiment="y") == (99, 0, 99, 0)


def test_a_delete_frees_memory_and_the_changelog():
    log = [event("experiment", arms=list(range(500)), window="7d", ts=0)]
    log += [event("request", id=id, segment=id % 20, ts=1) for id in range(20_000)]
    log += [event("delete", ts=2)]
    shard, changelog = Shard("t", 0, 1), {}
    writer = Writer(shard, "w", ())
    shard.take(records_of(log, 0, -1))
    full = save(writer, changelog)
    shard.take(records_of(log, len(log) - 1))
    save(writer, changelog)
    assert sum(map(len, changelog.values())) < full / 500
    assert (shard.engine.open_count, shard.engine.removed_models()) == (0, ["x"])


def test_experiments_that_come_and_go_use_the_same_places():
    engine = Engine()
    for name in range(300):
        engine.process(
            [
                event("experiment", name, arms=["a"]),
                event("request", name, id=1),
                event("delete", name),
            ]
        )
    assert len(engine.experiments.numbered) == 1


def test_a_winner_gets_everyone_and_the_report_stays():
    settings = {"arms": ["a", "b"], "holdout": {"arm": "a", "share": 0.5}, "sticky": True}
    engine = engine_with(**settings)
    engine.process(event("request", id=id, user=id) for id in range(100))
    before = counts(engine), counts(engine, "b"), report(engine)["lift"]
    engine.process([event("experiment", **settings, winner="b")])
    made = engine.process(event("request", id=f"n{id}", user=id) for id in range(100))
    engine.process(event("click", id=f"n{id}") for id in range(100))
    assert {(one["arm"], one["propensity"], one.get("holdout")) for one in made} == {("b", 1, None)}
    assert (counts(engine), counts(engine, "b"), report(engine)["lift"]) == before
    assert report(engine)["learning"] == "concluded"


def test_taking_a_holdout_away_and_restoring_it_keeps_the_lift():
    held = event("experiment", arms=["a", "b"], holdout={"arm": "a", "share": 0.5})
    engine = Engine()
    engine.process([held, *(event("request", id=id) for id in range(100))])
    lift = report(engine)["lift"]
    engine.process([event("experiment", arms=["a", "b"]), event("request", id="x"), held])
    assert report(engine)["lift"] == lift


def test_a_change_that_rests_on_an_old_revision_is_refused_and_changes_are_logged():
    engine = engine_with()
    revision = engine.model("x").revision
    edit = event(
        "experiment", arms={"a": {"paused": True}}, if_revision=revision, author="ops", id="e"
    )
    late = event("experiment", arms=["z"], if_revision=revision)
    created = event("experiment", arms=["z"], if_revision="none")
    assert reasons(engine.process([edit, edit, late, created])) == ["conflict"] * 2
    _, change = engine.model("x").change_log()["changes"]
    assert (change["author"], change["kind"]) == ("ops", "update")
    assert change["settings"] == [
        {"setting": "arms.a.paused", "before": False, "after": True},
        {"setting": "arms.b", "before": {}, "after": None},
    ]


def test_an_experiment_that_rotates_its_arms_stays_level_and_keeps_its_totals():
    engine, sizes = Engine(), []
    for day in range(45):
        log = [
            event(
                "experiment",
                arms=list(range(30 * day, 30 * day + 300)),
                learner="textbook",
                ts=day * DAY,
            )
        ]
        log += [event("decision", id=id, arm=30 * day + id, segment=id) for id in range(240)]
        assert reasons(engine.process([*log, event("click", id=0)])) == []
        sizes.append(engine.experiments.find("x").bandit.arrays["cells"].nbytes)
    arms = [*report(engine)["arms"].values(), report(engine)["folded"]]
    assert [sum(arm[name] for arm in arms) for name in ("selections", "wins")] == [240 * 45, 45]
    assert sizes[-1] == sizes[30]
    assert len(report(engine)["arms"]) <= 600


def test_a_retired_arms_open_decision_is_not_paid_to_the_arm_that_takes_its_place():
    engine = engine_with(["old"], in_order=False, window=10)
    engine.process([event("decision", id=1, arm="old", ts=1)])
    for step in range(1, 4):
        engine.process(
            [event("experiment", arms=[f"{step}-{n}" for n in range(100)], window=10, ts=20 * step)]
        )
    engine.process([event("click", id=1, ts=2), {"type": "tick", "ts": 999}])
    assert {counts(engine, arm) for arm in report(engine)["arms"]} == {(0, 0, 0, 0)}
    assert report(engine)["folded"]["losses"] == 1


def test_past_the_limit_a_segment_is_answered_as_none_until_idle_ones_make_way(monkeypatch):
    monkeypatch.setattr(limits, "SEGMENTS", 3)
    engine = engine_with(["a"], in_order=False)
    made = engine.process(event("request", id=id, segment=id + 1, ts=1) for id in range(5))
    assert [one.get("segment") for one in made] == ["1", "2", "3", None, None]
    assert codes(engine) == ["too_many_segments"]
    engine.process([event("request", id="kept", segment=3, ts=15 * DAY)])
    engine.process(
        [
            event("request", id="new", segment="new", ts=15 * DAY),
            event("click", id="kept", ts=15 * DAY),
        ]
    )
    engine.process([{"type": "tick", "ts": 16 * DAY}])
    assert (report(engine)["segments"], codes(engine)) == (["3", "new"], [])
    assert (counts(engine), counts(engine, segment="3")) == ((7, 1, 6, 0), (2, 1, 1, 0))


def test_arms_can_be_added_when_segments_fill_the_limit(monkeypatch):
    monkeypatch.setattr(limits, "ARMS_TIMES_SEGMENTS", 20)
    engine = engine_with()
    engine.process(event("request", id=id, segment=f"s{id}", ts=id) for id in range(10))
    assert engine.process([event("experiment", arms=list("abcde"))]) == []
    assert report(engine)["segments"] == ["s6", "s7", "s8", "s9"]
    assert sum(counts(engine, arm)[0] for arm in "ab") == 10


def test_history_has_hours_for_two_days_and_days_for_three_months_and_adds_up():
    engine, end = engine_with(window="2h"), 400 * DAY
    times = [*range(0, end - 3 * DAY, 6 * HOUR), *range(end - 3 * DAY, end, 100)]
    for time in times:
        engine.process(
            [event("request", id=time, ts=time), event("click", id=time - 3700, ts=time)]
        )
    periods = engine.model("x").history()["periods"]
    for since, width in ((2 * DAY, HOUR), (92 * DAY, DAY)):
        assert (
            max(one["end"] - one["start"] for one in periods if one["end"] > end - since) <= width
        )
    assert len(periods) < 200
    for arm in "ab":
        for at, name in enumerate(("selections", "wins")):
            assert sum(one["arms"][arm][name] for one in periods) == counts(engine, arm)[at]
    assert all(
        sum(arm["p_best"] for arm in one["arms"].values()) == pytest.approx(1) for one in periods
    )


def test_a_repair_takes_its_stretch_out_of_the_history_and_the_lift():
    engine = engine_with(["a"], holdout={"arm": "a", "share": 0.5})
    engine.process(event("request", id=id, ts=id // 10 * HOUR) for id in range(30))
    changes = [{"arm": "a", "selections": -10, "losses": -10}]
    engine.process([event("adjust", id=1, changes=changes, without=[[HOUR, 2 * HOUR]])])
    periods, lift = engine.model("x").history()["periods"], report(engine)["lift"]
    assert [one["arms"]["a"]["selections"] for one in periods] == [10, 0, 10]
    assert lift["bandit"]["tries"] + lift["holdout"]["tries"] == 20


@pytest.mark.parametrize("seed", range(5))
def test_experiments_moved_to_another_engine_go_on_as_they_would_have(seed):
    log, first, second = mixed_log(seed, 1500), Engine(), Engine()
    first.process(log[:1000])
    put_in(second, *reversed([part for _, part in take_apart(first)]))
    carry_over(second, first.ledger(), first.watermark)
    rest = [*log[1000:], {"type": "tick", "ts": 9999}]
    assert first.process(rest) == second.process(rest)
    assert first.report() == second.report()


def test_a_wide_experiment_learns_from_slow_traffic():
    engine, shown = engine_with(list(map(str, range(10_000)))), []
    for id in range(60):
        (made,) = engine.process([event("request", id=id, eligible=["0", "1"], ts=100 * id)])
        engine.process([event("click", id=id, ts=100 * id + 1)] * (made["arm"] == "1"))
        shown.append(made["arm"])
    assert shown[30:].count("1") >= 28
