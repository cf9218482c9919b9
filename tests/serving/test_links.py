"""Signed links. Every arm's url leads to a shop of the test's own, on loopback."""

import threading
import time
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest

from stream_ts.errors import StreamTsError
from stream_ts.serving.signing import Signer
from tests.browser.conftest import browser, page  # noqa: F401
from tests.serving.install import SECRET, TOKEN, Site, bearing, path_of


@pytest.fixture
def shop(tmp_path):
    """The address of a site on another origin, which serves `tmp_path`."""
    (tmp_path / "sale.html").write_text("<h1>Sale</h1>")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def public(linked):
    return Site(linked.connection, linked.link_port)


def banner(linked, shop, **settings):
    return linked.create(**{"arms": {"a": {"url": f"{shop}/sale.html"}}} | settings)


def follow(server, link, method="GET", **headers):
    return server.call(method, urlsplit(link).path, **headers)


def kinds_logged(linked, name):
    """What has been logged, once a reward that was sent after it has been."""
    linked.post(name, "reward", id="last", arm="a")
    return [event["type"] for event in linked.logged(name)][:-1]


def test_a_browser_on_another_origin_reports_for_itself(linked, shop, tmp_path, page):  # noqa: F811
    name = banner(linked, shop, trial="impression")
    seen, beacon, _ = (one["links"] for one in linked.ok("POST", path_of(name, "decide"), [{}] * 3))
    (tmp_path / "index.html").write_text(
        f'<img src="{seen["impression"]}"><a href="{seen["click"]}">Sale</a>'
        f'<link rel="prefetch" href="{beacon["click"]}">'
        f'<script>navigator.sendBeacon("{beacon["impression"]}")</script>'
    )
    page.goto(shop, wait_until="networkidle")
    assert page.evaluate("document.images[0].naturalWidth") == 1
    linked.wait_for_totals(name, selections=3, pending=2, wins=0)
    page.click("a")
    page.wait_for_url(f"{shop}/sale.html")
    linked.wait_for_totals(name, selections=3, pending=1, wins=1)


def test_a_link_works_on_any_server_without_a_token_and_counts_once(site, locked, shop):
    url = f"{shop}/é sale?from=%20mail"
    name = site.create(arms={"a": {"url": url}})
    locked.wait_until_known(name, **bearing(TOKEN))
    with site.client(link_secret=SECRET, link_url=locked.url + "/") as client:
        link = client.decide(name, user="kept out of links").links.click
    assert link.startswith(f"{locked.url}/l/click/")
    for _ in range(2):
        sent = locked.call("GET", f"{urlsplit(link).path}?url={shop}/other", Origin=shop)
        assert (sent.status, sent.headers["Location"]) == (
            302,
            f"{shop}/%C3%A9%20sale?from=%20mail",
        )
    site.wait_for_totals(name, selections=1, wins=1)
    assert follow(site, link).status == 404


def test_a_link_that_is_altered_or_from_elsewhere_counts_nothing(linked, public, shop):
    name = banner(linked, shop)
    links = linked.post(name, "decide")["links"]
    click, start = links["click"], links["click"].rindex("/") + 1
    wrong = [
        click[:at] + ("A" if click[at] != "A" else "B") + click[at + 1 :]
        for at in range(start, len(click))
    ]
    wrong += [click[:-1], click + "%C3%A9", links["impression"].replace("impression", "click")]
    with linked.client(link_secret=SECRET[::-1], link_url=linked.url) as client:
        choice = client.decide(name)
        staging = Signer(SECRET, linked.url, "staging").links(client.model(name), choice, "a")
    assert {
        follow(public, link).status for link in [*wrong, choice.links.click, staging.click]
    } == {404}
    assert kinds_logged(linked, name) == ["decision", "decision"]


def test_a_look_ahead_or_an_expired_link_is_no_click(linked, public, shop):
    name, brief = banner(linked, shop), banner(linked, shop, window="1ms")
    click = linked.post(name, "decide")["links"]["click"]
    assert follow(public, click, "HEAD").status == 302
    for header in ({"Sec_Purpose": "prefetch;prerender"}, {"Purpose": "prefetch"}):
        assert follow(public, click, **header).status == 403
    expired = linked.post(brief, "decide")["links"]["click"]
    time.sleep(0.002)
    assert follow(public, expired).status == 302
    assert kinds_logged(linked, name) == kinds_logged(linked, brief) == ["decision"]


def test_each_arm_of_a_slate_has_its_own_links(linked, public, shop):
    name = linked.create(arms={arm: {"url": f"{shop}/{arm}"} for arm in "abc"})
    second = linked.post(name, "decide", count=2)["slate"][1]
    assert follow(public, second["links"]["click"]).headers["Location"] == f"{shop}/{second['arm']}"
    assert linked.wait_for_totals(name, wins=1)[second["arm"]]["wins"] == 1


def test_a_click_is_never_taken_for_a_purchase(linked, public, shop):
    goals = banner(linked, shop, goals=["purchase", "click"], reward="amount")
    amounts = banner(linked, shop, reward="amount")
    for name in (goals, amounts):
        assert follow(public, linked.post(name, "decide")["links"]["click"]).status == 302
    assert kinds_logged(linked, amounts) == ["decision"]
    assert kinds_logged(linked, goals) == ["decision", "reward"]
    assert linked.logged(goals)[1]["goal"] == "click"


def test_the_links_port_has_nothing_else(linked, public):
    for path in ("/", "/healthz", "/openapi.json", "/v1/experiments", "/l/../v1/status"):
        assert public.call("GET", path).status == 404
    assert public.call("POST", path_of(linked.create(), "decide")).status == 404


@pytest.mark.parametrize(
    ("secret", "url", "cause"), [("short", "http://127.0.0.1", "16 or more"), (SECRET, None, "URL")]
)
def test_links_need_a_sound_secret_and_an_address(secret, url, cause):
    with pytest.raises(StreamTsError, match=cause):
        Signer(secret, url, "name")
