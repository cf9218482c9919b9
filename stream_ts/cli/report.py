"""A report as people read it, or as JSON."""

import json
from collections.abc import Iterator
from typing import Any

import click
import msgspec
from rich import box
from rich.console import Console, Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

_BAR_CELLS = 10
_SEGMENTS_SHOWN = 8
_COUNTS = ("selections", "wins", "losses", "pending")
_VERDICTS = {"winner": "Verdict: {} is best.", "no_difference": "Verdict: the best arms are level."}
# Narrower terminals get neither intervals nor bars.
_WIDE = 110


def results_console() -> Console:
    """Standard output, on which text stays text, and no line is folded in a file or a pipe."""
    console = Console(highlight=False, markup=False)
    if not console.is_terminal:
        console.width = 1000
    return console


def print_report(report: dict[str, Any], as_json: bool = False) -> None:
    """Write a report to standard output."""
    if as_json:
        click.echo(msgspec.json.format(json.dumps(report)))  # `dumps` is slow to indent.
        return
    console = results_console()
    console.print(render_report(report, wide=console.width >= _WIDE))


def render_report(report: dict[str, Any], wide: bool = False) -> RenderableType:
    """A table for each experiment, then the ledger."""
    parts: list[RenderableType] = []
    for name, experiment in report["experiments"].items():
        parts += [Text(printable(name), style="bold"), _arms(experiment["arms"], wide)]
        parts += [*map(Text, _remarks(experiment)), Text()]
    if not parts:
        parts.append(Text("No experiments yet."))
    ledger = ", ".join(f"{count:,} {entry}" for entry, count in report["ledger"].items())
    return Group(*parts, Text(f"Events: {ledger}"))


def printable(name: str) -> str:
    """A user's text with its control characters spelled out, so that a terminal only shows it."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in name)


def bar(share: float, cells: int = _BAR_CELLS) -> str:
    """A share from 0 to 1, in figures and drawn."""
    return f"{share:6.1%} {'█' * round(share * cells):<{cells}}"


def plain_table(*figures: str) -> Table:
    """A table of arms: a column of names, then these columns of figures."""
    columns = (Column(Text(title), justify="right", no_wrap=True) for title in figures)
    names = Column("arm", overflow="fold")
    return Table(names, *columns, box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0))


def _arms(arms: dict[str, Any], wide: bool) -> Table:
    earns = any(arm["reward_total"] != arm["wins"] for arm in arms.values())
    goals = list(next(iter(arms.values())).get("goals", ()))[1:] if wide else []
    more = [*["earned"] * earns, *map(printable, goals)]
    table = plain_table(*_COUNTS, *more, "mean", *["95% interval"] * wide, "p_best", "share")
    table.columns[-1].justify = "left" if wide else "right"
    for name, arm in arms.items():
        table.add_row(
            Text(printable(name) + ("" if arm["active"] else " (off)")),
            *(f"{arm[count]:,.0f}" for count in _COUNTS),
            *[f"{arm['reward_total']:,.2f}"] * earns,
            *(f"{arm['goals'][goal]['wins']:,}" for goal in goals),
            f"{arm['mean']:.4g}",
            *[f"{arm['low']:.3g} to {arm['high']:.3g}"] * wide,
            f"{arm['p_best']:.1%}",
            bar(arm["share"]) if wide else f"{arm['share']:.1%}",
        )
    return table


def _remarks(experiment: dict[str, Any]) -> Iterator[str]:
    yield from (f"Warning: {printable(one['message'])}" for one in experiment["warnings"])
    if experiment["learning"] == "concluded":
        yield "Concluded: everyone gets the declared winner."
    elif experiment["verdict"] in _VERDICTS:
        arms = experiment["arms"]
        leader = printable(max(arms, key=lambda arm: arms[arm]["p_best"]))
        yield _VERDICTS[experiment["verdict"]].format(leader)
    if features := experiment.get("features"):
        named = (f"{printable(one['name'])} ({one['importance']:.0%})" for one in features)
        yield f"Features that change the best arm, for this share of requests: {', '.join(named)}"
    if folded := experiment.get("folded"):
        yield f"{folded['arms']:,} long-retired arms had {folded['wins']:,} more wins."
    if (lift := experiment.get("lift")) and lift["value"] is not None:
        interval = "too early for an interval"
        if lift["low"] is not None:
            interval = f"95% interval {lift['low']:+.3g} to {lift['high']:+.3g}"
        yield f"Lift over the holdout: {lift['value']:+.3g} a try ({interval})"
    if visibility := experiment.get("visibility"):
        yield "Positions are seen: " + ", ".join(f"{each:.0%}" for each in visibility)
    if segments := experiment.get("segments"):
        names = ", ".join(map(printable, segments[:_SEGMENTS_SHOWN]))
        more = len(segments) - _SEGMENTS_SHOWN
        yield f"Segments: {names}" + (f" and {more:,} more" if more > 0 else "")
