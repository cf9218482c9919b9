import random
from collections import Counter

import pytest

from stream_ts import limits
from tests.engine.logs import counts, engine_with, event, reasons

LATER = {"type": "tick", "ts": 10_000}


def decision(id=1, arm="a", **fields):
    return event("decision", id=id, arm=arm, **fields)


def ledger(engine):
    return {name: count for name, count in engine.ledger().items() if count and name != "read"}


@pytest.mark.parametrize("seed", range(10))
def test_counts_match_a_plain_recount(seed):
    rng, window = random.Random(seed), 50
    shown = {id: (rng.randrange(5000), rng.choice("ab")) for id in range(3000)}
    clicks = [
        (id, shown[id][0] + rng.randint(-70, 70) + 100) for id in rng.choices(range(3000), k=2000)
    ]
    log = [decision(id, arm, ts=time + 100) for id, (time, arm) in shown.items()]
    log += [event("click", id=id, ts=time) for id, time in clicks]
    engine = engine_with(window=window)
    engine.process([*sorted(log, key=lambda one: one["ts"]), LATER])

    in_time = [id for id, time in clicks if abs(time - 100 - shown[id][0]) < window]
    wins = Counter(shown[id][1] for id in set(in_time))
    for arm, tries in Counter(arm for _, arm in shown.values()).items():
        assert counts(engine, arm) == (tries, wins[arm], tries - wins[arm], 0)
    assert ledger(engine) == {
        "applied": 1 + len(shown) + len(set(in_time)),
        "duplicate": len(in_time) - len(set(in_time)),
        "unmatched": len(clicks) - len(in_time),
    }


def test_only_the_chosen_arms_counts_move():
    engine = engine_with()
    (made,) = engine.process([event("request", id=1)])
    engine.process([event("reward", id=1), LATER])
    assert made["propensity"] == 0.5
    assert counts(engine, made["arm"]) == (1, 1, 0, 0)
    assert counts(engine, "ab".replace(made["arm"], "")) == (0, 0, 0, 0)


@pytest.mark.parametrize("extras", [{}, {"count": 2, "segment": "s"}, {"eligible": ["b", "c"]}])
def test_a_repeated_request_gets_its_first_decision_and_is_no_new_trial(extras):
    engine = engine_with(["a", "b", "c"], holdout={"arm": "c", "share": 0.5})
    first = engine.process(event("request", id=id, **extras) for id in range(20))
    engine.process(event("reward", id=one["id"], arm=one["arm"]) for one in first)
    assert engine.process(event("request", id=str(id)) for id in range(20)) == first
    assert sum(counts(engine, arm)[0] for arm in "abc") == 20 * extras.get("count", 1)


def test_an_id_is_new_again_after_its_window_and_in_another_experiment():
    engine = engine_with(["a"], window=10)
    engine.process([event("experiment", "y", arms=["a"])])
    engine.process([event("request", id=1), event("request", "y", id=1)])
    engine.process([event("request", id=1, ts=10), event("click", id=1, ts=11)])
    assert counts(engine) == (2, 1, 1, 0)
    assert counts(engine, experiment="y") == (1, 0, 0, 1)


def test_7_and_text_7_are_one_id_and_07_is_another():
    engine = engine_with(["a"])
    engine.process(event("request", id=id) for id in (7, "7", 7.0, "07", 2**70, str(2**70)))
    assert counts(engine)[0] == 3


def test_a_value_of_0_is_no_win_and_does_not_block_one():
    engine = engine_with()
    engine.process([decision(), event("reward", id=1, value=0)])
    assert counts(engine) == (1, 0, 0, 1)
    engine.process([event("reward", id=1, value="1"), event("reward", id=1, value=True)])
    assert counts(engine) == (1, 1, 0, 0)
    assert ledger(engine) == {"applied": 4, "duplicate": 1}


def test_an_impression_may_come_before_its_decision_and_counts_once():
    engine = engine_with(trial="impression")
    seen = event("impression", id=1)
    engine.process([seen, decision(), seen, decision(2), LATER])
    assert counts(engine) == (2, 0, 1, 0)
    assert ledger(engine) == {"applied": 4, "duplicate": 1}


def test_a_reward_that_cannot_be_placed_is_refused():
    engine = engine_with(["a", "b", "c"])
    engine.process([decision(slate=[{"arm": "a"}, {"arm": "b"}]), decision(2)])
    rewards = [
        event("reward", id=1),
        event("reward", id=1, arm="c"),
        event("reward", id=2, arm="b"),
    ]
    outputs = engine.process([*rewards, event("reward")])
    assert reasons(outputs) == ["missing_arm", "wrong_arm", "wrong_arm", "missing_id"]
    assert [counts(engine, arm)[1] for arm in "abc"] == [0, 0, 0]


def test_rewards_as_trials_use_ids_only_to_remove_repeats():
    engine = engine_with(trial="reward", choose_on_reward=True)
    win, loss = event("reward", arm="a", id=1), event("reward", arm="a", value=0)
    outputs = engine.process([win, win, loss, loss])
    assert counts(engine)[1:] == (1, 2, 0)
    assert len({output["id"] for output in outputs}) == len(outputs) == 3
    assert ledger(engine) == {"applied": 4, "duplicate": 1}


def test_a_new_window_applies_to_new_decisions_only():
    engine = engine_with(window=100)
    engine.process([decision(1), event("experiment", arms=["a", "b"], window=5), decision(2)])
    engine.process([event("click", id=1, ts=50), event("click", id=2, ts=50)])
    assert counts(engine) == (2, 1, 1, 0)


def test_a_flood_of_orphan_rewards_is_refused_and_decisions_still_join():
    engine = engine_with()
    orphans = [event("click", id="same")] * (limits.WAITING_PER_ID + 1)
    assert reasons(engine.process(orphans)) == ["too_many_waiting"]
    engine.store.join(0)["waiting"] = limits.WAITING_PER_WINDOW - 1
    outputs = engine.process(event("click", id=id) for id in range(100))
    assert reasons(outputs) == ["too_many_waiting"] * 99
    assert engine.process([decision(500), event("click", id=500), decision("same")]) == []
    assert counts(engine) == (2, 2, 0, 0)


def test_closed_rows_are_used_again():
    engine = engine_with(window=1)
    engine.process(event("request", id=id, ts=id / 100) for id in range(20_000))
    assert engine.store.fields["touched_rows"] <= 101
