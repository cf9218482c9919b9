"""A table with one JSON object for each row: one on each line, or all in one array."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from stream_ts.errors import StreamTsError
from stream_ts.offline.files import Progress, text_lines, unreported

_Row = dict[str, Any]


class JsonRows:
    """An object inside a row gives columns such as "geo.country"."""

    def __init__(self, path: Path) -> None:
        self._path = path
        first = next((line for line in text_lines(path) if line.strip()), "")
        self.unit = "row" if first.lstrip().startswith("[") else "line"
        self.header = list({name: None for _, row in self._objects(unreported) for name in row})

    def rows(self, progress: Progress) -> Iterator[list[Any]]:
        """Each row's line, then its cells."""
        for line, row in self._objects(progress):
            yield [line, *map(row.get, self.header)]

    def _objects(self, progress: Progress) -> Iterator[tuple[int, _Row]]:
        lines, where = text_lines(self._path, progress), "the array"
        try:
            if self.unit == "row":
                for number, row in enumerate(msgspec.json.decode("".join(lines), type=list[_Row])):
                    yield number + 1, dict(_cells(row))
            for number, line in enumerate(lines, 1):
                if line.strip() and not line.lstrip().startswith(("#", "//")):
                    where = f"line {number}"
                    yield number, dict(_cells(msgspec.json.decode(line, type=_Row)))
        except (msgspec.DecodeError, RecursionError) as error:
            raise StreamTsError(
                f"cannot read {where}: {error}. Expected one JSON object for each row"
            ) from None


def _cells(row: _Row, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in row.items():
        if isinstance(value, dict):
            yield from _cells(value, f"{prefix}{name}.")
        elif isinstance(value, float) and value.is_integer():
            yield prefix + name, int(value)
        elif isinstance(value, list | bool):
            yield prefix + name, msgspec.json.encode(value).decode()
        else:
            yield prefix + name, value
