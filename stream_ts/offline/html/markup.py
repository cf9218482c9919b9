"""The parts of a page. Any text that is not `Markup` is escaped on its way in."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence

from markupsafe import Markup

COLOURS = 8
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def tag(element: str, /, *children: str, **attributes: object) -> Markup:
    """`class_` stands for class, and `aria_label` for aria-label."""
    given = Markup().join(
        Markup(' {}="{}"').format(key.rstrip("_").replace("_", "-"), value)
        for key, value in attributes.items()
    )
    return Markup("<{0}{1}>{2}</{0}>").format(element, given, Markup().join(children))


def name(text: str) -> Markup:
    """A user's text as typed and in its own direction, with control characters spelled out."""
    return tag("bdi", _CONTROLS.sub(lambda found: repr(found[0])[1:-1], text))


def colour(text: str, series: Sequence[str]) -> str:
    """The class that paints a name. The first few of `series` have a colour; the rest are grey."""
    return f"series-{series.index(text) if text in series[:COLOURS] else COLOURS}"


def keyed(text: str, series: Sequence[str]) -> Markup:
    """A name behind a dot of its series' colour."""
    return tag("span", name(text), class_=f"key {colour(text, series)}")


def aside(*words: str) -> Markup:
    return tag("p", *words, class_="soft")


def callout(title: str, sentences: Iterable[str], kind: str = "") -> Markup:
    """What must be read before the figures. `kind` may be "good" or "bad"."""
    lines = (tag("p", sentence) for sentence in sentences)
    return tag("div", tag("strong", title), *lines, class_=f"card callout {kind}")


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Markup:
    """The first cell names its row. On a phone each row is a card, with a label for each figure."""
    head = tag("tr", *(tag("th", title, scope="col") for title in header))
    body = (
        tag(
            "tr",
            tag("th", first, scope="row"),
            *(tag("td", cell, data_label=at) for at, cell in zip(header[1:], cells, strict=True)),
        )
        for first, *cells in rows
    )
    whole = tag("table", tag("thead", head), tag("tbody", *body))
    return tag("div", whole, class_="card table", tabindex=0)


def interval_bars(
    estimates: Mapping[str, tuple[float, float, float]], series: Sequence[str]
) -> dict[str, Markup]:
    """For each (value, low, high), a mark on a bar. All are drawn to one scale."""
    ends = [end for estimate in estimates.values() for end in estimate if math.isfinite(end)]
    least, most = min(ends, default=0), max(ends, default=0)

    def place(value: float) -> str:
        return f"{min(1, max(0, (value - least) / (most - least or 1))):.1%}"

    return {
        key: tag(
            "i",
            class_=f"interval {colour(key, series)}",
            style="--at:{};--start:{};--end:{}".format(*map(place, estimate)),
        )
        for key, estimate in estimates.items()
    }
