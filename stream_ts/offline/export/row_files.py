"""Writes rows as Parquet, CSV or JSON Lines."""

import codecs
import csv
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

import msgspec

from stream_ts.errors import StreamTsError
from stream_ts.offline.export.rows import Rows

# A spreadsheet would run a cell that starts with one of these, perhaps after blanks.
_FORMULA_STARTS = ("=", "+", "-", "@")
_LONGEST_ROW_BYTES = 16 * 1024 * 1024


def write_json_lines(rows: Rows, file: BinaryIO) -> None:
    file.writelines(msgspec.json.encode(row) + b"\n" for row in rows)


def write_csv(rows: Rows, file: BinaryIO) -> None:
    writer = csv.writer(codecs.getwriter("utf-8")(file))
    writer.writerow(rows.columns)
    writer.writerows(map(_cell, row.values()) for row in rows)


def write_parquet(rows: Rows, file: BinaryIO) -> None:
    import duckdb  # Slow to import.

    with TemporaryDirectory(prefix="stream-ts-") as scratch:
        lines, table = Path(scratch, "rows.jsonl"), Path(scratch, "rows.parquet")
        with lines.open("wb") as plain:
            plain.writelines(msgspec.json.encode(row) + b"\n" for row in _flat(rows))
        with duckdb.connect(config={"temp_directory": scratch}) as db:
            db.execute("SET enable_progress_bar = false")
            db.read_json(
                str(lines),
                columns=rows.columns,
                format="newline_delimited",
                maximum_object_size=_LONGEST_ROW_BYTES,
            ).write_parquet(str(table), compression="zstd")
        with table.open("rb") as whole:
            shutil.copyfileobj(whole, file)


_WRITERS = {
    ".parquet": write_parquet,
    ".csv": write_csv,
    ".csv.gz": write_csv,
    ".jsonl": write_json_lines,
    ".jsonl.gz": write_json_lines,
    ".ndjson": write_json_lines,
    ".ndjson.gz": write_json_lines,
}


def writer_for(path: Path | None) -> Callable[[Rows, BinaryIO], None]:
    """By the file's ending. Standard output gets JSON Lines."""
    name = path.name.lower() if path else ".jsonl"
    for ending, writer in _WRITERS.items():
        if name.endswith(ending):
            return writer
    raise StreamTsError(
        f"--rows takes its format from the file's ending, and {path} has none that it knows: "
        f"use {', '.join(_WRITERS)}"
    )


def _text(value: Any) -> str | None:
    return value if value is None or type(value) is str else msgspec.json.encode(value).decode()


def _cell(value: Any) -> str | None:
    """Text that a spreadsheet would take for a formula gets an apostrophe."""
    if type(value) is str and (value.lstrip().startswith(_FORMULA_STARTS) or value[:1] < " "):
        return value and f"'{value}"
    return _text(value)


def _flat(rows: Rows) -> Iterator[dict[str, Any]]:
    texts = [name for name, kind in rows.columns.items() if kind == "VARCHAR"]
    return (row | {name: _text(row[name]) for name in texts} for row in rows)
