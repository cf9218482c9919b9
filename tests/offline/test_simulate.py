import json

import numpy as np
import pytest
from click.testing import CliRunner

from stream_ts.cli import main
from stream_ts.offline.simulation.counts import read_worlds
from stream_ts.offline.simulation.world import DELAYS, World
from tests.support import run

CLEAN = "test,arm,impressions,clicks\nt,a,2500,50\nt,b,1500,90\nu,a,1000,10\nu,c,1000,50\n"
SHORT = "--visitors", "4000", "--seeds", "4"


def invoke(*args):
    return CliRunner().invoke(main, ["simulate", *map(str, args)], catch_exceptions=False)


def policies(*args):
    result = invoke(*args, "--json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)["policies"]


def regret(policy):
    return policy["regret"]["mean"]


def saved(folder, text, name="table.csv"):
    (folder / name).write_text(text, newline="")
    return folder / name


def test_with_no_options_it_shows_regret_split_and_a_plot():
    shown = run("simulate").stdout
    for part in "stream_ts", "textbook Thompson", "epsilon-greedy", "arm 5", "Regret so far", "●":
        assert part in shown


def test_regret_and_reward_follow_from_the_split():
    found = policies("--rates", "red=10%,blue=0.3", *SHORT)
    for policy in found.values():
        assert regret(policy) == pytest.approx(0.2 * 4000 * policy["split"]["red"])
        assert regret(policy) + policy["reward"]["mean"] == pytest.approx(0.3 * 4000)
        assert policy["regret_curve"][-1] == pytest.approx(regret(policy))
    assert found["equal split"]["split"]["red"] == pytest.approx(0.5, abs=0.02)
    assert found["epsilon-greedy"]["split"]["red"] == pytest.approx(0.06, abs=0.02)
    assert found["stream_ts"]["split"]["red"] < 0.04


def test_a_seed_repeats_its_runs_and_another_does_not():
    assert policies(*SHORT) == policies(*SHORT) != policies(*SHORT, "--seed", 1)


@pytest.mark.parametrize(
    ("options", "reward"),
    [
        (("--trend", 4), 400 * 3 / np.log(4)),
        (("--sale", "5m..10m"), 500),
        (("--sale", "0..10m", "--sale-factor", 0.5), 300),
        (("--sale", "10m..9h", "--sale-factor", 100, "--drift", "7m"), 2200),
        (("--outage", "5m..10m"), 400),
    ],
)
def test_trends_and_sales_scale_every_arms_rate(options, reward):
    found = policies("--rates", "0.1,0.1", *SHORT, *options)
    assert found["equal split"]["reward"]["mean"] == pytest.approx(reward, rel=0.02)


def test_no_policy_hears_of_rewards_in_an_outage():
    found = policies("--rates", "a=0,b=1", *SHORT, "--outage", "0..1h")
    assert found["textbook Thompson"]["split"]["b"] == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize(
    ("option", "given"),
    [("--sale", "1h"), ("--sale", "2m..1m"), ("--outage", "1d..2d"), ("--trend", "nan")],
)
def test_a_change_that_cannot_happen_is_refused(option, given):
    result = invoke(*SHORT, option, given)
    assert result.exit_code != 0
    assert option in result.stderr


def test_the_engine_beats_textbook_sampling_on_late_clicks_with_churn():
    found = policies("--mean-delay", "30m", "--window", "3h", "--churn", "1h", "--seeds", 8)
    assert regret(found["stream_ts"]) < 0.8 * regret(found["textbook Thompson"])


def test_a_half_life_follows_drift():
    drifting = "--rates", "0.1,0.2,0.6", "--drift", "10m", "--visitors", 16_000, "--batch", 20
    found = policies(*drifting, "--half-life", "30s", "--seeds", 4)
    assert regret(found["stream_ts"]) < 0.5 * regret(found["textbook Thompson"])


def test_the_engine_learns_amounts_that_the_baselines_do_not_see():
    found = policies("--rates", "a=0.3,b=0.2", "--amounts", "b=50,a=10", *SHORT)
    assert found["stream_ts"]["split"]["b"] > 0.8 > 0.2 > found["textbook Thompson"]["split"]["b"]


def test_a_slate_earns_from_every_position():
    found = policies("--rates", "0.6,0.3,0.1", "--positions", "1,0.5", *SHORT)
    assert found["stream_ts"]["reward"]["mean"] == pytest.approx(4000 * 0.75, rel=0.02)


def test_rewards_after_the_window_teach_nothing_and_the_user_is_told():
    result = invoke("--rates", "0.1,0.9", "--mean-delay", "3650d", *SHORT, "--json")
    assert "100% of rewards come after the window" in result.stderr
    split = json.loads(result.stdout)["policies"]["stream_ts"]["split"]
    assert split["arm 1"] == pytest.approx(0.5, abs=0.1)


def test_a_file_gives_values_pauses_and_a_holdout_and_options_override_it(tmp_path):
    toml = """
        [experiments.other]
        arms = ["x"]
        [experiments.ads]
        arms = {cheap = {}, dear = {value = 5}, off = {paused = true}, old = {}}
        holdout = {arm = "old", share = 0.2}
        floor = 0.2
    """
    config = "--config", saved(tmp_path, toml, "ads.toml"), "--experiment", "ads"
    found = policies(*config, "--rates", "0.4,0.3,0.9,0.1", "--floor", 0.1, *SHORT)
    expected = {"cheap": 0.1, "dear": 0.6, "off": 0, "old": 0.3}
    assert found["stream_ts"]["split"] == pytest.approx(expected, abs=0.03)


def test_the_tests_of_a_table_are_added_up(tmp_path):
    for policy in policies(saved(tmp_path, CLEAN)).values():
        assert regret(policy) + policy["reward"]["mean"] == pytest.approx(4000 * 0.06 + 2000 * 0.05)
        assert policy["split"]["the rest"] == 0


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffReport\r\n\r\n" + CLEAN.replace(",", ";").replace("\n", "\r\n\r\n"),
        CLEAN.replace(",", "\t").replace("2500", "2,500").replace("1500", "1500.0"),
        CLEAN.replace("test,arm,impressions,clicks", "Test ID, Variant, Views, Conversions"),
        CLEAN.replace("t,a,2500,50", "t,a,2.000,45\nt,a,500,5\nt,unshown,0,0"),
        CLEAN + "Total,,6000,200\n",
    ],
)
def test_a_table_as_people_save_it_reads_as_a_clean_one(tmp_path, text):
    worlds = read_worlds(saved(tmp_path, text))
    found = {name: (w.arms, w.visitors, w.phases[0].rates.tolist()) for name, w in worlds.items()}
    assert found == {
        "t": (["a", "b"], 4000, [[0.02, 0.06]]),
        "u": (["a", "c"], 2000, [[0.01, 0.05]]),
    }


