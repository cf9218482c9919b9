"""Load any format into one DuckDB table of text, `sheet`.

Its fields are `n`, which numbers the rows, `line`, and one for each of the file's columns. No
user's text enters the SQL, here or in any later step.
"""

from __future__ import annotations

import csv
import re
import shutil
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any
from unicodedata import normalize

from stream_ts import limits
from stream_ts.errors import StreamTsError
from stream_ts.offline.files import Progress, format_of, opened
from stream_ts.offline.tables.column import Column
from stream_ts.offline.tables.columns import Columns
from stream_ts.offline.tables.delimited import Delimited
from stream_ts.offline.tables.dsjson import Dsjson
from stream_ts.offline.tables.json_rows import JsonRows
from stream_ts.offline.tables.totals import TOTAL
from stream_ts.offline.wording import name_lines

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_LINE_BYTES = 1 << 25
_SAMPLE_CELLS = 200_000
_SAMPLE_ROWS = 5000


@dataclass
class Sheet:
    """`unit` is what the file's rows are counted in; `decimal` is its usual mark, if it has one.

    `notes` are things that the user should be told about how it was read.
    """

    db: DuckDBPyConnection
    unit: str = "line"
    decimal: str | None = "point"
    is_dsjson: bool = False
    columns: list[Column] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def first(self, query: str, *values: object) -> Any:
        return self.db.execute(query, values).fetchone()

    def lines(self, table: str, condition: str) -> str | None:
        """Such as "lines 3, 8 and 40 more", for the rows that meet a condition."""
        count, lines = self.first(
            f"SELECT count(*), min(line, 10) FROM (SELECT DISTINCT line FROM {table} "
            f"WHERE {condition})"
        )
        return name_lines(lines, count, self.unit) if count else None

    def leave_out(self, table: str, condition: str, what: str) -> None:
        if lines := self.lines(table, condition):
            self.db.execute(f"DELETE FROM {table} WHERE {condition}")
            self.notes.append(f"left out {lines}: {what}")

    def describe(self, header: list[str]) -> None:
        """Set `columns` from rows that are drawn from all over the table."""
        (count,) = self.first("SELECT count(*) FROM sheet")
        if not count:
            raise StreamTsError("; ".join(["it has no rows under its header", *self.notes]))
        step = count // min(_SAMPLE_ROWS, _SAMPLE_CELLS // len(header)) + 1
        found = self.db.execute(
            f"SELECT * EXCLUDE (n, line) FROM sheet WHERE n = 1 OR hash(n) % {step} = 0 ORDER BY n"
        )
        rows = [[normalize("NFKC", cell or "").strip() for cell in row] for row in found.fetchall()]
        is_total = re.compile(TOTAL).fullmatch
        rows = [row for row in rows if not any(map(is_total, row))] or rows
        rows = [row for row in rows if any(row[1:])] or rows  # Not the remarks under a table.
        self.columns = [
            Column(name.strip(), f"c{at}", [row[at] for row in rows])
            for at, name in enumerate(header)
        ]


def load_sheet(
    db: DuckDBPyConnection, path: Path, columns: Columns, scratch: Path, progress: Progress
) -> Sheet:
    kind, sheet = format_of(path), Sheet(db)
    if kind == "parquet":
        import duckdb

        try:
            header, sheet.unit = _load_parquet(db, path, scratch), "row"
        except duckdb.Error as error:
            reason = str(error).replace(f"{scratch}/sheet.parquet", path.name).splitlines()[0]
            raise StreamTsError(f"it cannot be read as Parquet ({reason}): save it again") from None
    elif kind == "dsjson":
        log, sheet.is_dsjson = Dsjson(path), True
        header = _load_rows(db, log.header, log.rows(progress), scratch)
        sheet.notes += log.notes()
    elif kind == "json":
        objects = JsonRows(path)
        header = _load_rows(db, objects.header, objects.rows(progress), scratch)
        sheet.unit = objects.unit
    elif kind == "csv":
        text = Delimited(path, columns)
        header = _load_rows(db, text.header, text.rows(progress), scratch)
        sheet.decimal = None if text.separator == ";" else "point"
        sheet.notes += text.notes
    else:
        raise StreamTsError("it is empty or a log of events: expected a table with a header")
    sheet.describe(header)
    return sheet


def _check_width(header: list[str]) -> None:
    if not 0 < len(header) <= limits.ARMS:
        raise StreamTsError(f"it has {len(header):,} columns: expected 1 to {limits.ARMS:,}")


def _load_rows(
    db: DuckDBPyConnection, header: list[str], rows: Iterable[list[Any]], scratch: Path
) -> list[str]:
    _check_width(header)
    clean = scratch / "sheet.csv"
    with clean.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)
    types = {"line": "BIGINT"} | {f"c{at}": "VARCHAR" for at in range(len(header))}
    db.execute(
        f"""CREATE TABLE sheet AS SELECT row_number() OVER () AS n, * FROM read_csv(
                ?, columns={types}, auto_detect=false, header=false, delim=',', quote='"',
                escape='"', new_line='\\r\\n', max_line_size={_LINE_BYTES},
                buffer_size={_LINE_BYTES})""",
        [str(clean)],
    )
    clean.unlink()
    return header


def _load_parquet(db: DuckDBPyConnection, path: Path, scratch: Path) -> list[str]:
    # DuckDB takes a path for a pattern or an address, and cannot unzip Parquet: give it a copy.
    copy = scratch / "sheet.parquet"
    with opened(path) as (stream, _), copy.open("wb") as file:
        shutil.copyfileobj(stream, file)
    described = db.execute("DESCRIBE FROM read_parquet(?)", [str(copy)]).fetchall()
    header = [name for name, *_ in described]
    _check_width(header)
    cells = (
        rf"regexp_replace(#{at + 1}::VARCHAR, '\.0+$', '') AS c{at}"
        if kind.startswith(("FLOAT", "DOUBLE", "DECIMAL"))
        else f"#{at + 1}::VARCHAR AS c{at}"
        for at, (_, kind, *_) in enumerate(described)
    )
    db.execute(
        f"""CREATE TABLE sheet AS SELECT row_number() OVER () AS n, n AS line, *
            FROM (SELECT {", ".join(cells)} FROM read_parquet(?))""",
        [str(copy)],
    )
    copy.unlink()
    return header
