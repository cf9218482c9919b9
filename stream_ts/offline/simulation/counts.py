"""Read a table of impressions and clicks for each arm, of one test or of many."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from unicodedata import normalize

import numpy as np

from stream_ts import limits
from stream_ts.errors import StreamTsError
from stream_ts.offline.files import format_of, unreported
from stream_ts.offline.simulation.world import World
from stream_ts.offline.tables.columns import TOTALS, USUAL_NAMES, Columns
from stream_ts.offline.tables.delimited import Delimited
from stream_ts.offline.wording import listed

_NAMES = {
    "arm": f"{USUAL_NAMES['arm']} headline name",
    "reward": "clicks conversions wins successes",
    "impressions": "impressions views visitors trials tries",
    "experiment": f"{USUAL_NAMES['experiment']} test test_id",
}
_WHOLE = re.compile(r"(\d+|[1-9]\d{0,2}([.,'\u2019\s])\d{3}(?:\2\d{3})*)(?:[.,]0{0,2})?", re.ASCII)


class _CountColumns(Columns):
    def matches(self, role: str, header: Sequence[str]) -> list[int]:
        """The first of the role's usual names that the header has."""
        found = (Columns(arm=name).matches("arm", header) for name in _NAMES.get(role, "").split())
        return next(filter(None, found), [])

    def locate(self, header: Sequence[str]) -> dict[str, list[int]]:
        located = {role: found for role in _NAMES if (found := self.matches(role, header))}
        for role, names in _NAMES.items():
            count = len(located.get(role, ()))
            if count > 1 or (count == 0 and role != "experiment"):
                raise StreamTsError(
                    f"expected one column named {names.split()[0]!r}, but the header has "
                    f"{listed(header, 20)}: head the columns arm, impressions and "
                    "clicks, and test if there are several tests"
                )
        return located


def read_worlds(path: Path) -> dict[str, World]:
    """For each test, a world with its traffic and observed rates. An arm's rows are added up."""
    if format_of(path) != "csv":
        raise StreamTsError(
            f"{path} is empty or not CSV: expected a row of impressions and clicks for each arm"
        )
    try:
        worlds = {}
        for test, arms in sorted(_read_counts(path).items()):
            names = sorted(arm for arm in arms if arms[arm][0])
            if len(names) > limits.ARMS:
                raise StreamTsError(f"a test has {len(names)} arms: the limit is {limits.ARMS}")
            if names:
                shown, clicks = np.array([arms[arm] for arm in names], float).T
                worlds[test] = World.steady(clicks / shown, int(shown.sum()), names)
        if not worlds:
            raise StreamTsError("it has no impressions: expected a row for each arm")
    except StreamTsError as error:
        raise StreamTsError(f"{error}" if str(path) in str(error) else f"{path}: {error}") from None
    return worlds


def _read_counts(path: Path) -> dict[str, dict[str, list[int]]]:
    table = Delimited(path, _CountColumns())
    tests: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(lambda: [0, 0]))
    all_shown = 0
    for line, *cells in table.rows(unreported):
        trimmed = (normalize("NFC", str(cell)).strip() for cell in cells)
        row = dict(zip(table.roles, trimmed, strict=True))
        test, arm = row.get("experiment", "test"), row["arm"]
        shown, clicks = _whole(row["impressions"], line), _whole(row["reward"], line)
        labels = {test.casefold(), arm.casefold()}
        if labels & TOTALS and shown in (all_shown, sum(one[0] for one in tests[test].values())):
            continue
        if not (test and arm):
            raise StreamTsError(f"line {line} does not name its {'arm' if test else 'test'}")
        if clicks > shown:
            raise StreamTsError(
                f"line {line} has {clicks:,} clicks from {shown:,} impressions: "
                "expected at most one click an impression"
            )
        counts = tests[test][arm]
        counts[:] = counts[0] + shown, counts[1] + clicks
        all_shown += shown
    return tests


def _whole(cell: str, line: object) -> int:
    """A count has no fraction, so a mark before three digits can only group thousands."""
    if not (match := _WHOLE.fullmatch(" ".join(cell.split()))) or len(cell) > 24:
        raise StreamTsError(f"line {line} has {cell!r:.60} for a count: expected a whole number")
    return int(re.sub(r"\D", "", match[1]))