def test_an_accent_is_one_name_however_it_is_encoded_and_lookalikes_get_a_note(tmp_path):
    rows = "caf\u00e9,a,900,9\ncafe\u0301,b,900,9\nCaf\u00e9,a,900,9\n"
    result = invoke(saved(tmp_path, "test,arm,impressions,clicks\n" + rows), "--json")
    assert json.loads(result.stdout)["tests"] == 2
    assert "'Caf\u00e9' and 'caf\u00e9' count as two " in result.stderr


def test_the_page_does_not_replace_the_table(tmp_path):
    table = saved(tmp_path, CLEAN)
    assert "would overwrite" in invoke(table, "--html", table).stderr
    assert table.read_text() == CLEAN


def test_a_config_without_experiments_is_refused_as_such(tmp_path):
    assert "has no experiment" in invoke("--config", saved(tmp_path, "", "none.toml")).stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("arm,clicks\na,100\n", "--tries"),
        ("arm,impressions,clicks\n", "no rows"),
        ("arm,impressions,clicks\na,10,11\n", "line 2 has 11 'clicks' from 10"),
        ("arm,impressions,clicks\na,10,1\nb,10.5,0\n", "tries on line 3: found '10.5'"),
        ("arm,impressions,clicks\na,90,1\n,10,1\n", "arm on line 3"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(tmp_path, text, message):
    result = invoke(saved(tmp_path, text))
    assert result.exit_code == 1
    assert message in result.stderr


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("--rates 4,5", "--rates has '4'"),
        ("--rates nan", "--rates has 'nan'"),
        ("--rates a=0.1,a=0.2", "one rate for each arm"),
        ("--amounts 1,2", "one mean for each"),
        ("--floor 0.5", "floor 0.5 is more than 5 arms"),
        ("--churn soon", "--churn must be"),
        ("--drift 1s", "more than 1,000 times"),
        ("--window 1s", "lower --batch"),
        ("--rates 0.1,0.2 --positions 1,1,1", "cannot fill 3"),
        ("--visitors 10000000000", "the limit is"),
        ("--experiment ads", "give it --config"),
    ],
)
def test_bad_options_are_refused_with_their_cause(args, message):
    result = invoke(*args.split())
    assert result.exit_code == 1
    assert message in result.stderr


def test_names_stay_text_in_the_terminal_and_the_page(tmp_path):
    result = invoke("--rates", "<b>[red]\x1b[2J=0,b=0", *SHORT, "--html", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "<b>[red]\\x1b[2J" in result.stdout
    assert "&lt;b&gt;[red]" in page
    assert "<b>" not in page
    assert "<svg" in page


@pytest.mark.parametrize("shape", [shape for shape in DELAYS if shape != "none"])
def test_each_shape_of_delay_has_the_mean_that_was_asked_for(shape):
    ages = np.geomspace(1e-6, 1e4, 5000)
    assert np.trapezoid(1 - DELAYS[shape](ages), ages) == pytest.approx(1, rel=0.01)


def test_churn_replaces_one_arm_at_a_time():
    world = World.steady(np.full(4, 0.1), 1000).with_churn(100, np.random.default_rng(0), 0.1)
    playing = np.array([phase.playing for phase in world.phases])
    assert playing.sum(axis=1).tolist() == [4] * 10
    assert (playing[1:] & ~playing[:-1]).argmax(axis=1).tolist() == list(range(4, 13))


def test_an_audience_with_features_favours_the_contextual_learner():
    found = policies("--audience", 0.8, "--rates", "10%,10%,10%", "--visitors", 8000, "--seeds", 2)
    assert regret(found["stream_ts"]) < 0.7 * regret(found["textbook Thompson"])
