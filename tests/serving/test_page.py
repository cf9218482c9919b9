"""The status page in headless Chromium."""

import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.serving.install import TOKEN, Site, path_of
from tests.support import produce

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on the PATH")
MARKUP = "<img src=x onerror=alert(1)>"
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    flags = [
        "--disable-gpu",
        "--disable-quic",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=flags)


@pytest.fixture
def page(browser):
    """A tab that fails the test if a script throws, or is stopped by the page's own policy."""
    faults = []
    with browser.new_context() as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda said: "Security Policy" in said.text and faults.append(said.text))
        yield page
    assert not faults


def visit(page, site, name):
    page.goto(f"{site.url}/#{urlencode({'experiment': name})}")
    expect(page.locator("#name")).to_have_text(name)


def test_the_page_learns_live_and_markup_stays_text(page, site):
    holdout = {"arm": "plain", "share": 0.3}
    name = site.create(f"a/{MARKUP}", arms=["plain", MARKUP, 7], window="1s", holdout=holdout)
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    visit(page, site, name)
    expect(page.locator("#tiles")).to_contain_text("None yet")
    with site.client() as client:
        for _ in range(600):
            decision = client.decide(name, segment=MARKUP)
            client.reward(name, decision.id, decision.arm == MARKUP)
    expect(page.locator(".leader")).to_have_text(MARKUP)
    expect(page.locator("#tiles .good")).to_contain_text("Lift over the holdout+")
    arms = site.wait_for_totals(name, selections=600, pending=0)
    expect(page.locator("#arms tr:first-child td").nth(5)).to_have_text(str(arms[MARKUP]["wins"]))
    expect(page.locator("#curves .curve")).to_have_count(3)
    expect(page.locator("#health")).to_have_text("Live")

    page.select_option("#segment", MARKUP)
    expect(page.locator("#tiles")).to_contain_text("Only for all traffic")
    expect(page.locator("#content img")).to_have_count(0)
    assert all(url.startswith(site.url) for url in asked)


def test_many_arms_and_huge_counts_fit_a_phone(page, site):
    name = site.create(arms=list(range(1000)), prior=[0.01, 5])
    changes = [{"arm": 500, "selections": 3 * 10**9, "wins": 2 * 10**9, "losses": 10**9}]
    produce(site.connection, [{"type": "adjust", "experiment": name, "id": 1, "changes": changes}])
    page.set_viewport_size({"width": 360, "height": 700})
    visit(page, site, name)
    expect(page.locator(".leader")).to_have_text("500")
    expect(page.locator("#arms tr").first).to_contain_text("66.66")
    expect(page.locator("#curves .curve")).to_have_count(8)
    assert not any(word in page.content() for word in ("NaN", "Infinity", "undefined"))
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.click("#more")
    expect(page.locator("#arms tr")).to_have_count(100)


def test_an_install_from_empty_to_10000_experiments_to_down(page, connection, processes):
    worker = processes.worker(connection, "--partitions", 1)
    server = processes.server(connection)
    page.goto(Site(connection, server.port).url)
    expect(page.locator("#recipe")).to_contain_text(f"curl -X PUT {server.url}/v1/experiments/home")

    events = ({"type": "experiment", "experiment": f"e{n}", "arms": [1, 2]} for n in range(10_000))
    produce(connection, events)
    expect(page.locator("#unlisted")).to_have_text("and 9,900 more")
    worker.kill()
    page.fill("#search", "E9876")
    page.click("#experiments a:only-child")
    expect(page.locator("#name")).to_have_text("e9876")

    expect(page.locator("#health")).to_have_text("Workers down")
    server.stop()
    expect(page.locator("#alarm")).to_contain_text("The server does not answer")


def test_the_page_asks_for_a_token(page, locked):
    page.goto(locked.url)
    page.fill("#token", "wrong")
    page.press("#token", "Enter")
    expect(page.locator("#login")).to_contain_text("That was not its token")
    page.fill("#token", TOKEN)
    page.press("#token", "Enter")
    expect(page.locator("#ledger")).to_contain_text("applied")


def test_a_page_from_another_origin_can_neither_read_nor_change(page, site, tmp_path):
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

    visit(page, site, name)
    assert page.evaluate(attempts, site.url + path_of(name)) == [True] * 3
