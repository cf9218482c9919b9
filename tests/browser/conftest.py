"""Headless Chromium, at the width of a phone and of a laptop."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browser.console import Console
from tests.serving.install import running as running
from tests.serving.install import site as site

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    if not chromium:
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS)


@pytest.fixture
def page(browser):
    """A tab that fails the test if a script throws, or is stopped by the page's own policy."""
    faults = []
    with browser.new_context(viewport={"width": 1280, "height": 800}) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda said: "Security Policy" in said.text and faults.append(said.text))
        yield page
    assert not faults


@pytest.fixture(params=[390, 1280])
def each_width(page, request):
    page.set_viewport_size({"width": request.param, "height": 800})


@pytest.fixture
def console(page, site):
    return Console(page, site)
