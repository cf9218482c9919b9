"""Reading results in the console, against a real install."""

import random
import re

import pytest
from playwright.sync_api import expect

from tests.browser.looking import NAMES, assert_sound, assert_sound_at_each_width
from tests.serving.install import path_of
from tests.support import produce, wait_for


def traffic(name, arms, count, pays, **fields):
    """Recorded decisions for each arm in turn. `pays(arm)` says which of them are rewarded."""
    for number in range(count):
        event = {"experiment": name, "id": random.randbytes(8).hex()}
        arm = arms[number % len(arms)]
        yield event | {"type": "decision", "arm": arm, "propensity": 1 / len(arms)} | fields
        if pays(arm):
            yield event | {"type": "reward", "goal": "purchase"}


@pytest.mark.usefixtures("each_width")
def test_the_verdict_history_bids_and_goals_are_shown(page, site, console):
    chance, best = random.Random(1), NAMES[0]
    arms = {arm: {} for arm in NAMES} | {best: {"value": 10}}
    holdout = {"arm": NAMES[1], "share": 0.1}
    name = site.create(arms=arms, window="1s", holdout=holdout, goals=["purchase", "click"])
    asked = []
    page.on("request", lambda request: asked.append(request.url))

    def pays(arm):
        return chance.random() < (0.2 if arm == best else 0.4)

    produce(site.connection, traffic(name, NAMES, 3000, pays))
    produce(site.connection, traffic(name, NAMES[1:2], 500, pays, holdout=True))
    wins = site.wait_for_totals(name, selections=3500, pending=0)[best]["wins"]
    console.visit(name)
    expect(page.locator(".verdict h2")).to_have_text(f"{best} is the winner")
    expect(page.locator(".verdict")).to_contain_text("reward times their bid")
    expect(console.figure(best, "Bid")).to_have_text("10")
    expect(console.figure(best, "Wins")).to_have_text(str(wins))
    expect(page.locator("#tiles")).to_contain_text(re.compile(r"in value a try \(95%: \S+ to"))
    expect(page.locator("[data-label='purchase (optimised)']").first).to_contain_text(str(wins))
    expect(console.main).to_contain_text("Traffic share of 3,500 selections")
    assert set(page.locator(".legend bdi").all_inner_texts()) == set(NAMES)

    site.ok("PATCH", path_of(name), {"arms": {best: {"paused": True}}})
    expect(page.locator(".marks")).to_contain_text(f"Paused {best}")
    expect(page.locator(".flag")).to_have_count(3)
    expect(page.locator(f".now [title='{best}: 0.0% now']")).to_have_css("height", "0px")
    assert_sound(page, "results")

    page.clock.set_fixed_time(page.evaluate("Date.now()") / 1000 + 5 * 3600)
    console.follow("1h")
    expect(console.main).to_contain_text("No selections in this period")
    console.follow("24h")
    expect(console.main).to_contain_text("Traffic share of 3,500 selections")
    assert all(url.startswith(site.url) for url in asked)


def test_figures_are_always_under_their_own_segment_s_name(page, site, console):
    name = site.create(arms=["a"])

    def send(segment, count):
        produce(site.connection, traffic(name, ["a"], count, lambda _: False, segment=segment))

    def expect_shown(segment, selections):
        expect(console.figure("a", "Selections")).to_have_text(str(selections))
        assert page.input_value("#segment") == segment
        assert page.inner_text("h1") == name + (segment and f" in segment {segment}")

    send("phone", 2), send("tv", 3)
    console.visit(name)
    expect_shown("", 5)
    page.focus("#segment")
    for segment, selections in ("phone", 2), ("tv", 3):
        page.select_option("#segment", segment)
        expect_shown(segment, selections)
    page.go_back()
    expect_shown("phone", 2)
    send("desk", 4)
    expect(page.locator("#segment option")).to_have_count(4)
    expect_shown("phone", 2)
    expect(page.locator("#segment")).to_be_focused()
    assert_sound_at_each_width(page, "segment")

    page.route("**/v1/**", lambda route: route.abort())
    page.select_option("#segment", "tv")
    expect(page.locator("h1")).to_have_text("This view cannot be loaded")
    page.unroute("**/v1/**")
    expect_shown("tv", 3)

    console.visit(name, segment="watch")
    console.follow("Show all traffic")
    expect_shown("", 9)


def test_a_pause_in_learning_comes_first_and_is_marked(page, site, console):
    name, chance = site.create(arms=["a", "b"], window="1s"), random.Random(1)

    def learning_after(rate):
        produce(site.connection, traffic(name, ["a", "b"], 300, lambda _: chance.random() < rate))
        return site.ok("GET", path_of(name))["learning"]

    for _ in range(10):
        learning_after(0.3)
    site.wait_for_totals(name, pending=0)
    wait_for(lambda: learning_after(0) == "paused")
    page.goto(site.url)
    expect(page.locator("#experiments tbody tr").first).to_contain_text("Learning paused")
    assert_sound_at_each_width(page, "attention")
    console.visit(name)
    expect(page.locator(".callout h2").first).to_have_text("Learning is paused")
    expect(page.locator(".period.paused")).not_to_have_count(0)
    assert_sound_at_each_width(page, "paused")


def test_the_features_that_matter_are_named(page, site, console):
    name = site.create(arms=["a", "b"], window="1s", learner="contextual")
    events = []
    for _ in range(150):
        for device, liked in ("phone", "a"), (NAMES[-1], "b"):
            events += traffic(name, ["a", "b"], 4, liked.__eq__, features={"device": device})
    produce(site.connection, events)
    console.visit(name)
    expect(console.row("device")).to_contain_text("a for phone")
    expect(console.row("device")).to_contain_text(f"b for {NAMES[-1]}")
    expect(page.locator(".verdict h2")).to_have_text("The best arm depends on the request")
    assert_sound_at_each_width(page, "features")
    console.follow("Arms and settings")
    console.press("Declare a winner")
    expect(console.dialog).to_contain_text("likely to earn less")


def test_many_arms_and_huge_counts_fit(page, site, console):
    name = site.create(arms=list(range(1000)), prior=[0.01, 5], learner="textbook")
    changes = [{"arm": 500, "selections": 3 * 10**9, "wins": 2 * 10**9, "losses": 10**9}]
    produce(site.connection, [{"type": "adjust", "experiment": name, "id": 1, "changes": changes}])
    page.emulate_media(color_scheme="dark")
    console.visit(name)
    expect(page.locator(".leader b")).to_have_text("500")
    expect(console.row("500")).to_contain_text("66.66")
    expect(page.locator(".curve")).to_have_count(8)
    assert_sound_at_each_width(page, "wide")
    console.follow("Show more of the 1,000 arms")
    expect(page.locator("#arms tbody tr")).to_have_count(100)


def test_the_latest_rejects_give_their_reasons(page, site, console):
    name = site.create()
    reward = {"type": "reward", "experiment": name, "id": 1, "value": NAMES[-1], "user": "u-7"}
    produce(site.connection, [reward])
    page.goto(site.url)
    page.get_by_role("link", name="Rejects").click()
    expect(console.row(name)).to_contain_text(re.compile(f"bad_value.*{re.escape(NAMES[-1])}"))
    assert "u-7" not in str(site.ok("GET", "/v1/rejects"))
    assert_sound_at_each_width(page, "rejects")
    console.follow(name)
    expect(page.locator("h1")).to_have_text(name)
