"""A report as people read it, or as JSON."""

import json
from typing import Any

import click
from rich import box
from rich.console import Console, Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

_BAR_CELLS = 12
_COUNTS = ("selections", "wins", "losses", "pending")


def print_report(report: dict[str, Any], as_json: bool = False) -> None:
    """Write a report to standard output."""
    if as_json:
        click.echo(json.dumps(report, indent=2))
        return
    console = Console()
    if not console.is_terminal:
        console.width = 1000  # So that a line is never folded in a file or a pipe.
    console.print(render_report(report))


def render_report(report: dict[str, Any]) -> RenderableType:
    """A table for each experiment, then the ledger."""
    parts: list[RenderableType] = []
    for name, experiment in report["experiments"].items():
        parts += [Text(printable(name), style="bold"), _arms(experiment["arms"]), Text()]
    if not parts:
        parts.append(Text("No experiments yet."))
    ledger = ", ".join(f"{count:,} {entry}" for entry, count in report["ledger"].items())
    return Group(*parts, Text(f"Events: {ledger}"))


def printable(name: str) -> str:
    """A user's text with its control characters spelled out, so that a terminal only shows it."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in name)


def bar(share: float) -> str:
    """A share from 0 to 1, drawn and in figures."""
    return f"{'█' * round(share * _BAR_CELLS):<{_BAR_CELLS}} {share:6.1%}"


def _arms(arms: dict[str, Any]) -> Table:
    figures = (Column(title, justify="right", no_wrap=True) for title in (*_COUNTS, "mean", "best"))
    table = Table(Column("arm", overflow="fold"), *figures, "share", box=box.SIMPLE_HEAD)
    table.show_edge = table.pad_edge = False
    for name, arm in arms.items():
        counts = (f"{arm[count]:,.0f}" for count in _COUNTS)
        chances = f"{arm['mean']:.4g}", f"{arm['p_best']:.1%}", bar(arm["share"])
        table.add_row(Text(printable(name)), *counts, *chances)
    return table
