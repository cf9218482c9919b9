"""Self-contained HTML reports: no script, no outside file, and all text escaped.

Each function gives one part of a page. Importing this module is slow, so do it when it is needed.
"""

import io
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from stream_ts.errors import StreamTsError

_PAGE = Markup("""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
body {{ font: 15px/1.5 system-ui, sans-serif; color: #1c2330; background: #fff;
       max-width: 56rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere; }}
h2 {{ margin-top: 2.5rem; }}
table {{ border-collapse: collapse; font-variant-numeric: tabular-nums; }}
th, td {{ padding: .25rem .7rem; border-bottom: 1px solid #dde1e8; text-align: right; }}
th:first-child, td:first-child {{ text-align: left; }}
figure {{ margin: 1.5rem 0; }}
figcaption {{ font-weight: 600; }}
svg {{ max-width: 100%; height: auto; }}
</style>
</head>
<body>
<h1>{title}</h1>
{body}
</body>
</html>
""")
_STYLE: Any = {
    "text.parse_math": False,  # A name may hold dollar signs.
    "svg.fonttype": "none",
    "svg.hashsalt": "stream_ts",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.3,
    "date.converter": "concise",
}
_LABEL_CHARS = 32


def write_page(path: Path, title: str, parts: Iterable[Markup]) -> None:
    page = _PAGE.format(title=title, body=Markup("\n").join(parts))
    try:
        path.write_text(page, encoding="utf-8", errors="replace")
    except OSError as error:
        raise StreamTsError(f"cannot write {path}: {error.strerror}") from None


def heading(words: str) -> Markup:
    return _tag("h2", [words])


def paragraph(words: str) -> Markup:
    return _tag("p", [words])


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Markup:
    lines = [_tag("tr", (_tag("td", [cell]) for cell in row)) for row in rows]
    return _tag("table", [_tag("tr", (_tag("th", [cell]) for cell in header)), *lines])


def plot(caption: str, draw: Callable[[Axes], object], height_inches: float = 3.2) -> Markup:
    """Whatever `draw` puts on Matplotlib axes, as inline SVG."""
    svg = io.StringIO()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # The browser's fonts draw the text.
        figure = Figure(figsize=(8.5, height_inches), layout="constrained")
        draw(figure.subplots())
        unsigned = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(svg, format="svg", metadata=unsigned)
    image = Markup("<svg" + svg.getvalue().partition("<svg")[2])
    return _tag("figure", [_tag("figcaption", [caption]), image])


def lines(caption: str, x: Any, series: Mapping[str, Any], x_label: str, y_label: str) -> Markup:
    """A line for each name. `x` may be numbers or datetimes."""

    def draw(axes: Axes) -> None:
        drawn = [axes.plot(x, values)[0] for values in series.values()]
        axes.legend(drawn, _labels(series), loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
        axes.set(xlabel=x_label, ylabel=y_label)

    return plot(caption, draw)


def intervals(
    caption: str, estimates: Mapping[str, tuple[float, float, float]], x_label: str
) -> Markup:
    """For each name, a (value, low, high) as a dot on a bar."""

    def draw(axes: Axes) -> None:
        rows = range(len(estimates))
        values, lows, highs = zip(*estimates.values(), strict=True)
        axes.hlines(rows, lows, highs, linewidth=3, alpha=0.5)
        axes.plot(values, rows, "o")
        axes.set_yticks(rows, _labels(estimates))
        axes.set(xlabel=x_label, ylim=(len(rows) - 0.5, -0.5))

    return plot(caption, draw, 0.9 + 0.3 * len(estimates))


def _labels(names: Iterable[str]) -> list[str]:
    return [name if len(name) <= _LABEL_CHARS else name[:_LABEL_CHARS] + "…" for name in names]


def _tag(name: str, children: Iterable[str]) -> Markup:
    return Markup("<{0}>{1}</{0}>").format(name, Markup().join(children))
