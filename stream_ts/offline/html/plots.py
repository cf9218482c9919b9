"""Plots that fit any width. Only their shapes are stretched: labels are the page's own text."""

from collections.abc import Iterable, Mapping
from itertools import pairwise

import numpy as np
from markupsafe import Markup

from stream_ts.compiled import Array
from stream_ts.offline.html.axes import Axis, number_axis
from stream_ts.offline.html.markup import aside, colour, keyed, tag

# A curve may leave the plot, which clips it, by this many times its height.
_OVERSHOOT = 100


def lines(
    caption: str,
    x: Axis,
    y: Axis,
    at: Array,
    series: Mapping[str, Array],
    marks: Iterable[float] = (),
) -> Markup:
    """A line for each name, but for its values that are NaN. `marks` are dashed, along `x`."""
    shapes = []
    for name, values in reversed(list(series.items())):
        points, paint = _points(x.place(at), y.place(values)), colour(name, list(series))
        shapes.append(tag("polyline", points=points, class_=paint))
        if points:
            shapes.append(tag("path", d=f"M{points.split()[-1]}h0", class_=f"end {paint}"))
    return _plot(caption, x, y, shapes, list(series), marks)


def bands(
    caption: str, x: Axis, edges: Array, shares: Mapping[str, Array], marks: Iterable[float] = ()
) -> Markup:
    """Shares of a whole, stacked. Each holds from one of `edges` to the next."""
    y = number_axis("", 0, 1, is_percent=True)
    across = x.place(edges).repeat(2)[1:-1]
    levels = y.place(np.cumsum([np.zeros(len(edges) - 1), *shares.values()], axis=0)).repeat(2, 1)
    shapes = [
        tag(
            "polygon",
            points=_points(np.append(across, across[::-1]), np.append(above, below[::-1])),
            class_=colour(name, list(shares)),
        )
        for name, (below, above) in zip(shares, pairwise(levels), strict=True)
    ]
    return _plot(caption, x, y, shapes, list(shares), marks)


def _points(across: Array, up: Array) -> str:
    down = (100 - up).clip(-100 * _OVERSHOOT, 100 * _OVERSHOOT)
    return " ".join(f"{x:.2f},{y:.2f}" for x, y in zip(across, down, strict=True) if np.isfinite(y))


def _plot(
    caption: str,
    x: Axis,
    y: Axis,
    shapes: list[Markup],
    names: list[str],
    marks: Iterable[float],
) -> Markup:
    heights = {f"{100 - y.place(value):.2f}": label for value, label in y.labels.items()}
    grid = (tag("path", d=f"M0,{height}H100", class_="grid") for height in heights)
    dashes = (tag("path", d=f"M{x.place(mark):.2f},0V100", class_="mark") for mark in marks)
    drawing = tag(
        "svg",
        *grid,
        *shapes,
        *dashes,
        viewBox="0 0 100 100",
        preserveAspectRatio="none",
        role="img",
        aria_label=caption,
    )
    up = (tag("span", label, style=f"top:{height}%") for height, label in heights.items())
    along = (
        tag("span", label, style=f"--at:{x.place(value):.2f}cqw")
        for value, label in x.labels.items()
    )
    return tag(
        "figure",
        tag("figcaption", caption, tag("span", f" {y.title}", class_="soft")),
        tag(
            "div",
            tag("div", *up, class_="y"),
            drawing,
            tag("div", *along, class_="x crowded" if x.is_crowded() else "x"),
            aside(x.title),
            class_="plot",
        ),
        tag("div", *(keyed(name, names) for name in names), class_="legend"),
        class_="card",
    )
