"""Split CSV and TSV into cells.

DuckDB's own reader is not used for this step: it cannot say which line a row came from, and gives
no rows at all for a file whose line ends are mixed.
"""

import csv
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from stream_ts.errors import StreamTsError
from stream_ts.offline.files import Progress, text_lines
from stream_ts.offline.tables.columns import USUAL_NAMES, Columns, counts_impressions

_SEPARATORS = ",;\t|"
_TITLE_LINES = 50
_CELL_CHARS = 1 << 24


class Delimited:
    """A text table. Its header is the early line that names the most columns of use."""

    def __init__(self, path: Path, columns: Columns) -> None:
        csv.field_size_limit(_CELL_CHARS)
        self._path = path
        guesses = [
            (number, separator, next(csv.reader([line], delimiter=separator), []))
            for number, line in enumerate(islice(text_lines(path), _TITLE_LINES), 1)
            for separator in _SEPARATORS
        ]

        def merit(guess: tuple[int, str, list[str]]) -> tuple[int, int]:
            header = [name.strip() for name in guess[2]]
            roles = sum(bool(columns.matches(role, header)) for role in USUAL_NAMES)
            return roles, sum(map(bool, header))

        self._header_line, self.separator, self._header = max(guesses, key=merit)
        self._located = columns.locate([name.strip() for name in self._header])
        self.roles = list(self._located)
        self.counts_impressions = counts_impressions(self._header)

    def rows(self, progress: Progress) -> Iterator[list[object]]:
        """Each row's line, then its cell for each of `roles`."""
        lines = islice(text_lines(self._path, progress), self._header_line, None)
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=True)
        places = [found[0] for found in self._located.values()]
        clock = self._located.get("time", [])[1:]
        width, line = len(self._header), self._header_line + 1
        try:
            for cells in reader:
                if len(cells) != width:
                    cells = self._fitted(cells, line)
                if cells != self._header and any(map(str.strip, cells)):
                    if clock:
                        cells[self._located["time"][0]] += " " + cells[clock[0]]
                    yield [line, *map(cells.__getitem__, places)]
                line = self._header_line + reader.line_num + 1
        except csv.Error as error:
            raise StreamTsError(f"line {line} has a stray or unclosed quote: {error}") from None

    def _fitted(self, cells: list[str], line: int) -> list[str]:
        """Spreadsheets add and drop empty cells at the end of a row."""
        width = len(self._header)
        if len(cells) == 1 and cells[0].startswith("#"):
            cells = []
        if any(map(str.strip, cells[width:])):
            raise StreamTsError(
                f"line {line} has {len(cells)} cells, but the header has {width}: "
                f"put quotes round any value that contains {self.separator!r}"
            )
        return (cells + [""] * width)[:width]
