import numpy as np
import pytest
from scipy.stats import binomtest

from benchmarks.coverage import ARMS, PROBLEMS, measure, simulated_log
from stream_ts import Engine
from stream_ts.errors import StreamTsError
from stream_ts.events.messages import Experiment
from stream_ts.offline.evaluation.learner import learning
from stream_ts.offline.evaluation.report import ESTIMATORS, evaluate
from stream_ts.offline.evaluation.target import one_arm, uniform
from stream_ts.offline.evaluation.trials import TRIAL, Trials

RATES = PROBLEMS["10% to 50%"]


def trials_of(arms, rewards, propensities, offers=((0, 1),), segments=(None,), **columns):
    rows = np.zeros(len(arms), TRIAL)
    count = np.arange(len(arms))
    given = {"arm": arms, "reward": rewards, "propensity": propensities, "weight": 1, "count": 1}
    for name, column in ({"line": count, "decision": count} | given | columns).items():
        rows[name] = column
    return Trials(rows, ARMS[: max(map(max, offers)) + 1], list(offers), list(segments))


def drawn(chance_of_second, rates, seed=0, **columns):
    """Two arms. `rates` has each arm's rate on each row."""
    random, count = np.random.default_rng(seed), len(chance_of_second)
    second = random.random(count) < chance_of_second
    rewards = random.random(count) < np.where(second, rates[1], rates[0])
    return trials_of(
        second, rewards, np.where(second, chance_of_second, 1 - chance_of_second), **columns
    )


def test_figures_match_a_calculation_by_hand():
    report = evaluate(uniform(trials_of([0, 0, 1, 1], [1, 0, 3, 0], [0.5, 0.5, 0.25, 0.125])))
    assert report["logged"] == 1
    assert report["ips"]["value"] == pytest.approx((1 + 2 * 3) / 4)
    assert report["snips"]["value"] == pytest.approx((1 + 2 * 3) / 8)
    assert report["ess"] == pytest.approx(8**2 / (1 + 1 + 4 + 16))


@pytest.mark.parametrize("wins", [0, 3, 150])
def test_with_equal_weights_the_interval_is_wilsons(wins):
    report = evaluate(uniform(trials_of(np.arange(200) % 2, np.arange(200) < wins, 0.5)))
    wilson = binomtest(wins, 200).proportion_ci(method="wilson")
    assert (report["snips"]["low"], report["snips"]["high"]) == pytest.approx(wilson, abs=1e-7)


def test_estimates_hold_when_rates_and_shares_drift_together():
    late = np.arange(40_000) >= 20_000
    rate = np.where(late, 0.5, 0.1)
    report = evaluate(one_arm(drawn(np.where(late, 0.9, 0.1), (rate, rate)), "1"))
    assert report["arms"]["1"]["reward"] / report["arms"]["1"]["rows"] > 0.44
    assert report["reliable"]
    for key in ESTIMATORS:
        assert report[key]["value"] == pytest.approx(0.3, abs=0.012)


def test_the_reward_model_narrows_the_interval_when_segments_differ():
    segment = np.arange(5000) % 2
    rate = np.where(segment, 0.95, 0.05)
    trials = drawn(np.full(5000, 0.1), (rate, rate), segment=segment, segments="st")
    report = evaluate(one_arm(trials, "1"))
    robust, plain = report["dr"], report["snips"]
    assert robust["low"] < 0.5 < robust["high"]
    assert robust["high"] - robust["low"] < 0.7 * (plain["high"] - plain["low"])


def test_uniform_is_over_each_rows_own_offer():
    offers = [(0, 1), (0, 1, 2, 3)]
    trials = trials_of([0, 3], [1, 1], [0.5, 0.5], offers, offer=[0, 1])
    assert uniform(trials).weights.tolist() == [1, 0.5]
    only = one_arm(trials, "3")
    assert only.weights.tolist() == [2]
    assert "left out 1 rows" in only.trials.notes[0]


def test_a_sampled_row_stands_for_those_dropped():
    trials = trials_of([0, 1, 0], [1, 1, 0], 0.5, weight=[1, 1, 8])
    report = evaluate(uniform(trials))
    assert report["logged"] == pytest.approx(0.2) == report["ips"]["value"]


def test_positions_that_win_together_count_as_one_in_the_interval():
    wins = np.arange(2000) % 10 == 0
    single = evaluate(uniform(trials_of(np.arange(2000) % 2, wins, 0.5)))["snips"]
    decision, position = np.divmod(np.arange(4000), 2)
    doubled = trials_of(position, wins.repeat(2), 0.5, decision=decision, position=position)
    assert evaluate(uniform(doubled))["snips"] == pytest.approx(single, abs=1e-3)


