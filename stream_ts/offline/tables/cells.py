"""Load any format into one DuckDB table of text, `cells`, with a column for each role."""

from __future__ import annotations

import csv
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from stream_ts.offline.files import Progress, format_of, opened
from stream_ts.offline.tables.columns import USUAL_NAMES, Columns
from stream_ts.offline.tables.delimited import Delimited
from stream_ts.offline.tables.dsjson import Dsjson

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_ROLES = (*USUAL_NAMES, "candidates", "weight")
_LINE_BYTES = 1 << 25


@dataclass
class Source:
    """`unit` is what the file's rows are counted in; `decimal` is its usual mark, if it has one."""

    unit: str = "line"
    decimal: str | None = "point"
    notes: list[str] = field(default_factory=list)
    counts_impressions: bool = False


def load_cells(
    db: DuckDBPyConnection, path: Path, columns: Columns, scratch: Path, progress: Progress
) -> Source:
    kind = format_of(path)
    if kind == "parquet":
        _load_parquet(db, path, columns, scratch)
        return Source(unit="row")
    if kind == "dsjson":
        log = Dsjson(path)
        _load_rows(db, log.roles, log.rows(progress), scratch)
        return Source(notes=[f"left out {n:,} {what}" for what, n in log.left_out.items()])
    text = Delimited(path, columns)
    _load_rows(db, text.roles, text.rows(progress), scratch)
    decimal = None if text.separator == ";" else "point"
    return Source(decimal=decimal, counts_impressions=text.counts_impressions)


def _create(db: DuckDBPyConnection, line: str, cells: dict[str, str], rows: str, at: Path) -> None:
    trimmed = (
        f"nullif(regexp_replace(nfc_normalize({cells.get(role, 'NULL')}::VARCHAR), "
        rf"'^[\s\pZ]+|[\s\pZ]+$', '', 'g'), '') AS {role}"
        for role in _ROLES
    )
    query = f"CREATE TABLE cells AS SELECT {line} AS line, {', '.join(trimmed)} FROM {rows}"
    db.execute(query, [str(at)])
    at.unlink()


def _load_rows(
    db: DuckDBPyConnection, roles: Sequence[str], rows: Iterable[list[object]], scratch: Path
) -> None:
    clean = scratch / "cells.csv"
    with clean.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)
    types = {"line": "BIGINT"} | dict.fromkeys(roles, "VARCHAR")
    reader = f"""read_csv(?, columns={types}, auto_detect=false, header=false, delim=',',
                          quote='"', escape='"', new_line='\\r\\n', max_line_size={_LINE_BYTES},
                          buffer_size={_LINE_BYTES})"""
    _create(db, "line", {role: role for role in roles}, reader, clean)


def _load_parquet(db: DuckDBPyConnection, path: Path, columns: Columns, scratch: Path) -> None:
    # DuckDB takes a path for a pattern or an address, and cannot unzip Parquet: give it a copy.
    copy = scratch / "cells.parquet"
    with opened(path) as (stream, _), copy.open("wb") as file:
        shutil.copyfileobj(stream, file)
    described = db.execute("DESCRIBE FROM read_parquet(?)", [str(copy)]).fetchall()

    def cell(at: int) -> str:
        if described[at][1].startswith(("FLOAT", "DOUBLE", "DECIMAL")):
            return rf"regexp_replace(#{at + 1}::VARCHAR, '\.0+$', '')"
        return f"#{at + 1}"

    located = columns.locate([name for name, *_ in described])
    cells = {role: f"concat_ws(' ', {', '.join(map(cell, at))})" for role, at in located.items()}
    _create(db, "row_number() OVER ()", cells, "read_parquet(?)", copy)
