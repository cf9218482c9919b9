"""Opens the LOG that `replay` was given, whatever its format."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from stream_ts.cli.meter import meter
from stream_ts.cli.options import note
from stream_ts.cli.report import printable
from stream_ts.errors import StreamTsError
from stream_ts.offline.files import format_of
from stream_ts.offline.logs.log import Log
from stream_ts.offline.logs.table_log import TableLog
from stream_ts.offline.tables.columns import Columns
from stream_ts.offline.tables.table import open_table

AnyLog = Log | TableLog
_UNNAMED = "table"


def say(remark: str) -> None:
    """Tell the user something about how a file was read."""
    note(printable(f"Note: {remark}."))


@contextmanager
def open_log(file: str, columns: Columns, experiment: str | None) -> Iterator[AnyLog]:
    """`experiment` names the experiment of a table that has no column for it."""
    path, name = Path(file), "standard input" if file == "-" else file
    with ExitStack() as stack:
        if file == "-" or not path.is_file():  # A pipe can be read only once.
            path = Path(stack.enter_context(TemporaryDirectory(prefix="stream-ts-")), "input")
            with click.open_file(file, "rb") as pipe, path.open("wb") as copy:
                shutil.copyfileobj(pipe, copy)
        log: AnyLog
        with meter("Reading") as progress:
            if format_of(path) == "events":
                log = Log(path, name, progress)
            else:
                try:
                    table = stack.enter_context(open_table(path, columns, progress))
                except StreamTsError as error:
                    raise StreamTsError(str(error).replace(str(path), name)) from None
                log = TableLog(table, name, experiment or _UNNAMED, bool(columns.features))
                for line in (table.summary, *table.notes):
                    say(line)
        yield log
