"""Whatever passes validation can be applied, reported and checkpointed.

CI runs this file a second time with Numba's bounds checks on.
"""

import json
import random
from itertools import product
from pathlib import Path

import pytest

from stream_ts import Engine
from stream_ts.engine.routing import Records
from stream_ts.engine.shard import Shard
from stream_ts.events.codec import decode
from stream_ts.events.values import text
from stream_ts.kafka.model_check import checked
from stream_ts.model.chooser import Chooser
from stream_ts.model.report import arm_reports
from stream_ts.state.checkpoint import Writer, recover
from tests.engine.logs import counts, engine_with, event, figures, reasons, records_of, report, save

CASES = Path(__file__).with_name("events")
LEARNERS = ["adaptive", "textbook", "contextual"]
NAMES = ["a", "b", 2**64, -(10**40), 1e250, "é\u200d" * 100, "c"]
SHAPES = [0.001, 1, 1e13]
PRIORS = [[alpha, beta] for alpha in SHAPES for beta in SHAPES]
DURATIONS = [0.001, 1, "10m", "3650d"]
VALUES = [0, 1, 1, 1, 5e-324, 1e-200, 0.5, 1e15, -1e15, -5e-324]
COUNTS = [0, 1, -1, 10**15, -(10**15)]
MASSES = [0, 1, -1, 1e-300, 1e20, 1e45, -1e45]
FEATURES = [
    {},
    {"n": 1e308, "m": -5e-324, "t": ""},
    {"n": 0, "l": [1, "x", None], "o": {"p": True}},
]


def some(rng, **choices):
    return {name: rng.choice(values) for name, values in choices.items() if rng.random() < 0.4}


def settings(rng, learner):
    arms = [text(name) for name in rng.sample(NAMES, rng.randint(1, len(NAMES)))]
    own = {"prior": PRIORS, "value": [1e-12, 1e12], "paused": [True, False], "features": FEATURES}
    return {
        "learner": learner,
        "arms": {arm: some(rng, **own) for arm in arms} if rng.random() < 0.8 else NAMES,
        **some(rng, window=DURATIONS, half_life=DURATIONS, prior=PRIORS, exploration=[1e-4, 100]),
        **some(
            rng, trial=["impression", "reward"], floor=[1e-300, 0.1], seed=[-(2**63), 2**63 - 1]
        ),
        **some(rng, holdout=[{"arm": arms[0], "share": share} for share in (1e-300, 1 - 1e-16)]),
        **some(rng, sticky=[True, False], goals=[["g", 2**70], None], winner=[arms[0], None, None]),
        "reward": rng.choice(["binary", "fraction", "amount"]),
    }


def change(rng):
    evidence = {name: rng.choice(MASSES) for name in ("tries", "wins", "total", "squares")}
    counted = some(rng, selections=COUNTS, wins=COUNTS, losses=COUNTS, evidence=[evidence])
    return {"arm": rng.choice(NAMES), **counted, **some(rng, segment=NAMES[:3])}


def edge_log(seed, learner):
    rng, now = random.Random(seed), 0
    log = [event("experiment", arms=NAMES, learner=learner, ts=0)]
    for _ in range(150):
        now += rng.choice([0, 0, 0, 0.001, 0.001, 1.072, 600, 1e7])
        id, arm = {"id": rng.choice([*range(6), 10**30])}, {"arm": rng.choice(NAMES)}
        bids = {str(name): some(rng, value=[1e-12, 1e12], features=FEATURES) for name in NAMES[:3]}
        asked = some(
            rng, segment=NAMES[:3], user=NAMES[:3], features=FEATURES, candidates=[bids, None]
        )
        asked |= some(rng, eligible=[[], NAMES[:2], NAMES * 2, None])
        paid = some(
            rng, value=VALUES, user=NAMES[:3], goal=["g", 2**70], reward_id=NAMES, segment=NAMES[:3]
        )
        weighted = {
            10: event("request", **id, **asked, **some(rng, count=[1, 2, 64])),
            4: event("decision", **id, **arm, **asked, **some(rng, propensity=[5e-324, 1])),
            9: event("reward", **rng.choice([id, id | arm, arm, {}]), **paid),
            2: event("impression", **id),
            1.5: event("experiment", **settings(rng, learner)),
            1: event("adjust", id=len(log), changes=[change(rng) for _ in range(3)]),
            0.1: event("reset"),
            0.2: event("forget", user="a"),
        }
        log.append(rng.choices(list(weighted.values()), list(weighted))[0] | {"ts": now})
    return log


def assert_sound(engine):
    for name in engine.experiments.entries:
        model = checked(name, engine.model(name))
        for segment in (None, *model.segments):
            json.dumps(model.report(segment), allow_nan=False)
            if model.posteriors(segment)["scale"].any():
                assert all(
                    0 < slot.propensity <= 1
                    for slot in Chooser(model).choose("1", None, segment, 3).slate
                )
        json.dumps([model.history(), model.change_log()], allow_nan=False)


