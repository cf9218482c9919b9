"""Figures as Markdown."""

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import astuple
from typing import Any, NamedTuple, TypeVar

MB = 1e6
ABSENT = "-"
_Figures = TypeVar("_Figures", bound=Any)


class Figure(NamedTuple):
    """`limit` is the most that the value should be, if it has a target."""

    name: str
    value: float
    unit: str
    limit: float | None = None


def medians(runs: Sequence[_Figures]) -> _Figures:
    """Of several dataclasses of numbers, the one with the median of each field."""
    return type(runs[0])(*map(statistics.median, zip(*map(astuple, runs), strict=True)))


def number(value: float, unit: str = "") -> str:
    """Three significant digits, or a dash for NaN, which stands for what was not measured."""
    if math.isnan(value):
        return ABSENT
    rounded = float(f"{value:.3g}")
    return (f"{rounded:,.0f}" if abs(rounded) >= 100 else f"{rounded:g}") + unit


def at_least(value: float, target: float, unit: str = "") -> str:
    return _verdict(value, f"at least {number(target, unit)}", value >= target)


def at_most(value: float, target: float, unit: str = "") -> str:
    return _verdict(value, f"at most {number(target, unit)}", value <= target)


def grid(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [columns, ["---"] * len(columns), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def table(title: str, columns: Sequence[str], rows: Iterable[Sequence[str]], note: str) -> str:
    return f"## {title}\n\n{grid(columns, rows)}\n\n{note}\n"


def figures_table(title: str, measures: Iterable[Sequence[list[Figure]]], note: str) -> str:
    """Each measure is a list of runs, which give the same figures. Shows each figure's median."""
    rows = []
    for runs in measures:
        for same in zip(*runs, strict=True):
            name, _, unit, limit = same[0]
            value = statistics.median(figure.value for figure in same)
            rows.append([name, number(value, unit), at_most(value, limit, unit) if limit else ""])
    return table(title, ["Measure", "Result", "Target"], rows, note)


def _verdict(value: float, target: str, met: bool) -> str:
    return ABSENT if math.isnan(value) else f"{target}: {'met' if met else '**missed**'}"
