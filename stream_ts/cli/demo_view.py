"""What the demo shows while it runs, and when it ends."""

import time
from typing import Any, Self

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.text import Text

from stream_ts.cli.options import note
from stream_ts.cli.report import bar, plain_table, print_report, printable
from stream_ts.kafka.feed import ModelFeed
from stream_ts.local.visitors import CLICK_RATES, FAVOURITES, MEAN_DELAY_S, NAME
from stream_ts.model.model import report_of

_BEST = max(CLICK_RATES, key=CLICK_RATES.__getitem__)
_TASTES = ", ".join(sorted(f"{arm} for {device}" for device, arm in FAVOURITES.items()))
_TRUTH = f"Only the device truly matters, and the best banners are {_TASTES}."
_COLOURS = {"red": "red", "amber": "yellow", "green": "green", "blue": "blue", "violet": "magenta"}
_BAR_CELLS = 24
_FRAME_S = 0.2
_LINE_S = 3


class DemoView:
    """A live table on a terminal, or else a line now and then."""

    def __init__(self, feed: ModelFeed) -> None:
        self._feed = feed
        self._live = Live(console=Console(stderr=True), auto_refresh=False, transient=True)
        self._began = self._due = time.monotonic()

    def __enter__(self) -> Self:
        if self._live.console.is_interactive:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def update(self) -> None:
        if (now := time.monotonic()) < self._due:
            return
        report = self._feed.models[NAME].report()
        arms = report["arms"]
        clock = f"{now - self._began:4.0f} s, {_visitors(arms):,} visitors"
        if self._live.is_started:
            frame = (
                _contextual_frame(report, clock) if "features" in report else _frame(arms, clock)
            )
            self._live.update(frame, refresh=True)
        else:
            shares = (f"{printable(name)} {arm['share']:.0%}" for name, arm in arms.items())
            found = f". {_found(report)}" if "features" in report else ""
            note(f"{clock}; traffic: {', '.join(shares)}{found}")
        self._due = now + (_FRAME_S if self._live.is_started else _LINE_S)


def print_summary(feed: ModelFeed) -> None:
    report = report_of({NAME: feed.models[NAME]}, feed.ledger())
    print_report(report)
    own = report["experiments"][NAME]
    if "features" in own:
        print(f"{_TRUTH} {_found(own)}")
    else:
        print(f"The simulated visitors truly like {_BEST} best. {_gain(own['arms'])}")


def _found(report: dict[str, Any]) -> str:
    if not report["features"]:
        return "No feature has been seen to matter yet."
    first = report["features"][0]
    pairs = sorted(f"{one['arm']} for {one['value']}" for one in first["values"])
    return printable(f"The bandit goes by {first['name']}: {', '.join(pairs)}.")


def _contextual_frame(report: dict[str, Any], clock: str) -> RenderableType:
    table = plain_table("shown", "clicks", "recent traffic")
    table.columns[-1].justify = "left"
    for name in CLICK_RATES:
        arm = report["arms"][name]
        traffic = Text(bar(arm["share"], _BAR_CELLS), _COLOURS[name])
        table.add_row(name, f"{arm['selections']:,}", f"{arm['wins']:,}", traffic)
    story = f"Each visitor has a device, a country and an age. {_TRUTH}"
    return Group(Text(story), Text(), table, Text(), Text(f"{clock}. {_found(report)}"))


def _frame(arms: dict[str, Any], clock: str) -> RenderableType:
    table = plain_table("true rate", "shown", "clicks", "estimate", "traffic now")
    table.columns[-1].justify = "left"
    for name, rate in CLICK_RATES.items():
        arm = arms[name]
        figures = f"{rate:.1%}", f"{arm['selections']:,}", f"{arm['wins']:,}", f"{arm['mean']:.1%}"
        table.add_row(name, *figures, Text(bar(arm["share"], _BAR_CELLS), _COLOURS[name]))
    story = f"The bandit never sees the true rates, and clicks come about {MEAN_DELAY_S} s late."
    return Group(Text(story), Text(), table, Text(), Text(f"{clock}. {_gain(arms)}"))


def _gain(arms: dict[str, Any]) -> str:
    """By the true rates, since the latest visitors' clicks have yet to come."""
    worth = sum(arms[name]["selections"] * rate for name, rate in CLICK_RATES.items())
    equal = _visitors(arms) * sum(CLICK_RATES.values()) / len(CLICK_RATES)
    return f"Expected clicks: {worth:,.0f}, against {equal:,.0f} from an equal split."


def _visitors(arms: dict[str, Any]) -> int:
    return sum(arm["selections"] for arm in arms.values())
