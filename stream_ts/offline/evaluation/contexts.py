"""The features of a log's requests. They can be far larger than its rows, so they lie on disk."""

import weakref
from array import array
from tempfile import SpooledTemporaryFile

from stream_ts.offline.tables.context import Context

_MEMORY_BYTES = 1 << 24
_REMEMBERED = 10_000


class Contexts:
    """Numbers each context as it is added. Number 0 is the empty one."""

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._ends = array("q", [0])
        self._numbers: dict[bytes, int] = {b"": 0, b"{}": 0}

    def __len__(self) -> int:
        return len(self._ends)

    def __getitem__(self, number: int) -> Context:
        return Context.of(self.json(number))

    def json(self, number: int) -> bytes:
        self._file.seek(start := self._ends[max(0, number - 1)])
        return self._file.read(self._ends[number] - start)

    def add(self, json: bytes) -> int:
        if (number := self._numbers.get(json)) is not None:
            return number
        self._file.seek(self._ends[-1])
        self._ends.append(self._ends[-1] + self._file.write(json))
        if len(self._numbers) < _REMEMBERED:
            self._numbers[json] = len(self._ends) - 1
        return len(self._ends) - 1
