"""The rules and the dashboard's queries on made-up series, by `promtool test rules`."""

import math

import pytest
import yaml

from tests.deploy.programs import ALERTS, DEPLOY, RULE_FILES, panel_queries, promtool

ARM = 'experiment="home",arm="red"'
SELECTIONS, WINS = f"stream_ts_selections_total{{{ARM}}}", f"stream_ts_wins_total{{{ARM}}}"
READ = 'stream_ts_events_read_total{partition="0"}'
APPLIED, REJECTED, UNMATCHED = (
    f'stream_ts_events_total{{partition="0",outcome="{outcome}"}}'
    for outcome in ("applied", "rejected", "unmatched")
)
LAG = 'stream_ts_lag_records{topic="events",partition="0"}'
WATERMARK = 'stream_ts_watermark_lag_seconds{partition="0"}'
LEFT_OUT = 'stream_ts_experiments_left_out{partition="0"}'
SAVED, SPARE_UP = "stream_ts_last_save_timestamp_seconds{}", 'up{instance="spare"}'
PAUSED = 'stream_ts_learning{experiment="home",state="paused"}'
CONCLUDED = 'stream_ts_learning{experiment="home",state="concluded"}'
WINNER = 'stream_ts_verdict{experiment="home",verdict="winner"}'
STOPPED, MISSED = (
    f'stream_ts_warning{{experiment="home",code="{code}"}}'
    for code in ("rewards_stopped", "rewards_missed")
)

# A gauge's value, or what a counter gains, in each minute.
HEALTHY = {
    "up{}": 1,
    SPARE_UP: 1,
    "stream_ts_ready{}": 1,
    "stream_ts_partitions{}": 1,
    SAVED: lambda minute: 60 * minute - 1,
    WATERMARK: 2,
    LAG: lambda minute: 3000 * (minute % 2),
    LEFT_OUT: 0,
    READ: 10_105,
    APPLIED: 10_100,
    REJECTED: 3,
    UNMATCHED: 2,
    SELECTIONS: 10_000,
    WINS: 100,
    **dict.fromkeys((PAUSED, CONCLUDED, WINNER), 0),
    **dict.fromkeys((STOPPED, MISSED)),
}
FAULT_STARTS, FAULT_ENDS, LAST = 20, 45, 60
NO_REWARDS = {WINS: 0, UNMATCHED: 0}
FAULTS = {
    "StreamTsNoWorker": dict.fromkeys(HEALTHY),  # DNS forgets a container that has stopped.
    "StreamTsWorkerDown": {SPARE_UP: 0},
    "StreamTsWorkerStalled": {SAVED: 60 * FAULT_STARTS},
    "StreamTsWorkerNotReady": {"stream_ts_ready{}": 0, SAVED: 60 * FAULT_STARTS},
    "StreamTsPartitionsUnseen": {"stream_ts_partitions{}": 2},
    "StreamTsWindowsNotClosing": {WATERMARK: math.inf},
    "StreamTsLagGrowing": {LAG: lambda minute: 5000 * minute},
    "StreamTsExperimentsLeftOut": {LEFT_OUT: 4},
    "StreamTsRejectsRising": {REJECTED: 50},
    "StreamTsUnmatchedRising": {UNMATCHED: 30},
    "StreamTsRewardsStopped": NO_REWARDS,
    "StreamTsLearningPaused": NO_REWARDS | {PAUSED: 1, STOPPED: 1},
    "StreamTsExperimentWarning": {MISSED: 1},
    "StreamTsVerdictReached": {WINNER: 1},
}


def series(name, values, instance="a"):
    labels = 'job="stream-ts",' + ("" if "instance=" in name else f'instance="{instance}",')
    words = ("stale" if value is None else str(value) for value in values)
    return {"series": name.replace("{", "{" + labels), "values": " ".join(words)}


def story(healthy, fault):
    for name, usual in healthy.items():
        values, total = [], 0
        for minute in range(LAST + 1):
            value = fault.get(name, usual) if FAULT_STARTS <= minute < FAULT_ENDS else usual
            value = value(minute) if callable(value) else value
            if "_total" in name and value is not None:
                value = total = total + value
            values.append(value)
        yield series(name, values)


