"""The --html pages of replay, evaluate and simulate, as a browser shows them."""

import random
import time

import pytest

from stream_ts.offline.html.document import Provenance, as_typed
from stream_ts.offline.html.figures import figure
from stream_ts.offline.replay.history import FOLLOWED
from tests.browser.looking import NAMES, assert_sound_at_each_width
from tests.offline.logs import START, event, invoke, played, replayed, tick, write
from tests.support import produce, run, wait_for


@pytest.fixture
def open_page(page, tmp_path):
    """Runs a command with --html, opens its page, and checks that it has the terminal's notes."""

    def open_(*args):
        done = invoke(*args, "--html", tmp_path / "page.html")
        page.goto((tmp_path / "page.html").as_uri())
        stated = page.text_content("#provenance")
        assert all(note in stated for note in done.stderr.splitlines())
        return done

    return open_


def tries(rates, count, value=1, ts=lambda number: START + number, **fields):
    """Decisions for each arm in turn, and rewards at these rates."""
    chance, arms = random.Random(1), list(rates)
    for number in range(count):
        arm, id = arms[number % len(arms)], f"{number}-{chance.random()}-{rates}"
        yield event("decision", ts(number), id, arm=arm, propensity=1 / len(arms), **fields)
        if chance.random() < rates[arm]:
            yield event("reward", ts(number), id, value=value, **fields)


def curve_ends(figure):
    """Each name in a plot's legend, and the height from 0 to 100 at which its curve ends."""
    curves = figure.locator("polyline").evaluate_all(
        "all => all.map((one) => [...one.points].at(-1).y)"
    )
    names = figure.locator(".legend .key").all_inner_texts()
    return {name: 100 - down for name, down in zip(names, reversed(curves), strict=True)}


def test_names_amounts_bids_and_lift_are_shown_whole(page, open_page, tmp_path):
    arms = {name: {} for name in NAMES} | {NAMES[0]: {"value": 2.5}}
    holdout = {"arm": NAMES[1], "share": 0.1}
    log = [event("experiment", START, arms=arms, reward="amount", holdout=holdout)]
    log += tries(dict.fromkeys(NAMES, 1), 600, value=510_662, segment="tv")
    path = write(tmp_path / "shop.jsonl", [*log, {"type": "click"}])
    assert "bad_event" in open_page("replay", path).stderr
    assert set(page.locator("figure .legend").first.locator("bdi").all_inner_texts()) == set(NAMES)
    for words in ("51,066,200", "Bid", "2.5", "Lift over the holdout", "pool the segments tv"):
        assert words in page.inner_text("main")
    assert_sound_at_each_width(page, "replay")

    open_page("replay", path, "--segment", "tv", "--without", f"{START}..{START + 60}")
    assert page.inner_text("h2") == "x, in segment tv only"
    options = "--segment tv --without 2025-06-15T15:06:40Z..2025-06-15T15:07:40Z"
    assert f"stream-ts replay shop.jsonl {options}" in page.inner_text("#provenance")


def test_low_rates_fill_their_plot(page, open_page, tmp_path):
    rates = {"a": 0.002, "b": 0.006, "c": 0.012}
    log = [event("experiment", START, arms=list(rates), window="1s"), *tries(rates, 15_000)]
    open_page("replay", write(tmp_path / "log", log))
    ends = curve_ends(page.locator("figure").last)
    assert ends["a"] + 10 < ends["b"] < ends["c"] - 10


def test_what_is_left_unplotted_is_said(page, open_page, tmp_path):
    names = [f"e{number}" for number in range(FOLLOWED + 1)]
    log = [event("experiment", START, experiment=name, arms=["a"]) for name in names]
    log += [event("decision", START + 1, 1, name, arm="a") for name in names]
    open_page("replay", write(tmp_path / "log", [*log, tick(START + 9000)]))
    assert page.locator("table").count() == FOLLOWED + 1
    assert page.locator(".plots").count() == FOLLOWED
    assert page.get_by_text("For this one's, add --experiment").count() == 1


def test_a_slate_s_page_says_how_often_positions_are_seen(page, open_page, tmp_path):
    open_page("replay", write(tmp_path / "log", played(asking=lambda _: {"count": 2})[0]))
    assert "each position of a slate is seen, from the first: 100%" in page.inner_text("main")


