"""What any page must get right, whatever it shows."""

import os
import re
from pathlib import Path

from axe_playwright_python.sync_playwright import Axe

WIDTHS = 390, 1280
# Names that are long and alike, run from right to left, or hold joiners or markup.
NAMES = [
    "free-shipping-on-every-order-over-fifty-dollars-a",
    "free-shipping-on-every-order-over-fifty-dollars-b",
    "شحن مجاني!",
    "免费送货",
    "👨\u200d👩\u200d👧",
    "<img src=x onerror=alert(1)>",
]

_LAYOUT_FAULTS = r"""() => {
    const faults = [];
    if (document.documentElement.scrollWidth > innerWidth) faults.push("the page is too wide");
    for (const table of document.querySelectorAll(".table")) {
        if (table.scrollWidth > table.clientWidth) faults.push(`too wide: ${table.innerText}`);
    }
    const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
    while (texts.nextNode()) {
        const text = texts.currentNode, parent = text.parentElement;
        if (parseFloat(getComputedStyle(parent).fontSize) < 10) faults.push(`tiny: ${text.data}`);
        if (!parent.closest("td, .plot") || parent.closest("bdi, .words")) continue;
        for (const number of text.data.matchAll(/\d[\d,.]*/g)) {
            const range = new Range();
            range.setStart(text, number.index);
            range.setEnd(text, number.index + number[0].length);
            if (range.getClientRects().length > 1) faults.push(`split: ${number[0]}`);
        }
    }
    for (const axis of document.querySelectorAll(".plot .x")) {
        const boxes = [...axis.children].flatMap((label) => [...label.getClientRects()]);
        if (boxes.some((box, at) => at && box.left < boxes[at - 1].right)) {
            faults.push(`labels overlap: ${axis.innerText}`);
        }
    }
    return faults;
}"""


def assert_sound(page, view):
    """It fits, its figures are whole, and axe-core finds nothing serious.

    With STREAM_TS_SCREENSHOTS set to a folder, it also leaves a picture there.
    """
    if folder := os.environ.get("STREAM_TS_SCREENSHOTS"):
        is_whole = not page.locator("dialog[open]").count()
        path = Path(folder, f"{view}-{page.viewport_size['width']}.png")
        page.screenshot(path=path, full_page=is_whole, caret="initial")
    assert not (faults := page.evaluate(_LAYOUT_FAULTS)), faults
    debris = re.findall(
        r"NaN|Infinity|undefined|\[object|\b\d\.\d+e[+-]\d", page.inner_text("body")
    )
    assert not debris, debris
    assert page.locator("main img").count() == 0
    violations = Axe().run(page).response["violations"]
    serious = [
        (violation["id"], node["html"])
        for violation in violations
        for node in violation["nodes"]
        if violation["impact"] in ("serious", "critical")
    ]
    assert not serious, serious


def assert_sound_at_each_width(page, view):
    for width in WIDTHS:
        page.set_viewport_size({"width": width, "height": 800})
        assert_sound(page, view)
