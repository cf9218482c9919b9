import gzip
import json
import random
import re
from pathlib import Path

import pytest

from stream_ts.offline import spool
from tests.offline.logs import START, counts, event, invoke, played, read, replayed, tick, write

EXPERIMENT = event("experiment", 0, arms=["a", "b"], window="60s")
VERSION_1 = Path(__file__).with_name("export-version-1.jsonl")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "log.jsonl"


def varied(number):
    return [{}, {"count": 2}, {"eligible": ["a", "c"]}, {"segment": "phone"}][number % 4]


@pytest.mark.parametrize("marked", [True, False])
@pytest.mark.parametrize("block_bytes", [200, 1 << 20])
def test_a_log_verifies_and_gives_its_engines_report_wherever_it_is_cut(
    path, monkeypatch, marked, block_bytes
):
    monkeypatch.setattr("stream_ts.offline.logs.log._BLOCK_BYTES", block_bytes)
    log, engine = played(marked=marked, asking=varied, holdout={"arm": "a", "share": 0.1})
    done = invoke("replay", write(path, log), "--json", "--verify")
    report = json.loads(done.stdout)
    assert "Verified 300 decisions" in done.stderr
    assert report["experiments"] == engine.report()["experiments"]
    assert report["ledger"]["read"] == engine.read + (0 if marked else 300)
    assert report["ledger"]["duplicate"] == 0
    assert (
        replayed(path, "--segment", "phone")["experiments"]
        == (engine.report("phone")["experiments"])
    )


def test_a_decision_that_follows_its_request_is_what_happened(path, monkeypatch):
    monkeypatch.setattr("stream_ts.offline.logs.log._BLOCK_BYTES", 300)
    requests = [event("request", 1, number) for number in range(40)]
    decisions = [event("decision", 2, str(number), arm="b") for number in range(40)]
    report = replayed(write(path, [EXPERIMENT, *requests, *decisions, event("click", 3, 7)]))
    assert counts(report) == {"x": {"a": [0, 0, 0, 0], "b": [40, 1, 0, 39]}}
    assert report["ledger"]["applied"] == report["ledger"]["read"] == 82


def test_a_decision_a_window_after_a_request_is_another_one(path):
    log = [EXPERIMENT, event("request", 1, 1, eligible=["a"]), event("decision", 99, 1, arm="b")]
    assert counts(replayed(write(path, log))) == {"x": {"a": [1, 0, 1, 0], "b": [1, 0, 0, 1]}}


def test_a_decision_that_follows_a_reward_that_chooses_is_what_happened(path):
    log = [EXPERIMENT | {"trial": "reward", "choose_on_reward": True}]
    for number in range(1, 21):
        log += [event("reward", arm="a"), event("decision", id=f"next-{number}", arm="b")]
    assert counts(replayed(write(path, log))) == {"x": {"a": [0, 20, 0, 0], "b": [20, 0, 0, 0]}}


def test_lines_out_of_time_order_give_the_same_report_as_sorted_ones(path, monkeypatch):
    monkeypatch.setattr(spool, "_RUN_ROWS", 100)
    log, _ = played(marked=False)
    expected = replayed(write(path, log))
    random.Random(2).shuffle(log)
    assert replayed(write(path, log), "--verify") == expected


def test_an_export_whose_lines_break_its_ticks_is_refused(path, monkeypatch):
    monkeypatch.setattr("stream_ts.offline.logs.log._BLOCK_BYTES", 200)
    log, _ = played(20)
    late = [event("click", START + 1, "r0")] * 9
    done = invoke("replay", write(path, log + late), fails=True)
    assert "before a tick" in done.stderr


def test_files_as_people_save_them_give_the_same_report(path):
    clean = write(path, played(40)[0]).read_bytes()
    expected = replayed(path)
    messy = b"\xef\xbb\xbf\r\n" + clean.replace(b"\n", b"\r\n  \r\n").rstrip()
    for content in (messy, gzip.compress(messy)):
        path.write_bytes(content)
        assert replayed(path, "--verify") == expected
        assert replayed("-", input=content) == expected