def expect(expr, at, *samples):
    found = [{"labels": labels, "value": value} for labels, value in samples]
    return {"expr": expr, "eval_time": at, "exp_samples": found}


def firing(minute, *alerts):
    """These alerts, and no others."""
    expr = 'count by (alertname) (ALERTS{alertstate="firing"})'
    return expect(expr, f"{minute}m", *((f'{{alertname="{name}"}}', 1) for name in alerts))


@pytest.fixture
def check(tmp_path):
    def run(inputs, expectations, interval="1m"):
        test = {"interval": interval, "input_series": inputs, "promql_expr_test": expectations}
        files = list(map(str, RULE_FILES))
        path = tmp_path / "test.yml"
        path.write_text(
            yaml.safe_dump({"rule_files": files, "evaluation_interval": interval, "tests": [test]})
        )
        promtool("test", "rules", path)

    return run


def test_prometheus_accepts_its_configuration():
    promtool("check", "config", DEPLOY / "prometheus/prometheus.yml")


@pytest.mark.parametrize("alert", sorted(ALERTS))
def test_an_alert_fires_alone_on_its_fault_and_clears_after_it(check, alert):
    expectations = [firing(FAULT_STARTS), firing(FAULT_ENDS - 1, alert), firing(LAST)]
    check(list(story(HEALTHY, FAULTS[alert])), expectations)


def test_an_experiment_that_was_never_rewarded_raises_the_alarm(check):
    check(list(story(HEALTHY | NO_REWARDS, {})), [firing(FAULT_STARTS, "StreamTsRewardsStopped")])


def test_concluding_an_experiment_ends_the_notice_of_its_verdict(check):
    check(list(story(HEALTHY, {WINNER: 1, CONCLUDED: 1})), [firing(FAULT_ENDS - 1)])


@pytest.mark.parametrize("selections", [0, 20])
def test_no_rewards_on_little_traffic_raise_no_alarm(check, selections):
    check(list(story(HEALTHY, {SELECTIONS: selections} | NO_REWARDS)), [firing(FAULT_ENDS - 1)])


STEPS = range(40)
STEADY = [1_000_000 + 1500 * step for step in STEPS]  # 100 a second, scraped every 15 s.
# What each of two workers exports, as a count moves from one to the other.
MOVES = {
    "both export it": (STEADY[:21] + [STEADY[20]] * 3 + [None], [None] * 20 + STEADY[20:]),
    "neither does": ([*STEADY[:20], None], [None] * 22 + STEADY[22:]),
    "the new owner misses a scrape": (
        STEADY[:15] + [STEADY[14]] * 25,
        [None] * 15 + STEADY[15:25] + [None] + STEADY[26:],
    ),
}


@pytest.mark.parametrize("move", MOVES)
def test_a_rebalance_neither_doubles_a_total_nor_makes_a_spike(check, move):
    panels = panel_queries("home", "1m")
    inputs = [
        series(name, values, instance)
        for name in (SELECTIONS, APPLIED, REJECTED)
        for instance, values in zip("ab", MOVES[move], strict=True)
    ]
    expectations = []
    for step in STEPS[8:]:
        (total,), at = panels["Selections"], f"{15 * step}s"
        expectations.append(expect(f"count({STEADY[step - 2]} <= {total})", at, ("{}", 1)))
        expectations.append(expect(f"{total} > {STEADY[step]}", at))
        for (rate,), lines in (panels["Selections a second"], 1), (panels["Events a second"], 2):
            expectations.append(expect(f"count(40 <= {rate} <= 150)", at, ("{}", lines)))
    check(inputs, expectations, "15s")


def test_a_count_that_is_repaired_downwards_makes_no_spike(check):
    (rate,) = panel_queries("home", "1m")["Selections a second"]
    repaired = STEADY[:20] + [value - 200_000 for value in STEADY[20:]]
    bounded = [expect(f"count(0 <= {rate} <= 101)", f"{15 * at}s", ("{}", 1)) for at in STEPS[8:]]
    check([series(SELECTIONS, repaired)], bounded, "15s")
