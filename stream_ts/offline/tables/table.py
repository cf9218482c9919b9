"""Read a table, and give its rows in time order, in bounded memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec
import numpy as np

from stream_ts import limits
from stream_ts.compiled import Array
from stream_ts.errors import StreamTsError
from stream_ts.offline.files import Progress, unreported
from stream_ts.offline.tables import suspects
from stream_ts.offline.tables.columns import Columns
from stream_ts.offline.tables.guessing import guess_roles
from stream_ts.offline.tables.ordering import sort_rows
from stream_ts.offline.tables.outcomes import add_outcomes
from stream_ts.offline.tables.roles import Roles, as_given
from stream_ts.offline.tables.rows import convert
from stream_ts.offline.tables.sheet import Sheet, load_sheet
from stream_ts.offline.tables.times import find_time
from stream_ts.offline.tables.wide import unpivot
from stream_ts.offline.wording import lookalikes

CHUNK_ROWS = 100_000
_DUCKDB: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "memory_limit": "1GB",
    "threads": 2,
}
_DSJSON_SUMMARY = (
    "took each DSJSON line's labelled action as the arm, minus _label_cost as the reward, "
    "_label_probability as the propensity and c as the features"
)


@dataclass(slots=True)
class Rows:
    """Columns of equal length. Those of text hold None where the file says nothing."""

    line: Array
    time: Array  # Epoch milliseconds, or -1 if the file has no times.
    id: Array
    experiment: Array
    arm: Array
    position: Array  # From 0, whether the file counts from 0 or 1.
    segment: Array
    tries: Array  # 1, unless the rows are sums.
    wins: Array
    reward: Array  # The sum over the row's tries,
    squares: Array  # and the sum of their squares.
    propensity: Array  # NaN unless it is above 0 and at most 1.
    offer: Array  # Tuples of the arms that could have been chosen.
    weight: Array  # How many rows this one stands for, in a log that was sampled.
    context: Array  # JSON with a request's `features` and `candidates`.


class Table:
    """A checked table. `summary` says which columns were used, and `notes` what else to know.

    `kind` is the `reward` setting that can hold its rewards.
    """

    def __init__(self, sheet: Sheet, columns: Columns, weighs: bool) -> None:
        self._sheet, self.notes, self.unit = sheet, sheet.notes, sheet.unit
        roles = _dsjson_roles(sheet, columns) if sheet.is_dsjson else _roles(sheet, columns)
        moment = find_time(sheet, roles)
        try:
            convert(sheet, roles, moment)
            self.kind = add_outcomes(sheet, roles)
            if not sheet.is_dsjson:
                if objections := list(suspects.objections(sheet, roles, weighs)):
                    raise StreamTsError(". Also, ".join(objections[:3]))
                self.notes += suspects.remarks(sheet, roles)
        except StreamTsError as error:
            took = "" if sheet.is_dsjson else f". (It {roles.summary()}.)"
            raise StreamTsError(f"{error}{took}") from None
        self.summary = _DSJSON_SUMMARY if sheet.is_dsjson else roles.summary()
        self.are_sums = roles.are_sums()
        sort_rows(sheet, self.are_sums, [field.name for field in fields(Rows)])
        self.rows, self.smallest_reward, self.largest_weight, self.has_times, self.has_features = (
            sheet.first(
                """SELECT count(*), min(reward), max(weight), min(time) >= 0, count(context) > 0
                   FROM sorted"""
            )
        )
        (self.has_clock,) = sheet.first("SELECT bool_or(time % 86400000 > 0) FROM sorted")
        self.arms = self._arms()

    def chunks(self) -> Iterator[Rows]:
        """The rows by time, and then as they stand in the file."""
        for start in range(0, self.rows, CHUNK_ROWS):
            found: dict[str, Any] = self._sheet.db.execute(
                f"FROM sorted WHERE rowid >= {start} AND rowid < {start + CHUNK_ROWS}"
            ).fetchnumpy()
            for name, column in found.items():
                found[name] = np.ma.getdata(column)
                if np.ma.is_masked(column):
                    found[name][column.mask] = None
            lists = found["offer"].tolist()
            decoded = {text: text and tuple(msgspec.json.decode(text)) for text in set(lists)}
            found["offer"] = np.fromiter(map(decoded.get, lists), object, len(lists))
            yield Rows(**found)

    def _arms(self) -> dict[str | None, list[str]]:
        db = self._sheet.db
        arms: dict[str | None, list[str]] = dict(
            db.execute(
                """SELECT experiment, list(arm ORDER BY arm) FROM (
                       SELECT experiment, arm FROM sorted UNION
                       SELECT experiment, unnest(from_json(offer, '["VARCHAR"]'))
                       FROM (SELECT DISTINCT experiment, offer FROM sorted))
                   GROUP BY experiment ORDER BY experiment"""
            ).fetchall()
        )
        segments = db.execute(
            f"SELECT DISTINCT segment FROM sorted WHERE segment != '' LIMIT {limits.SEGMENTS}"
        )
        self.notes += lookalikes("experiments", filter(None, arms))
        self.notes += [note for names in arms.values() for note in lookalikes("arms", names)][:1]
        self.notes += lookalikes("segments", sorted(name for (name,) in segments.fetchall()))
        return arms


def _roles(sheet: Sheet, columns: Columns) -> Roles:
    unpivot(sheet, columns)
    guess_roles(roles := as_given(sheet, columns))
    return roles


def _dsjson_roles(sheet: Sheet, columns: Columns) -> Roles:
    if any(columns.given().values()) or {*columns.features, *columns.ignore} - {"*"}:
        raise StreamTsError(
            "it is DSJSON, which has no columns to name: only --features '*' applies to it"
        )
    roles = Roles(columns, sheet.columns, sheet.columns)
    for column in sheet.columns:
        is_unused = column.name in ("propensity", "id") and getattr(columns, column.name) == ""
        if column.name != "time" and not is_unused:
            roles.take(column.name, column)
    return roles


@contextmanager
def open_table(
    path: Path, columns: Columns, progress: Progress = unreported, weighs: bool = False
) -> Iterator[Table]:
    """Read a table or a DSJSON log into a scratch database, which lasts as long as the block.

    `weighs` says that the caller uses propensities, so it does not matter who was shown what.
    """
    import duckdb  # Slow to import, and a log of events does not need it.

    with (
        TemporaryDirectory(prefix="stream-ts-") as scratch,
        duckdb.connect(Path(scratch, "table.db"), config=_DUCKDB) as db,
    ):
        db.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        try:
            table = Table(load_sheet(db, path, columns, Path(scratch), progress), columns, weighs)
        except (StreamTsError, duckdb.InvalidInputException, duckdb.IOException) as error:
            message = str(error).splitlines()[0]
            prefix = "" if str(path) in message else f"{path}: "
            raise StreamTsError(prefix + message) from None
        yield table