def test_refused_events_are_named_by_line_and_the_rest_count(path):
    write(path, [EXPERIMENT, event("request", 1, 1, experiment="\x1b[2J")])
    more = [event("request", "noon", 2), event("request", 2, 3)]
    path.write_text(path.read_text() + "\n{oops\n" + "\n".join(map(json.dumps, more)))
    done = invoke("replay", path, "--json")
    assert re.findall(r"line (\d): .*\((\w+)\)\n", done.stderr) == [
        ("2", "unknown_experiment"),
        ("4", "bad_json"),
        ("5", "bad_time"),
    ]
    assert "\x1b" not in done.stderr
    assert json.loads(done.stdout)["ledger"]["applied"] == 2


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "it is empty"),
        (b'{"name": "a package"}\n', "has no events"),
        (b"Dear diary\n", "log.jsonl"),
        (gzip.compress(json.dumps(EXPERIMENT).encode(), mtime=0)[:-9], "unfinished gzip"),
        (b'{"type":"export","version":3,"positions":{}}\n', "version 3.*upgrade"),
        (b'{"type":"export","version":1}\n' * 2, "line 2.*first line"),
    ],
)
def test_a_file_that_is_no_log_of_this_release_is_an_error(path, content, cause):
    path.write_bytes(content)
    done = invoke("replay", path, fails=True)
    assert re.search(cause, done.stderr)
    assert not done.stdout


def alter_arm(log, at):
    log[at]["arm"] = "a" if log[at]["arm"] != "a" else "b"


