"""Changing experiments in the console, against a real install."""

import re
import uuid

import pytest
from playwright.sync_api import expect

from tests.browser.looking import NAMES, assert_sound
from tests.serving.install import path_of

pytestmark = pytest.mark.usefixtures("each_width")


def test_an_experiment_is_created_and_never_over_another(page, site, console):
    taken, name = site.create(), f"a/{NAMES[-1]} {uuid.uuid4().hex[:6]}"
    page.goto(site.url)
    console.press("New experiment")
    console.submit({"Name": taken})
    expect(console.objection("Arms")).to_have_text("This cannot be empty.")
    console.submit({"Arms": "red, blue"})
    expect(console.objection("Arms")).to_contain_text("a line of its own")
    console.submit({"Arms": "\n".join(NAMES), "Window": "soon"})
    expect(console.objection("Window")).to_contain_text("not 'soon'")
    expect(console.field("Window")).to_be_focused()
    assert_sound(page, "create")
    console.submit({"Window": "2d", "Sticky": "yes", "Goals": "purchase\nclick"})
    expect(console.objection("Name")).to_have_text("An experiment already has this name.")
    console.save({"Name": name})

    expect(page).to_have_title(f"{name} · stream_ts")
    wanted = {"arms": NAMES, "window": "2d", "sticky": True, "goals": ["purchase", "click"]}
    assert wanted.items() <= console.settings(name).items()
    assert console.settings(taken)["arms"] == ["a", "b", "c"]
    console.follow("Results")
    expect(console.main).to_contain_text("No selections in this period")
    expect(page.locator(".band")).to_have_count(0)
    assert_sound(page, "fresh")


def test_arms_are_added_edited_paused_and_retired(page, site, console):
    long = {"id": 2**63 - 1, "note": None}
    name = site.create(arms={"a": {"payload": long}, "b": {}}, window="2d", seed=2**63 - 1)
    before = console.settings(name)
    console.visit(name, tab="setup")
    console.press("Add an arm")
    console.submit({"Name": "a"})
    expect(console.objection("Name")).to_have_text("An arm already has this name.")
    console.submit({"Name": NAMES[0], "Payload": "{oops"})
    expect(console.objection("Payload")).to_contain_text("Expected JSON")
    console.submit({"Payload": '{"title": "Sale"}', "Bid": "-1"})
    expect(console.objection("Bid")).to_contain_text("-1")
    console.submit({"Bid": "2.5", "Link": "example.com"})
    expect(console.objection("Link")).to_have_text(re.compile("^Link must start.*example.com"))
    assert_sound(page, "arm")
    console.save({"Link": "https://example.com/sale"})
    console.press(f"Edit {NAMES[0]}")
    console.save({"Bid": "3", "Link": ""})
    expect(console.figure(NAMES[0], "Bid")).to_have_text("3")
    console.press("Pause a")
    console.save()
    expect(console.main.get_by_role("button", name="Resume a")).to_be_focused()
    console.press("Retire b")
    console.save()
    expect(console.main.get_by_role("button", name="Retire b")).to_have_count(0)
    assert_sound(page, "setup")
    console.press(f"Pause {NAMES[0]}")
    expect(console.dialog).to_contain_text("every request will be refused")
    page.keyboard.press("Escape")

    arms = {
        "a": {"payload": long, "paused": True},
        NAMES[0]: {"value": 3, "payload": {"title": "Sale"}},
    }
    assert console.settings(name) == before | {"arms": arms}
    console.press("Resume a")
    console.save()
    console.follow("Changes")
    log = ["Resumed a", "Retired b", "Paused a", "from 2.5 to 3", f"Added {NAMES[0]}", "Created"]
    expect(page.locator("#changes tbody tr")).to_contain_text(log)
    assert_sound(page, "changes")


def test_a_change_that_collides_is_caught_and_then_keeps_the_other(page, site, console):
    name = site.create()
    console.visit(name, tab="setup")
    console.press("Change settings")
    site.ok("PATCH", path_of(name), {"window": "3h"})
    console.submit({"Holdout arm": "a", "Holdout share": "7%"})
    expect(console.dialog.get_by_role("alert")).to_contain_text(re.compile("Someone.*window.*3h"))
    assert console.settings(name)["holdout"] is None
    assert_sound(page, "collision")

    console.dialog.get_by_text("More settings").click()
    console.submit({"Floor": "50%"})
    expect(console.objection("Floor")).to_contain_text("more than 3 arms can each keep")
    console.save({"Floor": "1"})
    wanted = {"window": "3h", "holdout": {"arm": "a", "share": 0.07}, "floor": 0.01}
    assert wanted.items() <= console.settings(name).items()


def test_an_experiment_is_concluded_reset_and_deleted_after_a_warning(page, site, console):
    name = site.create()
    site.post(name, "decide")
    site.wait_for_totals(name, selections=1)
    console.visit(name, tab="setup")
    console.press("Declare a winner")
    expect(console.dialog).to_contain_text("The evidence does not show a winner yet")
    console.save({"Winner": "b"})
    console.follow("Results")
    expect(page.locator(".verdict h2")).to_have_text("Concluded: everyone gets b")
    console.follow("Arms and settings")
    console.press("Reopen")
    console.save()
    expect(console.main.get_by_role("button", name="Declare a winner")).to_be_visible()

    console.press("Reset")
    expect(console.dialog).to_contain_text("Its 1 selection and 0 wins")
    assert_sound(page, "reset")
    page.keyboard.press("Enter")  # Focus starts on Cancel.
    expect(console.dialog).to_be_hidden()
    site.wait_for_totals(name, selections=1)
    console.press("Reset")
    console.save()
    site.wait_for_totals(name, selections=0)

    expect(page.locator("#notice")).to_have_text("The experiment starts afresh.")
    console.press("Delete")
    expect(console.dialog).to_contain_text("This cannot be undone")
    console.save()
    expect(page).to_have_title("Experiments · stream_ts")
    assert site.call("GET", path_of(name)).status == 404
