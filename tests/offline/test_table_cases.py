"""Small files of the kinds that ad platforms, analytics tools and other bandits write."""

import json
from pathlib import Path

import pytest

from stream_ts.offline.simulation.counts import read_worlds
from tests.offline.logs import counts, invoke, replayed

CASES = Path(__file__).with_name("cases")


def case(name):
    (path,) = CASES.glob(f"{name}.*")
    return path


def arms(name, *args):
    return replayed(case(name), *args)["experiments"]["table"]["arms"]


def evaluated(path, policy, *args):
    return json.loads(invoke("evaluate", path, "--json", "--policy", policy, *args).stdout)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("sums-count", {"A": (1000, 50), "B": (1000, 200)}),
        ("sums-impr", {"Blue": (200, 20), "Red": (10000, 100)}),
        ("sums-parquet", {"A": (1000, 50), "B": (100, 20)}),
        ("ads-export", {"Blue": (1001, 22), "Red": (1000, 50)}),
        ("flat-rows", {"A": (1, 1), "B": (1, 0)}),
        ("impression-and-click-rows", {"A": (1, 1), "B": (1, 0)}),
        ("resent-event", {"A": (1, 1), "B": (1, 0)}),
        ("pdrop-replay", {"1": (500, 50), "2": (500, 50)}),
        ("action-zero", {"0": (1, 1), "1": (1, 0)}),
        ("wide", {"Ad 1": (3, 1), "Ad 2": (3, 0), "Ad 3": (3, 2)}),
    ],
)
def test_replay_counts_the_tries_and_wins(name, expected):
    settled = {arm: [tries, wins, tries - wins, 0] for arm, (tries, wins) in expected.items()}
    assert counts(replayed(case(name))) == {"table": settled}


@pytest.mark.parametrize(
    ("name", "best"),
    [("sums-count", "B"), ("sums-sessions", "B"), ("sums-impr", "Blue"), ("sums-parquet", "B")],
)
def test_sums_give_the_right_winner(name, best):
    assert arms(name)[best]["p_best"] > 0.95


def test_the_arm_that_leads_on_each_day_is_best_in_rows_and_in_sums(tmp_path):
    days = "2025-03-02,A,100,2\n2025-03-02,B,1900,57\n2025-03-01,A,1000,200\n2025-03-01,B,1000,220"
    (tmp_path / "sums.csv").write_text("date,arm,views,clicks\n" + days)
    for path in (case("simpson"), tmp_path / "sums.csv"):
        found = replayed(path)["experiments"]["table"]["arms"]
        assert found["B"]["p_best"] > found["A"]["p_best"]


def test_an_arm_that_never_sold_is_last_despite_one_large_order():
    shares = {name: arm["share"] for name, arm in arms("one-large-order").items()}
    assert shares["C"] < min(0.02, shares["A"], shares["B"])


def test_a_sampled_log_has_the_mean_of_the_whole():
    assert [arm["mean"] for arm in arms("pdrop-replay").values()] == pytest.approx(
        [0.1] * 2, abs=0.005
    )


def test_a_currency_sign_is_no_part_of_the_amount():
    found = evaluated(case("currency"), "uniform", "--even-split")["arms"]
    assert (found["A"]["reward"], found["B"]["reward"]) == (12.5, 0)


def test_pooled_experiments_are_kept_apart():
    assert set(counts(replayed(case("pooled-experiments")))) == {"checkout", "banner"}


@pytest.mark.parametrize(
    ("name", "period", "count"),
    [
        ("compact-hour", "2025-03-01..2025-03-02", "2"),
        ("date-and-hour", "2025-03-01T15:00..2025-03-01T16:00", "1"),
        ("sums-sessions", "2025-03-01..2025-03-02", "1,100"),
    ],
)
def test_a_period_is_left_out(name, period, count):
    assert f"Left out {count} " in invoke("replay", case(name), "--without", period).stderr