FAULTS = {
    "arm": (alter_arm, "but replay chose"),
    "propensity": (lambda log, at: log[at].update(propensity=0.123), "0.123"),
    "no propensity": (lambda log, at: log[at].pop("propensity"), "but replay chose"),
    "slate": (lambda log, at: log[at]["slate"][1].update(propensity=0.123), "0.123"),
    "unknown arm": (lambda log, at: log[at].update(arm="z"), "'z'"),
    "missing": (lambda log, at: log.pop(at), "has no decision"),
    "no request": (lambda log, at: log.pop(at - 1), "follows no request"),
    "twice": (lambda log, at: log.insert(at, log[at]), "follows no request"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_verify_fails_at_the_first_decision_that_differs(path, fault):
    log, _ = played(asking=lambda number: {"count": 2} if fault == "slate" else {})
    change, words = FAULTS[fault]
    for id in ("r200", "r100"):
        change(log, next(at for at, line in enumerate(log) if line.get("id") == id) + 1)
    done = invoke("replay", write(path, log), "--verify", fails=True)
    assert "decision 'r100' of experiment 'x'" in done.stderr
    assert words in done.stderr


def test_without_verify_an_altered_decision_is_what_happened(path):
    log, engine = played()
    last = next(line for line in reversed(log) if line.get("answer") and line["arm"] != "a")
    last["arm"] = "a"
    selections = counts(replayed(write(path, log)))["x"]["a"][0]
    assert selections == counts(engine.report())["x"]["a"][0] + 1


def test_an_export_of_version_1_still_opens():
    done = invoke("replay", VERSION_1, "--json")
    report, expected = json.loads(done.stdout), read(VERSION_1.with_suffix(".status.json"))[0]
    assert counts(report) == expected["counts"]
    assert report["ledger"] == expected["ledger"]


def test_explain_shows_the_probabilities_that_each_kind_of_decision_was_drawn_with(path):
    log, _ = played(asking=varied)
    write(path, log)
    for id in ("r40", "r41", "r42", "r43", "r299"):
        (story,) = replayed(path, "--explain", id)["decisions"]
        _, decision, *clicks = (line for line in log if line.get("id") == id)
        arm = decision["arm"]
        assert story["happened"] == story["recomputed"]
        assert story["arms"][arm]["share"] == pytest.approx(decision["propensity"], abs=0.002)
        assert story["arms"]["b"]["active"] == (id != "r42")
        assert story["fates"][arm] == ("won" if clicks else "pending" if id == "r299" else "lost")
    assert (
        "no decision with the id 'r'" in invoke("replay", path, "--explain", "r", fails=True).stderr
    )


def test_explain_says_what_became_of_each_event(path):
    log = [
        EXPERIMENT | {"trial": "impression"},
        event("click", 1, "early"),
        *(event("decision", 2, id, arm="a") for id in ("early", "unseen", "late")),
        event("click", 3, "early"),
        event("impression", 3, "late"),
        event("click", 100, "late"),
        tick(999),
    ]
    write(path, log)
    for id, words in {
        "early": ["line 6.*a repeat", "'a' won"],
        "unseen": ["chosen outside", "'a' never shown"],
        "late": ["line 8.*no open decision", "'a' lost"],
    }.items():
        shown = invoke("replay", path, "--explain", id).stdout
        assert all(re.search(each, shown) for each in words), shown


@pytest.mark.parametrize("marked", [True, False])
def test_explain_lists_every_line_with_the_id(path, marked):
    header = {"type": "export", "version": 1, "positions": [0] * 8}
    log = [
        header if marked else tick(0),
        event("impression", 0, 7),
        EXPERIMENT | {"ts": 5},
        event("experiment", 5, experiment="z", arms=["a"]),
        event("request", 6, 7),
        event("decision", 6, 7, arm="a", answer=marked),
        event("decision", 7, 7, arm="a", propensity=1.5),
        event("click", "noon", 7),
        event("click", 8, 7, arm="c"),
        event("click", 9, 7),
        tick(999),
    ]
    (story,) = replayed(write(path, log), "--explain", "7")["decisions"]
    assert [(line["line"], line["type"], line["outcome"]) for line in story["events"]] == [
        (2, "impression", "rejected"),
        (5, "request", "applied"),
        (6, "decision", "answer"),
        (7, "decision", "rejected"),
        (8, "click", "rejected"),
        (9, "click", "rejected"),
        (10, "click", "applied"),
    ]
    assert story["fates"] == {"a": "won"}
    assert re.search("line 6.*decision.*the answer", invoke("replay", path, "--explain", 7).stdout)


def test_the_page_is_self_contained_and_keeps_names_as_text(path, tmp_path):
    name = "<script>$^$</script>"
    text = write(path, played()[0]).read_text().replace('"x"', f'"{name}"')
    path.write_text(text.replace('"b"', f'"{name}"'))
    assert replayed(path, "--html", tmp_path / "report.html") == replayed(path)
    page = (tmp_path / "report.html").read_text()
    assert page.count("<svg") == 2
    assert "&lt;script&gt;$^$" in page
    assert not re.search(r'<script|src=|href="[^#]', page)


def test_a_table_replays_as_settled_decisions(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text("Ad;Paid;Segment\nb;0;tv\na;2,5;tv\na;0;phone\nb;0;phone\n")
    options = "--arm", "Ad", "--reward", "Paid", "--experiment", "ads"
    assert counts(replayed(path, *options)) == {"ads": {"a": [2, 1, 1, 0], "b": [2, 0, 2, 0]}}
    assert counts(replayed(path, *options, "--segment", "tv"))["ads"]["a"] == [1, 1, 0, 0]


def test_rows_with_one_id_are_a_slate(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text("id,position,arm,click\n1,2,b,1\n1,1,a,0\n2,2,a,0\n")
    report = replayed(path)
    assert counts(report) == {"table": {"a": [2, 0, 2, 0], "b": [1, 1, 0, 0]}}
    assert report["ledger"]["read"] == 4


def shop_log():
    """Two visits by one user, who buys, is refunded some of it, and meets another goal."""
    settings = {"reward": "amount", "sticky": True, "goals": ["buy", "see"], "window": "1m"}
    return [
        event("experiment", START, arms=["a", "b"], **settings),
        event("request", START + 1, "first", user="u", eligible=["b"]),
        event("request", START + 2, "other", user="v"),
        event("request", START + 3, "back", user="u"),
        event("reward", START + 4, user="u", goal="buy", value=30),
        event("reward", START + 5, user="v", goal="buy", value=99),
        event("reward", START + 6, "back", goal="buy", value=-5),
        event("reward", START + 7, user="u", goal="see", value=2),
    ]


@pytest.mark.parametrize(("id", "kept_from"), [("first", None), ("back", "first")])
def test_explain_follows_a_user_through_return_visits_sums_and_goals(path, id, kept_from):
    (story,) = replayed(write(path, shop_log()), "--explain", id)["decisions"]
    assert (story["kept_from"], story["fates"]) == (kept_from, {"b": "won"})
    assert (story["rewards"], story["goals"]) == ({"b": 25}, {"b": {"see": 2}})
    assert [line["value"] for line in story["events"][1:]] == [30, -5, 2]
    assert "'b' earned 25 and 2 of goal 'see'" in invoke("replay", path, "--explain", id).stdout


@pytest.mark.parametrize("type", ["reset", "delete"])
def test_explain_tells_of_a_decision_that_a_reset_or_a_delete_dropped(path, type):
    log = [*shop_log()[:2], event(type, START + 2), event("reward", START + 3, "first", goal="buy")]
    (story,) = replayed(write(path, log), "--explain", "first")["decisions"]
    assert story["fates"] == {"b": "dropped by a reset or a delete"}


def test_explain_allows_for_features_and_bids(path):
    def asking(number):
        bids = {"a": {"value": 3}, "b": {}, "c": {"value": 1 + number % 2}}
        return {"features": {"odd": bool(number % 2)}, "candidates": bids}

    log, _ = played(asking=asking, learner="contextual")
    assert "Verified 300 " in invoke("replay", write(path, log), "--verify").stderr
    for id in ("r200", "r201"):
        (story,) = replayed(path, "--explain", id)["decisions"]
        chosen = story["happened"]
        assert story["arms"][chosen["arm"]]["share"] == pytest.approx(
            chosen["propensity"], abs=0.01
        )


def test_verify_counts_decisions_made_elsewhere_and_fails_if_there_are_no_others(path):
    own = [
        event("decision", START + 400, "own", arm="a"),
        event("request", START + 400, "asked", user="u", proposal={"arm": "b"}),
        event("decision", START + 400, "asked", arm="b", answer=True),
    ]
    log, _ = played(20, sticky=True)
    said = invoke("replay", write(path, log + own), "--verify").stderr
    assert "Verified 20 decisions" in said and "2 decisions were made by a Client" in said
    said = invoke("replay", write(path, log[:2] + own), "--verify", fails=True).stderr
    assert "nothing in" in said and "2 decisions were made by a Client" in said


def test_each_part_of_a_log_counts_by_its_own_rules(path):
    def orders(id):
        paid = (event("reward", START, id, value=value) for value in (5, 95))
        return [event("decision", START, id, arm=id), *paid]

    made = event("experiment", START, arms=["a", "b"], reward="amount")
    old, new = ({"type": "rules", "version": version} for version in (1, 2))
    report = replayed(write(path, [old, made, *orders("a"), new, *orders("b")]))
    arms = report["experiments"]["x"]["arms"]
    assert (arms["a"]["reward_total"], arms["b"]["reward_total"]) == (5, 100)
    assert "line 2: rules 1 cannot" in invoke("replay", write(path, [made, old]), fails=True).stderr


def test_a_log_may_quote_its_numbers(path):
    quoted = event("decision", 1, "d", arm="a", propensity="0.5")
    report = replayed(write(path, [EXPERIMENT, quoted, event("click", 2, "d")]))
    assert counts(report)["x"]["a"] == [1, 1, 0, 0]