@pytest.mark.parametrize(
    ("chance", "stated", "words"),
    [
        (np.full(4000, 0.005), None, "a few heavy rows"),
        (np.where(np.arange(4000) < 2000, 0.5, 1e-9), None, "all but stopped showing"),
        (np.full(4000, 0.5), 0.25, "do not fit the log"),
    ],
)
def test_a_weak_estimate_is_marked_in_words(chance, stated, words):
    trials = drawn(chance, (0.3, 0.3))
    if stated:
        trials.rows["propensity"] = stated
    report = evaluate(one_arm(trials, "1"))
    assert not report["reliable"]
    assert words in " ".join(report["warnings"])


def test_intervals_cover_the_truth_on_the_engines_own_logs_without_a_floor():
    found = measure(RATES, 0.0, runs=100, length=2000)
    assert min(found["uniform"][:3]) >= 0.9
    assert min(found["best arm"][:3]) >= 0.9
    assert found["best arm"][3] <= 0.1  # In a few logs the learner finds it late.
    assert found["worst arm"][3] == 1


def live_mean(seed, length):
    """What the engine earns when it really chooses, and sees every reward."""
    engine, luck, name = Engine(), np.random.default_rng(seed), {"experiment": "x"}
    engine.process([{"type": "experiment", "arms": ARMS, "trial": "reward", "seed": seed, **name}])
    earned = 0
    for id in range(length):
        arm = engine.process([{"type": "request", "id": id, **name}])[0]["arm"]
        earned += RATES[int(arm)]
        won = bool(luck.random() < RATES[int(arm)])
        engine.process([{"type": "reward", "arm": arm, "value": won, **name}])
    return earned / length


def test_a_learning_policy_is_scored_as_it_would_do_live_though_the_log_favours_the_worst_arm():
    targets = [
        learning(
            simulated_log(RATES, None, 1500, seed), Experiment(experiment="x", arms=ARMS, seed=seed)
        )
        for seed in range(80)
    ]
    reports = list(map(evaluate, targets))
    assert np.mean([report["learned_from"] for report in reports]) == pytest.approx(150, abs=4)
    truth = np.mean([live_mean(seed, 150) for seed in range(150)])
    assert truth > RATES.mean() + 0.08
    for key in ESTIMATORS:
        assert np.mean([report[key]["value"] for report in reports]) == pytest.approx(
            truth, abs=0.015
        )


def test_a_learning_policy_learns_each_segment_and_keeps_to_the_eligible_arms():
    segment = np.arange(4000) % 2
    rates = np.where(segment, 0.1, 0.7), np.where(segment, 0.7, 0.1)
    trials = drawn(np.full(4000, 0.5), rates, segment=segment, segments="st", offers=[(0, 1), (0,)])
    trials.rows[-100:][["offer", "arm", "propensity"]] = 1, 0, 1
    target = learning(trials, Experiment(experiment="x", arms=["0", "1"]))
    assert (target.picks[:-100] == segment[:-100]).mean() > 0.95
    assert not target.picks[-100:].any()


def test_a_learning_policy_fills_slates():
    random = np.random.default_rng(0)
    arms = np.concatenate([random.permutation(5)[:2] for _ in range(3000)])
    decision, position = np.divmod(np.arange(6000), 2)
    rewards = random.random(6000) < RATES[arms]
    trials = trials_of(arms, rewards, 0.2, [range(5)], decision=decision, position=position)
    target = learning(trials, Experiment(experiment="x", arms=ARMS))
    assert (target.picks[::2] != target.picks[1::2]).all()
    assert 0.4 < evaluate(target)["dr"]["value"] < 0.48


def test_a_reward_that_the_policy_cannot_take_is_named():
    trials = trials_of([0, 1] * 20, 2.5, 0.5)
    with pytest.raises(StreamTsError, match=r'line \d+: .*reward = "fraction" or "amount"'):
        learning(trials, Experiment(experiment="x", arms=["0", "1"]))


def test_one_freak_propensity_does_not_stop_the_policy_learning():
    trials = drawn(np.full(2000, 0.5), (0.1, 0.5))
    trials.rows["propensity"][7] = 1e-6
    target = learning(trials, Experiment(experiment="x", arms=["0", "1"]))
    assert target.learned_from == pytest.approx(1000, abs=80)