@pytest.mark.parametrize("learner", LEARNERS)
def test_settings_and_values_from_the_edges_of_their_ranges(learner, caplog):
    for seed in range(60):
        log, shard, changelog = edge_log(seed, learner), Shard("t", 0, 1), {}
        writer, restored = Writer(shard, "w", ()), Shard("t", 0, 1)
        for start in range(0, len(log), 38):
            records = records_of(log, start, start + 38)
            outputs = shard.take(records)
            assert outputs.decisions == restored.take(records).decisions, seed
            assert all(0 < (one.propensity or 1) <= 1 for one in outputs.decisions), seed
            assert "unforeseen" not in caplog.text, seed
            assert "x" in shard.engine.experiments.entries, seed
            assert_sound(shard.engine)
            save(writer, changelog)
            recover(restored := Shard("t", 0, 1), changelog)
            assert restored.engine.report() == shard.engine.report(), seed


def test_damaged_events_are_refused_and_never_raise(caplog):
    rng, shard = random.Random(0), Shard("t", 0, 1)
    sound = [json.dumps(one).encode() for one in edge_log(0, "textbook")]
    pieces = [
        b"",
        b'"',
        b"[",
        b"{",
        b"null",
        b"-",
        b"e999",
        b"\\ud800",
        b"\xff",
        b"9" * 5000,
        b"[" * 5000,
    ]
    raws = [sound[0]]
    for _ in range(5000):
        raw = rng.choice(sound)
        at = rng.randrange(len(raw))
        raws.append(raw[:at] + rng.choice(pieces) + raw[at + rng.choice([0, 1, 3]) :])
    shard.take(Records(range(len(raws)), [0] * len(raws), raws, len(raws)))
    ledger = shard.engine.ledger()
    assert ledger["rejected"] >= sum(isinstance(decode(raw), Exception) for raw in raws) > 1000
    assert ledger.pop("read") == sum(ledger.values()) == len(raws)
    assert "unforeseen" not in caplog.text
    assert_sound(shard.engine)


def replayed(name, **settings):
    """The engine after a reported log, a checkpoint and a restart."""
    log = [json.loads(line) for line in (CASES / f"{name}.jsonl").read_text().splitlines()]
    shard, changelog = Shard("t", 0, 1), {}
    assert reasons(shard.engine.process([log[0] | settings, *log[1:]])) == []
    save(Writer(shard, "w", ()), changelog)
    recover(restored := Shard("t", 0, 1), changelog)
    return restored.engine


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("name", sorted(path.stem for path in CASES.iterdir()))
def test_each_reported_log_gives_finite_figures(name, learner):
    assert_sound(replayed(name, learner=learner))


def test_each_reported_log_gives_its_right_result():
    def earned(name):
        return [figures(replayed(name), arm, "e")["reward_total"] for arm in "AB"]

    def warning(name):
        return report(replayed(name), "e")["warnings"][0]

    assert len(report(replayed("long-number-as-arm"), "ads")["arms"]) == 2
    assert counts(replayed("quoted-propensity"), "A", "e") == (1, 1, 0, 0)
    assert (earned("second-purchase"), earned("refund")) == ([100, 50], [0, 10])
    assert "'timestamp', which is ignored" in warning("timestamp-field")["message"]
    assert warning("two-arms-one-id")["code"] == "id_with_two_arms"


@pytest.mark.parametrize("learner", LEARNERS)
def test_a_win_that_has_all_but_faded_leaves_the_other_arms_apart(learner):
    engine = Engine()
    log = [event("experiment", arms=["a", "b"], trial="reward", half_life=1, learner=learner, ts=0)]
    log.append(event("reward", arm="a", segment="s", ts=0))
    for time in range(1, 1090):
        # The win's rate rounds to 0 before the win does only if the arm has many tries.
        for segment, paid in product("st", [0, 1] * 10):
            log.append(event("reward", arm="a", value=0, segment=segment, ts=time))
            log.append(event("reward", arm="b", value=paid, segment=segment, ts=time))
        log.append(event("request", id=time, segment="s", count=2, ts=time))
    made = engine.process(log)[1000:]
    assert min(one["propensity"] for one in made if one["arm"] == "b") > 0.9
    assert min(one["propensity"] for one in made) > 1e-6  # Nothing is drawn that had no chance.


def test_a_posterior_too_narrow_for_scipy_has_its_mean_for_an_interval():
    model = engine_with(["a"]).model("x")
    posteriors = model.posteriors()
    posteriors["alpha"], posteriors["beta"] = 2.6153918537446656e16, 1e19
    (arm,) = arm_reports(model.policy(), model.counts(), posteriors)
    assert [arm["low"], arm["high"]] == pytest.approx([arm["mean"]] * 2)