def test_an_unreliable_evaluation_says_so_first(page, open_page, tmp_path):
    rows = (f"{NAMES[number % 3]},{int(number % 4 == 0)},0.3333\n" for number in range(30))
    (tmp_path / "few.csv").write_text("arm,click,propensity\n" + "".join(rows))
    open_page("evaluate", tmp_path / "few.csv", "--policy", "uniform")
    assert page.inner_text("h1 + *").startswith("Unreliable")
    assert "doubly robust" in page.inner_text("tr:has-text('prefer this one')")
    assert_sound_at_each_width(page, "evaluate")


def test_a_simulation_states_its_options(page, open_page, monkeypatch):
    monkeypatch.setenv("STREAM_TS_FLOOR", "0.01")
    rates = ",".join(f"{name}=0.0{at}" for at, name in enumerate(NAMES[:5], 1))
    open_page("simulate", "--rates", rates, "--visitors", 2000, "--seeds", 2, "--mean-delay", "1h")
    for words in (rates, "--mean-delay 1h", "--floor 0.01", "--batch 100", "after the window"):
        assert words in page.inner_text("#provenance")
    assert page.locator("table").last.locator("bdi").all_inner_texts() == NAMES[:5]
    assert_sound_at_each_width(page, "simulate")


def test_the_curves_of_a_repaired_export_end_at_its_figures(
    page, open_page, connection, processes, tmp_path
):
    """A fault makes the worst arm look best, and the export ends with the repair of it."""
    path, names = tmp_path / "export.jsonl", ["home", "cart", "search", "mail"]

    def send(rates, count):
        for name in names:
            produce(connection, tries(rates, count, ts=lambda _: None, experiment=name))

    def export_when_settled():
        run("export", "-o", path, connection=connection)
        experiments = replayed(path)["experiments"]
        arms = [arm for one in experiments.values() for arm in one["arms"].values()]
        return not any(arm["pending"] for arm in arms) and experiments

    processes.worker(connection, "--partitions", 3)
    settings = {"arms": ["good", "poor"], "window": "2s", "learner": "textbook"}
    produce(connection, [event("experiment", experiment=name, **settings) for name in names])
    send({"good": 0.5, "poor": 0.1}, 300)
    time.sleep(0.05)
    fault = time.time()
    send({"poor": 1}, 600)
    period = f"{fault:.3f}..{time.time() + 0.05:.3f}"
    before = wait_for(export_when_settled)["home"]["arms"]
    assert before["poor"]["mean"] > before["good"]["mean"]
    run("replay", path, "--without", period, "--apply", connection=connection)
    after = wait_for(export_when_settled)

    open_page("replay", path)
    assert page.locator("h2").all_inner_texts() == sorted(names)
    for at, name in enumerate(sorted(names)):
        plot = page.locator(".plots").nth(at).locator("figure").last
        ticks = plot.locator(".y span").evaluate_all(
            "all => all.map((one) => [parseFloat(one.innerText), 100 - parseFloat(one.style.top)])"
        )
        (low, bottom), (high, top) = ticks[0], ticks[-1]
        for arm, height in curve_ends(plot).items():
            percent = low + (height - bottom) * (high - low) / (top - bottom)
            assert percent == pytest.approx(100 * after[name]["arms"][arm]["mean"], abs=0.1)
        assert list(curve_ends(plot)) == ["good", "poor"]
        assert plot.locator(".mark").count() == 1
    assert_sound_at_each_width(page, "repaired")


@pytest.mark.parametrize(
    ("value", "written"),
    [(51_066_200.0, "51,066,200"), (0.00003472, "0.00003472"), (-1.5, "-1.5"), (0, "0")],
)
def test_figures_have_no_exponent(value, written):
    assert figure(value) == written


def test_a_note_gets_its_joiners_back_but_no_control_character():
    assert as_typed(repr("👩\u200d👧\x1b\u202e")) == "'👩\u200d👧\\x1b\\u202e'"


def test_a_flood_of_notes_keeps_its_first_and_its_last():
    made = Provenance("")
    for number in range(5000):
        made.keep(str(number))
    assert (made.notes[0], made.notes[-1]) == ("0", "4999")
    assert (len(made.notes), made.notes_left_out) == (1000, 4000)