@pytest.mark.parametrize("name", ["wide", "sums-sessions"])
def test_a_period_that_the_tables_times_cannot_show_is_refused(name):
    period = "2025-03-01..2025-03-01T12:00"
    assert "--time" in invoke("replay", case(name), "--without", period, fails=True).stderr


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("pooled-tests", {"t1": (6000, [0.05, 0.05]), "t2": (6000, [0.01, 0.01])}),
        ("total-row", {"test": (2000, [0.02, 0.05])}),
        ("total-row-filtered", {"test": (2000, [0.02, 0.05])}),
        ("ads-export", {"test": (2001, [22 / 1001, 0.05])}),
        ("fraction-as-thousands", {"test": (100_000, [40 / 50_000, 12.375 / 50_000])}),
        ("fractional-conversions", {"test": (2000, [0.0045, 0.01237])}),
        ("blank-day", {"test": (2000, [0.05, 0.07])}),
        ("wide", {"test": (9, [1 / 3, 0, 2 / 3])}),
    ],
)
def test_simulate_takes_the_rates(name, expected):
    worlds = read_worlds(case(name))
    found = {test: (one.visitors, one.phases[0].rates[0].tolist()) for test, one in worlds.items()}
    assert found == {test: (n, pytest.approx(rates)) for test, (n, rates) in expected.items()}


def test_what_was_taken_ignored_and_left_out_is_said():
    said = []
    read_worlds(case("blank-day"), say=said.append)
    assert said == [
        "took 'arm' as the arm, 'clicks' as the reward, 'impressions' as the tries; ignored 'date'",
        "left out line 3: no tries",
    ]
    for command in (["replay"], ["evaluate", "--policy", "uniform", "--even-split"]):
        assert (
            "'Impr.' as the tries; ignored 'Ad state'"
            in invoke(*command, case("ads-export")).stderr
        )


@pytest.mark.parametrize(
    ("name", "args", "value", "reliable"),
    [
        ("round-robin-dr", ["arm:A"], 0.3, True),
        ("even-split", ["uniform", "--even-split"], 0.2, True),
        ("sums-count", ["arm:B", "--even-split"], 0.2, True),
        ("repeated-tag", ["arm:x"], 1, False),
    ],
)
def test_evaluate_gives_the_true_mean(name, args, value, reliable):
    found = evaluated(case(name), *args)
    assert (found["dr"]["value"], found["reliable"]) == (pytest.approx(value, abs=1e-3), reliable)


def test_propensities_of_one_are_said_not_to_fit():
    (warning,) = evaluated(case("propensity-one"), "uniform")["warnings"]
    assert warning.startswith("The propensities do not fit the log")


def test_sums_are_evaluated_as_the_tries_that_they_stand_for(tmp_path):
    (path := tmp_path / "sums.csv").write_text("variant,visitors,wins\nA,200,20\nB,200,60\n")
    rows, sums = (evaluated(one, "arm:B", "--even-split") for one in (case("even-split"), path))
    assert sums["snips"] == pytest.approx(rows["snips"])
    path.write_text("variant,visitors,wins\nA,2000000000,100\nB,2000000000,400\n")
    found = evaluated(path, "arm:B", "--even-split")
    assert found["rows"] == 4e9
    for key in ("ips", "snips", "dr"):
        assert [2e9 * end for end in found[key].values()] == pytest.approx([400, 363, 441], abs=2)


@pytest.mark.parametrize(("name", "args"), [("sums-impr", []), ("simpson", ["--propensity", ""])])
def test_a_split_that_was_not_even_is_marked(name, args):
    found = evaluated(case(name), "uniform", "--even-split", *args)
    assert found["warnings"][0].startswith("The split was not even")


def test_even_split_does_not_replace_a_logs_own_propensities():
    done = invoke("evaluate", case("simpson"), "--policy", "uniform", "--even-split", fails=True)
    assert "propensities of its own" in done.stderr
