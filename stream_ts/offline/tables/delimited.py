"""Split CSV and TSV into cells.

DuckDB's own reader is not used for this step: it cannot say which line a row came from, and gives
no rows at all for a file whose line ends are mixed.
"""

import csv
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from stream_ts.errors import StreamTsError
from stream_ts.offline.files import Progress, text_lines
from stream_ts.offline.tables import names
from stream_ts.offline.tables.columns import ROLES, Columns
from stream_ts.offline.tables.totals import TOTAL

_SEPARATORS = ",;\t|"
_TITLE_LINES = 50
_NAMES_READ = 200
_CELL_CHARS = 1 << 24
_FIGURES = re.compile(r"[-+.,:/\d ]*\d[-+.,:/\d %]*")


class _Guess(NamedTuple):
    line: int
    separator: str
    cells: list[str]

    def has_figures(self) -> bool:
        return any(map(_FIGURES.fullmatch, self.cells))

    def roles(self, columns: Columns) -> int:
        """How many roles its cells could be the names of."""
        keys = set(map(names.key, self.cells))
        given = {
            role
            for role, name in columns.given().items()
            if name and names.key(name) in keys and not name.isdigit()
        }
        words = [cell for cell in self.cells[:_NAMES_READ] if not _FIGURES.fullmatch(cell)]
        return sum(
            role in given or any(names.rank(role, cell) is not None for cell in words)
            for role in ROLES
        )


class Delimited:
    """A text table. Its header is the early line that names the most columns of use.

    Where every line has figures and none names a column, the columns are called 1, 2, 3 and so on.
    """

    def __init__(self, path: Path, columns: Columns) -> None:
        csv.field_size_limit(_CELL_CHARS)
        self._path = path
        self.notes: list[str] = []
        guesses = [
            _Guess(number, mark, next(csv.reader([line], delimiter=mark, skipinitialspace=True)))
            for number, line in enumerate(islice(text_lines(path), _TITLE_LINES), 1)
            for mark in _SEPARATORS
        ]

        def merit(guess: _Guess) -> tuple[bool, float, int]:
            filled = sum(bool(cell.strip()) for cell in guess.cells)
            return filled > 1, guess.roles(columns) - 2.5 * guess.has_figures(), filled

        best = max(guesses, key=merit)
        self._skipped, self.separator, self.header = best
        if best.has_figures() and not best.roles(columns):
            width = len(best.cells)
            self._skipped = next(one.line for one in guesses if len(one.cells) == width) - 1
            self.header = [str(at + 1) for at in range(width)]
            self.notes.append("it has no header, so its columns go by their numbers")

    def rows(self, progress: Progress) -> Iterator[list[Any]]:
        """Each row's line, then its cells."""
        lines = islice(text_lines(self._path, progress), self._skipped, None)
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=True)
        width, line = len(self.header), self._skipped + 1
        try:
            for cells in reader:
                if len(cells) != width:
                    cells = self._fitted(cells, line)
                if cells != self.header and any(map(str.strip, cells)):
                    yield [line, *cells]
                line = self._skipped + reader.line_num + 1
        except csv.Error as error:
            raise StreamTsError(f"line {line} has a stray or unclosed quote: {error}") from None

    def _fitted(self, cells: list[str], line: int) -> list[str]:
        """Spreadsheets add and drop empty cells at the end of a row."""
        width = len(self.header)
        beyond = "".join(cells[width:]).strip()
        if len(cells) == 1 and cells[0].startswith("#"):
            cells = []
        elif re.fullmatch(TOTAL, beyond):  # Google Analytics labels its totals out there.
            self.notes.append(f"left out line {line}: totals")
            cells = []
        elif beyond:
            raise StreamTsError(
                f"line {line} has {len(cells)} cells, but the header has {width}: "
                f"put quotes round any value that contains {self.separator!r}"
            )
        return (cells + [""] * width)[:width]
