"""The console as an install fills up, is locked, or goes away."""

import os
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.browser.console import Console
from tests.browser.looking import WIDTHS, assert_sound, assert_sound_at_each_width
from tests.serving.install import ADMIN_TOKEN, TOKEN, TOKENS, Site, path_of
from tests.support import environment, produce


@pytest.mark.parametrize("tokens", [TOKENS, {"STREAM_TS_TOKEN": TOKEN}], ids=["admin", "no admin"])
def test_a_locked_server_s_first_steps_work(page, connection, processes, tmp_path, tokens):
    processes.worker(connection, "--partitions", 1)
    console = Console(page, Site(connection, processes.server(connection, env=tokens).port))
    page.goto(console.site.url)
    console.submit({"Token": "wrong"})
    expect(console.objection("Token")).to_contain_text("That is not this server")
    assert_sound_at_each_width(page, "token")
    console.save({"Token": TOKEN})
    expect(page.locator("#recipe")).to_be_visible()
    assert_sound_at_each_width(page, "empty")
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    commands = ["sh", "-ec", page.inner_text("#recipe")]
    env = environment(connection, tokens | {"PATH": path, "NO_PROXY": "127.0.0.1"})
    subprocess.run(commands, env=env, cwd=tmp_path, check=True, timeout=90)
    expect(console.figure("home", "Selections")).to_have_text("1")

    console.visit("home", tab="setup")
    expect(console.main.get_by_role("button", name="Pause red")).to_have_count(0)
    if tokens is not TOKENS:
        expect(page.locator("#read-only")).to_contain_text("this server has no admin token")
        expect(console.main.get_by_role("button")).to_have_count(0)
        return
    expect(console.main.get_by_role("button")).to_have_text(["Sign in as an admin"])
    assert_sound_at_each_width(page, "read-only")
    console.press("Sign in as an admin")
    console.submit({"Token": TOKEN})
    expect(console.objection("Token")).to_contain_text("admin token")
    console.save({"Token": ADMIN_TOKEN})
    console.press("Pause red")
    console.save()
    expect(console.row("red")).to_contain_text("paused")
    page.get_by_role("button", name="Sign out").click()
    expect(console.dialog).to_contain_text("This server needs a token")
    expect(console.main).not_to_contain_text("red")


def test_the_overview_of_10000_experiments_until_all_is_down(page, connection, processes):
    worker, server = processes.worker(connection, "--partitions", 1), processes.server(connection)
    console = Console(page, Site(connection, server.port))
    events = [{"type": "experiment", "experiment": f"e{n}", "arms": [1, 2]} for n in range(10_000)]
    produce(connection, [*events, {"type": "request", "experiment": "e9876", "id": 1}])
    names = page.locator("#experiments tbody th")
    for width in WIDTHS:
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(server.url)
        expect(names.first).to_have_text("e9876")
        assert_sound(page, "overview")
        console.follow("Name")
        expect(names.first).to_have_text("e0")
        console.follow("Next")
        expect(page.locator(".pager")).to_contain_text("26 to 50 of 10,000")

        page.keyboard.press("/")
        page.keyboard.type("E5432x")
        expect(page.locator(".pager")).to_contain_text("name contains “E5432x”")
        page.keyboard.press("Backspace")
        expect(names).to_have_text(["e5432"])
        page.keyboard.press("Enter")
        expect(page.get_by_role("heading", name="e5432")).to_be_focused()
        page.go_back()
        expect(page.get_by_role("link", name="e5432")).to_be_focused()
        expect(page.locator("#search")).to_have_value("E5432")

    console.visit("e1")
    produce(connection, [{"type": "delete", "experiment": "e1"}])
    expect(page.locator("#notice")).to_have_text("e1 no longer exists.")
    expect(page.locator("h1")).to_have_text("Experiments")

    worker.kill()
    expect(page.locator("#health")).to_have_text("Workers down")
    server.stop()
    expect(page.locator("#alarm")).to_have_text(
        "The server does not answer. These figures are old."
    )
    names.last.scroll_into_view_if_needed()
    expect(page.locator("#alarm")).to_be_in_viewport()
    assert_sound(page, "down")
    error_page = {"status": 502, "content_type": "text/html", "body": "<h1>Bad Gateway</h1>"}
    page.route("**/v1/**", lambda route: route.fulfill(**error_page))
    expect(page.locator("#alarm")).to_contain_text("with status 502")


def test_a_page_from_another_origin_can_neither_read_nor_change(page, site, console, tmp_path):
    name = site.create()
    other = ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    )
    threading.Thread(target=other.serve_forever, daemon=True).start()
    attempts = """async (url) => {
        const tries = [
            fetch(url),
            fetch(url, {method: "PUT", body: '{"arms": ["planted"]}'}),
            fetch(`${url}/reward`, {method: "POST", mode: "no-cors", body: '{"id": 1}'}),
        ];
        return (await Promise.allSettled(tries)).map((each) => each.value?.ok ?? false);
    }"""
    with other:
        page.goto(f"http://127.0.0.1:{other.server_port}/")
        assert page.evaluate(attempts, site.url + path_of(name)) == [False] * 3
        other.shutdown()
    assert site.logged(name) == []
    assert list(site.ok("GET", path_of(name))["arms"]) == ["a", "b", "c"]

    console.visit(name)
    assert page.evaluate(attempts, site.url + path_of(name)) == [True] * 3
