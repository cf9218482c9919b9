"""Choices, reports and state of a trained contextual experiment."""

from collections import Counter

import msgspec
import pytest

from stream_ts.engine.shard import Shard
from stream_ts.events.messages import Request
from stream_ts.model.reasons import reasons
from stream_ts.state.checkpoint import Writer, recover
from tests.contextual.site import LIKES, Site, hit_rate, visitor
from tests.engine.logs import records_of

PHONE = {"device": "phone", "age": 40}


@pytest.fixture
def site():
    site = Site()
    site.run(4000)
    return site


def test_the_logged_propensity_is_the_frequency_of_choice(site):
    site.configure(floor=0.02, holdout={"arm": "b", "share": 0.1}, exploration=4)
    site.run(1)
    choose = site.chooser().choose
    made = [choose(str(id), features={"device": "watch"}) for id in range(20_000)]
    counts = Counter((one.arm, one.propensity) for one in made)
    assert len(counts) == 3
    for (_, propensity), count in counts.items():
        assert count / len(made) == pytest.approx(propensity, abs=0.01)


def test_a_client_chooses_as_the_worker_does(site):
    """Clicks take time here, so no try is learned from between a model and the next decision."""
    site.run(1000, delay=60)
    for id in range(50):
        features, candidates = visitor(site.chance), {"a": {"value": 2.0}, "b": {}, "c": {}}
        chooser = site.chooser()
        (made,) = site.send("request", id=f"r{id}", features=features, candidates=candidates)
        offered = msgspec.convert(site.log[-1], Request).candidates
        own = chooser.choose(f"r{id}", features=features, candidates=offered)
        assert own.arm == made["arm"]
        assert own.propensity == pytest.approx(made["propensity"], abs=0.001)


def test_bids_and_eligibility_hold(site):
    def arm(**fields):
        site.now += 1
        return site.send("request", id=site.now, features=PHONE, **fields)[0]["arm"]

    assert arm() == "a"
    assert arm(candidates={"a": {}, "b": {"value": 20}}) == "b"
    assert arm(eligible=["c"]) == "c"


def test_a_prior_and_exploration_are_obeyed(site):
    site.configure(exploration=100)
    assert hit_rate(site.run(300), last=300) < 0.85
    site.configure(exploration=None, arms={"a": {}, "b": {}, "c": {"prior": [6e5, 4e5]}})
    assert hit_rate(site.run(30), lambda _: "c", 30) > 0.9


def test_a_new_prior_keeps_what_was_learned_of_features(site):
    site.configure(prior=[1, 4])
    assert hit_rate(site.run(100), last=100) > 0.85


def test_the_report_ranks_features_and_shows_where_each_arm_wins(site):
    report = site.report()
    device, *others = report["features"]
    assert (device["name"], device["kind"], device["of"]) == ("device", "category", "request")
    assert device["importance"] == pytest.approx(2 / 3, abs=0.12)
    assert all(other["importance"] < 0.1 for other in others)
    assert {one["value"]: one["arm"] for one in device["values"]} == LIKES
    for arm in report["arms"].values():
        assert arm["share"] == pytest.approx(1 / 3, abs=0.1)
        assert 0.1 < arm["mean"] < arm["wins"] / arm["selections"]


def test_the_report_cuts_a_number_into_ranges():
    site = Site(arms=["young", "old"])
    site.run(2000, lambda features, arm: 0.1 + 0.4 * ((features["age"] < 49) == (arm == "young")))
    first, *_, last = site.report()["features"][0]["values"]
    assert (first["arm"], last["arm"]) == ("young", "old")
    assert 18 <= float(first["value"].split(" to ")[0]) < 20


def test_the_text_of_a_rare_value_is_not_kept(site):
    site.run(
        1000, visitor=lambda chance: visitor(chance) | {"mail": f"{chance.random()}@example.com"}
    )
    weights = site.engine.model("x").packed_weights
    assert b"tablet" in weights and b"example.com" not in weights


def test_reasons_name_the_feature_that_moved_a_decision(site):
    chooser, found = site.chooser(), []
    for device, arm in LIKES.items():
        request = Request("x", "r", features=PHONE | {"device": device})
        found += reasons(chooser, request, arm, chooser.model.policy(), chooser.model.posteriors())[
            :1
        ]
    assert {one["name"] for one in found} == {"device"}
    assert min(one["share_without"] for one in found) < 0.4


def test_a_restart_changes_no_decision_and_late_clicks_find_their_features():
    site = Site(window="6h")
    seen = site.run(5000, delay=600)
    shard, changelog, decisions = Shard("t", 0, 1), {}, []
    for start in range(0, len(site.log), 1500):
        decisions += shard.take(records_of(site.log, start, start + 1500)).decisions
        for records in Writer(shard, str(start), changelog).take():
            changelog |= records
        changelog = {key: value for key, value in changelog.items() if value is not None}
        recover(shard := Shard("t", 0, 1), changelog)
    assert [(one.arm, one.propensity) for one in decisions] == [
        (made["arm"], made["propensity"]) for _, made in seen
    ]
    assert shard.engine.model("x").packed_weights == site.engine.model("x").packed_weights
    assert hit_rate(seen) > 0.8


def test_features_past_a_limit_are_rejected_under_any_learner():
    for learner in ("contextual", "textbook"):
        (reject,) = Site(learner=learner).send("request", id=1, features={"x": [0.5] * 3000})
        assert reject["reason"] == "bad_features"
