"""The list of experiments that the console opens on: searched, sorted and cut to a page."""

import heapq
from collections.abc import Callable, Iterable
from typing import Any

from stream_ts.errors import Refused

# An experiment's name, and its model's headline.
Row = dict[str, Any]


def needs_attention(row: Row) -> bool:
    return bool(row["warnings"]) or row["learning"] == "paused"


def _by_attention(row: Row) -> Any:
    """Those that have stopped learning, then those with warnings. Concluded ones come last."""
    learning = row["learning"]
    return learning != "paused", not row["warnings"], learning == "concluded", -row["selections"]


ORDERS: dict[str, Callable[[Row], Any]] = {
    "attention": _by_attention,
    "name": lambda row: row["name"].casefold(),
    "selections": lambda row: -row["selections"],
    "arms": lambda row: -row["arms"],
}


def listing(rows: Iterable[Row], search: str, sort: str, offset: int, limit: int) -> dict[str, Any]:
    """Rows are taken one at a time, so that the thread that decides is never kept waiting."""
    if sort not in ORDERS:
        raise Refused("bad_event", f"sort must be {' or '.join(ORDERS)}, not {sort!r:.60}", "sort")
    wanted, order = search.strip().casefold(), ORDERS[sort]
    counts = {"found": 0, "attention": 0}

    def is_found(row: Row) -> bool:
        found = wanted in row["name"].casefold()
        counts["found"] += found
        counts["attention"] += needs_attention(row)
        return found

    found = filter(is_found, rows)
    first = heapq.nsmallest(offset + limit, found, key=lambda row: (order(row), row["name"]))
    return counts | {"experiments": first[offset:]}
