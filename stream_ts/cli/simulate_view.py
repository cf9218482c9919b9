"""A simulation's summary in the terminal, or as a page."""

from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
from markupsafe import Markup
from rich import box
from rich.table import Column, Table
from rich.text import Text

from stream_ts.cli.pages import provenance
from stream_ts.cli.report import printable, results_console
from stream_ts.offline.html import markup, plots
from stream_ts.offline.html.axes import number_axis
from stream_ts.offline.html.document import write_page
from stream_ts.offline.html.figures import figure
from stream_ts.offline.simulation.baselines import EQUAL

_Rows = list[list[str]]
_MARKS = (
    ("●", "green"),
    ("+", "cyan"),
    ("x", "yellow"),
    ("·", "red"),
    ("o", "magenta"),
    ("*", "blue"),
)
_HEIGHT = 12
_ARMS_SHOWN = 20
_CURVE = "Regret so far"
_MEANING = "Regret is the expected reward lost against always showing the best arm."


def print_summary(summary: dict[str, Any]) -> None:
    console = results_console()
    for part in _title(summary), _table(_scores(summary)), _table(_split(summary)), _plot(summary):
        console.print(part)
        console.print()
    console.print(_MEANING)


def write_html(path: Path, summary: dict[str, Any]) -> None:
    (header, *scores), (policies, *split) = _scores(summary), _split(summary)
    curves = {
        name: np.array([0, *one["regret_curve"]]) for name, one in summary["policies"].items()
    }
    visitors = np.array([0, *summary["curve_visitors"]])

    def plot(caption: str, top: float) -> Markup:
        x, y = number_axis("visitors", 0, visitors[-1]), number_axis("", 0, 1.05 * top)
        return plots.lines(caption, x, y, visitors, curves)

    drawn = (
        plot(_CURVE, max(curve.max() for curve in curves.values())),
        plot(f"{_CURVE}, closer up", _learners_top(summary)),
    )
    parts = [
        markup.aside(f"{_title(summary)} {_MEANING}"),
        markup.table(
            [title.capitalize() for title in header],
            ([markup.keyed(name, list(curves)), *cells] for name, *cells in scores),
        ),
        markup.tag("div", *drawn, class_="plots"),
        markup.tag("h2", "Traffic split"),
        markup.table(["Arm", *policies[1:]], ([markup.name(arm), *rest] for arm, *rest in split)),
    ]
    write_page(path, "Simulation", provenance(), parts)


def _learners_top(summary: dict[str, Any]) -> float:
    """The most regret of the policies that learn."""
    policies = summary["policies"].items()
    return max(max(policy["regret_curve"]) for name, policy in policies if name != EQUAL) or 1.0


def _title(summary: dict[str, Any]) -> str:
    tests = f" in {summary['tests']:,} tests" if summary["tests"] > 1 else ""
    return (
        f"{summary['visitors']:,} visitors{tests}. "
        f"Means ± standard errors of {summary['seeds']} seeds."
    )


def _scores(summary: dict[str, Any]) -> _Rows:
    rows = [["policy", "regret", "reward", f"over the {EQUAL}"]]
    for name, policy in summary["policies"].items():
        totals = (policy[key] for key in ("regret", "reward"))
        gain = policy["over_equal_split"]
        lift = f"{gain['mean']:+.1%} ± {gain['error']:.1%}" if gain and name != EQUAL else ""
        rows.append(
            [name, *(f"{_figure(t['mean'])} ± {_figure(t['error'])}" for t in totals), lift]
        )
    return rows


def _figure(value: float) -> str:
    return figure(value, 3 if value >= 10 else 2)


def _split(summary: dict[str, Any]) -> _Rows:
    """Of many arms, those that the engine showed most."""
    splits = [policy["split"] for policy in summary["policies"].values()]
    groups = {arm: [arm] for arm in splits[0]}
    if len(groups) > _ARMS_SHOWN:
        ranked = sorted(splits[0], key=splits[0].get, reverse=True)
        top, rest = ranked[: _ARMS_SHOWN - 1], ranked[_ARMS_SHOWN - 1 :]
        groups = {arm: [arm] for arm in top} | {f"{len(rest):,} other arms": rest}
    return [["traffic to", *summary["policies"]]] + [
        [label, *(f"{sum(map(split.get, arms)):.1%}" for split in splits)]
        for label, arms in groups.items()
    ]


def _table(rows: _Rows) -> Table:
    first, *others = rows[0]
    figures = (Column(title, justify="right", no_wrap=True) for title in others)
    table = Table(Column(first, overflow="fold"), *figures, box=box.SIMPLE_HEAD)
    table.show_edge = table.pad_edge = False
    for row in rows[1:]:
        table.add_row(*(Text(printable(cell)) for cell in row))
    return table


def _plot(summary: dict[str, Any]) -> Text:
    """The scale fits the policies that learn, so the equal split may leave by the top."""
    curves = {name: policy["regret_curve"] for name, policy in summary["policies"].items()}
    top = _learners_top(summary)
    width = len(summary["curve_visitors"])
    cells = [[(" ", "")] * width for _ in range(_HEIGHT + 1)]
    for curve, mark in reversed(list(zip(curves.values(), cycle(_MARKS)))):
        for column, regret in enumerate(curve):
            if (level := round(regret / top * _HEIGHT)) <= _HEIGHT:
                cells[level][column] = mark
    labels = {level: _figure(top * level / _HEIGHT) for level in (0, _HEIGHT // 2, _HEIGHT)}
    margin = max(map(len, labels.values()))
    lines = [
        Text.assemble(f"{labels.get(level, ''):>{margin}} │", *cells[level])
        for level in range(_HEIGHT, -1, -1)
    ]
    axis = f"{'':{margin}} └{'─' * width} {summary['visitors']:,} visitors"
    keys = (Text.assemble(mark, f" {name}") for mark, name in zip(cycle(_MARKS), curves))
    return Text("\n").join([Text(_CURVE), *lines, Text(axis), Text("   ").join(keys)])
