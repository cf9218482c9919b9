"""With `trial = "impression"` and none sent, requests leave the posteriors where they are."""

from collections import Counter, defaultdict

import msgspec
import numpy as np
import pytest
from msgspec.structs import replace
from scipy import stats

from stream_ts.model.chooser import Chooser
from tests.bandit.helpers import engine_with, event

COUNTS = {
    "flat": [(0, 0)] * 6,
    "young": [(3, 20), (5, 22), (0, 9), (1, 2), (9, 60), (0, 30)],
    "narrow": [(4e9 + step * 4e4, 9.6e10) for step in range(6)],
    "narrow beside flat": [(3e10, 7e10), (0, 0), (3e10 + 1e5, 7e10), (30, 70), (1e9, 9e9), (0, 2)],
    "many": [(20 + arm % 13, 500) for arm in range(60)],
}
HOLDOUT = {"arm": "2", "share": 0.15}
SETTINGS = {
    "default": {},
    "floor": {"floor": 0.01},
    "holdout": {"holdout": HOLDOUT},
    "all": {"floor": 0.008, "holdout": HOLDOUT, "exploration": 0.3},
}
REQUESTS = {
    "plain": {},
    "eligible": {"eligible": ["0", "2", "5", "unknown"]},
    "holdout not eligible": {"eligible": ["0", "1", "4"], "count": 2},
    "segment": {"segment": "s"},
    "slate": {"count": 4},
    "all": {"segment": "s", "eligible": ["0", "1", "2", "4"], "count": 4},
}


def engine_for(counts, settings):
    rows = COUNTS[counts]
    return engine_with({"s": rows, "t": rows[::-1]}, trial="impression", **SETTINGS[settings])


def decide(engine, requests, **fields):
    return engine.process([event("request", id=id, **fields) for id in range(requests)])


def assert_frequencies_match(decisions):
    seen, logged = defaultdict(Counter), defaultdict(dict)
    for decision in decisions:
        for position, slot in enumerate(decision.get("slate", [decision])):
            seen[position][slot["arm"]] += 1
            logged[position][slot["arm"]] = slot["propensity"]
    for position, arms in seen.items():
        observed = np.array(list(arms.values()))
        expected = np.array([logged[position][arm] for arm in arms]) * len(decisions)
        assert expected.min() > 1e-5
        assert expected.sum() < 1.004 * len(decisions)
        common = expected >= 10
        left = len(decisions) - expected[common].sum()
        # The rare arms, unseen ones among them, are tested together.
        assert stats.poisson.sf(observed[~common].sum() - 1, max(left, 0) + 1) > 1e-6
        statistic = ((observed - expected)[common] ** 2 / expected[common]).sum()
        assert stats.chi2.sf(statistic, common.sum()) > 1e-6, (position, observed, expected)


@pytest.mark.parametrize("asked", REQUESTS)
@pytest.mark.parametrize("settings", SETTINGS)
@pytest.mark.parametrize("counts", COUNTS)
def test_logged_propensities_match_observed_frequencies(counts, settings, asked):
    assert_frequencies_match(decide(engine_for(counts, settings), 4000, **REQUESTS[asked]))


def test_the_frequency_check_notices_a_propensity_that_is_a_fifth_out():
    decisions = decide(engine_for("flat", "default"), 4000)
    for decision in decisions:
        decision["propensity"] *= {"0": 1.2, "1": 0.8}.get(decision["arm"], 1)
    with pytest.raises(AssertionError):
        assert_frequencies_match(decisions)


@pytest.mark.parametrize(("arms", "count"), [(10, 10), (100, 64), (1000, 5), (1000, 64)])
@pytest.mark.parametrize("record", [(0, 0), (40, 960), (4e9, 9.6e10)])
def test_equal_arms_have_equal_propensities_at_every_position(arms, count, record):
    engine = engine_with({None: [record] * arms}, trial="impression")
    (decision,) = decide(engine, 1, count=count)
    logged = [slot["propensity"] for slot in decision["slate"]]
    assert logged == pytest.approx([1 / arms] * count, rel=0.005)


@pytest.mark.parametrize("exploration", [0.25, 1, 4])
def test_slates_are_ranked_by_one_beta_draw_an_arm(exploration):
    shapes = (np.array(COUNTS["young"]) + 1) / exploration
    ranked = np.argsort(-np.random.default_rng(0).beta(*shapes.T, (100_000, len(shapes))))
    engine = engine_with(
        {None: COUNTS["young"]}, trial="impression", exploration=exploration, learner="textbook"
    )
    for decision in decide(engine, 20, count=3):
        for position, slot in enumerate(decision["slate"]):
            expected = (ranked[:, position] == int(slot["arm"])).mean()
            assert slot["propensity"] == pytest.approx(expected, abs=0.007)


@pytest.mark.parametrize("counts", COUNTS)
def test_kept_chances_are_those_worked_out_for_one_slate_whatever_was_asked_before(counts):
    engine, every_arm = engine_for(counts, "floor"), list(map(str, range(len(COUNTS[counts]))))
    for id, count in enumerate([2, 5, 3, 10, 2, 11, 6, 5]):
        engine.process([event("request", id=f"e{id}", eligible=["1", "3", "4"], count=count)])
        chooser = Chooser(engine.model("e"))
        (kept,) = engine.process([event("request", id=f"r{id}", count=count)])
        afresh = chooser.choose(f"r{id}", every_arm, count=count).slate
        assert [slot["arm"] for slot in kept["slate"]] == [slot.arm for slot in afresh]
        logged = [slot["propensity"] for slot in kept["slate"]]
        assert logged == pytest.approx([slot.propensity for slot in afresh], rel=1e-4)
        assert kept == msgspec.to_builtins(chooser.choose(f"r{id}", count=count))


def test_an_arm_that_only_the_floor_picks_logs_the_floor():
    engine = engine_with({None: [(9e10, 1e10), (0, 1e11)]}, trial="impression", floor=0.05)
    logged = {(one["arm"], one["propensity"]) for one in decide(engine, 500)}
    assert logged == {("0", 0.95), ("1", 0.05)}


@pytest.mark.parametrize("asked", ["plain", "eligible", "slate"])
def test_the_holdout_gets_its_share_and_its_arm(asked):
    held = [
        d for d in decide(engine_for("young", "all"), 5000, **REQUESTS[asked]) if "holdout" in d
    ]
    assert {decision["arm"] for decision in held} == {HOLDOUT["arm"]}
    assert stats.binomtest(len(held), 5000, HOLDOUT["share"]).pvalue > 1e-4


@pytest.mark.parametrize("asked", [*REQUESTS.values(), {"segment": "new"}, {"count": 1}])
@pytest.mark.parametrize("counts", ["young", "many"])
def test_a_chooser_picks_as_the_engine_does(counts, asked):
    engine = engine_for(counts, "all")
    decide(engine, 1)
    chooser = Chooser(engine.model("e"))
    picked = [replace(chooser.choose(str(id), **asked), eligible=None) for id in range(1, 200)]
    assert msgspec.to_builtins(picked) == decide(engine, 200, **asked)[1:]
