"""Check a table's values and give its rows in time order, in bounded memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from stream_ts import limits
from stream_ts.compiled import Array
from stream_ts.errors import StreamTsError
from stream_ts.offline.files import Progress, unreported
from stream_ts.offline.tables import spellings
from stream_ts.offline.tables.cells import Source, load_cells
from stream_ts.offline.tables.columns import TOTALS, Columns
from stream_ts.offline.tables.spellings import first_row
from stream_ts.offline.wording import lookalikes, name_lines

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

CHUNK_ROWS = 100_000
_DUCKDB: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "memory_limit": "1GB",
    "threads": 2,
}
_EXPECTED = {
    "arm": f"a name of 1 to {limits.NAME_CHARS} characters",
    "reward": "a number, true or false (see --decimal, and --empty-reward for empty cells)",
    "time": "a date and time or an epoch time (see --day-first; --time '' ignores the column)",
    "position": f"a whole number from 0 to {limits.SLATE_LENGTH} (--position '' ignores it)",
    "experiment": "a name (--experiment-column '' ignores the column)",
}


@dataclass(slots=True)
class Impressions:
    """Columns of equal length. Those of text hold None where the file says nothing."""

    line: Array
    time: Array  # Epoch milliseconds, or -1 if the file has no times.
    id: Array
    experiment: Array
    arm: Array
    position: Array  # From 0, whether the file counts from 0 or 1.
    segment: Array
    reward: Array
    propensity: Array  # NaN unless it is above 0 and at most 1.
    candidates: Array  # Tuples of the arms that could have been chosen.
    weight: Array  # How many impressions the row stands for, in a log that was sampled.


class Table:
    """A checked table. `notes` are things that the user should be told about how it was read."""

    def __init__(self, db: "DuckDBPyConnection", columns: Columns, source: Source) -> None:
        self._db = db
        self.notes, self.unit = source.notes, source.unit
        self._drop_totals()
        self._convert(columns, source)
        for role in _EXPECTED:
            self._check(role)
        self._sort()
        self.rows, self.smallest_reward, self.largest_reward, self.whole_rewards = first_row(
            db, "SELECT count(*), min(reward), max(reward), bool_and(reward IN (0, 1)) FROM sorted"
        )
        if source.counts_impressions and self.largest_reward > 1:
            raise StreamTsError(
                "it has a column of impressions and rewards above 1, so its rows look like sums. "
                "Give one row for each impression, or try the sums with `stream-ts simulate`. "
                "If each row is one impression, rename that column"
            )
        self.arms: dict[str | None, list[str]] = dict(
            db.execute(
                """SELECT experiment, list(arm ORDER BY arm) FROM (
                       SELECT experiment, arm FROM sorted UNION
                       SELECT experiment, unnest(from_json(candidates, '["VARCHAR"]'))
                       FROM (SELECT DISTINCT experiment, candidates FROM sorted))
                   GROUP BY experiment ORDER BY experiment"""
            ).fetchall()
        )
        for arms in self.arms.values():
            self.notes += lookalikes("arms", arms)
        segments = db.execute(
            f"SELECT DISTINCT segment FROM sorted WHERE segment != '' LIMIT {limits.SEGMENTS}"
        )
        self.notes += lookalikes("segments", sorted(name for (name,) in segments.fetchall()))

    def chunks(self) -> Iterator[Impressions]:
        """The rows by time, and then as they stand in the file."""
        for start in range(0, self.rows, CHUNK_ROWS):
            found: dict[str, Any] = self._db.execute(
                f"FROM sorted WHERE rowid >= {start} AND rowid < {start + CHUNK_ROWS}"
            ).fetchnumpy()
            for name, column in found.items():
                found[name] = np.ma.getdata(column)
                if np.ma.is_masked(column):
                    found[name][column.mask] = None
            lists = found["candidates"].tolist()
            decoded = {text: text and tuple(msgspec.json.decode(text)) for text in set(lists)}
            found["candidates"] = np.fromiter(map(decoded.get, lists), object, len(lists))
            yield Impressions(**found)

    def _drop_totals(self) -> None:
        """Leave out a last row that is the only one labelled as a total."""
        (lines,) = first_row(
            self._db,
            f"""SELECT list(line) FROM cells WHERE list_has_any(
                    [lower(arm), lower(time), lower(id), lower(experiment)], {sorted(TOTALS)})""",
        )
        if lines == list(first_row(self._db, "SELECT max(line) FROM cells")):
            self._db.execute("DELETE FROM cells WHERE line = ?", lines)
            self.notes.append(f"left out {self.unit} {lines[0]}, which is a row of totals")

    def _convert(self, columns: Columns, source: Source) -> None:
        db = self._db
        if not first_row(db, "SELECT count(*) FROM cells")[0]:
            raise StreamTsError("; ".join(["it has no rows of impressions", *self.notes]))
        mark = spellings.decimal_mark(db, columns, source.decimal)
        reward = f"if(reward IS NULL, ?::DOUBLE, {spellings.reward(mark)})"
        position = "try_cast(replace(position, ',', '.') AS DOUBLE)"
        db.execute(
            f"""CREATE TABLE typed AS SELECT * REPLACE (
                    if(abs(reward) <= {limits.REWARD_VALUE}, reward, NULL) AS reward,
                    if(propensity > 0 AND propensity <= 1, propensity, 'NaN') AS propensity,
                    if(position BETWEEN 0 AND {limits.SLATE_LENGTH} AND position % 1 = 0,
                       position, NULL)::BIGINT AS position,
                    if(length(arm) <= {limits.NAME_CHARS}, arm, NULL) AS arm,
                    coalesce(weight::DOUBLE, 1) AS weight)
                FROM (SELECT * REPLACE (
                    {reward} AS reward, {spellings.number("propensity", mark)} AS propensity,
                    {spellings.time_ms(db, columns, self.notes)} AS time, {position} AS position)
                FROM cells)""",
            [columns.empty_reward],
        )

    def _check(self, role: str) -> None:
        """Stop unless every row has a value, or none has one and the role can do without."""
        db = self._db
        count, lines = first_row(
            db, f"SELECT count(*), min(line, 10) FROM typed WHERE {role} IS NULL"
        )
        needed = role in ("arm", "reward") or first_row(db, f"SELECT count({role}) FROM cells")[0]
        if count and needed:
            (cell,) = first_row(db, f"SELECT {role} FROM cells WHERE line = {lines[0]}")
            raise StreamTsError(
                f"cannot read the {role} on {name_lines(lines, count, self.unit)}: found "
                f"{f'{cell!r:.60}' if cell else 'an empty cell'}, expected {_EXPECTED[role]}"
            )

    def _sort(self) -> None:
        db = self._db
        db.execute(
            """CREATE TABLE repeats AS SELECT line FROM typed WHERE id IS NOT NULL
               QUALIFY line > min(line) OVER (
                   PARTITION BY id, experiment, position, arm, time, reward)"""
        )
        count, lines = first_row(db, "SELECT count(*), min(line, 10) FROM repeats")
        if count:
            self.notes.append(
                f"left out {name_lines(lines, count, self.unit)}: each repeats an earlier row, "
                "with the same id, time, arm and reward"
            )
        db.execute(
            """CREATE TABLE sorted AS SELECT * REPLACE (
                   coalesce(time, -1) AS time,
                   coalesce(position - (SELECT least(min(position), 1) FROM typed), 0) AS position)
               FROM typed ANTI JOIN repeats USING (line) ORDER BY time, line;
               DROP TABLE cells; DROP TABLE typed"""
        )


@contextmanager
def open_table(path: Path, columns: Columns, progress: Progress = unreported) -> Iterator[Table]:
    """Read a table or a DSJSON log into a scratch database, which lasts as long as the block."""
    import duckdb  # Slow to import, and a log of events does not need it.

    with (
        TemporaryDirectory(prefix="stream-ts-") as scratch,
        duckdb.connect(Path(scratch, "table.db"), config=_DUCKDB) as db,
    ):
        db.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        try:
            table = Table(db, columns, load_cells(db, path, columns, Path(scratch), progress))
        except (StreamTsError, duckdb.InvalidInputException, duckdb.IOException) as error:
            message = str(error).replace(f"{scratch}/cells.parquet", path.name).splitlines()[0]
            prefix = "" if str(path) in message else f"{path}: "
            raise StreamTsError(prefix + message) from None
        yield table
