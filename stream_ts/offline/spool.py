"""Keeps what does not fit in memory in a nameless temporary file."""

import heapq
import os
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from tempfile import TemporaryFile, gettempdir
from typing import Any, Self, TypeVar

import cramjam
import msgspec

from stream_ts.errors import StreamTsError

_RUN_ROWS = 200_000
_BLOCK_ROWS = 1000
_T = TypeVar("_T")

# Where something lies in a spool: its offset and its length.
Place = tuple[int, int]


class Spool:
    """Stores plain values, compressed. Tuples come back as lists. Use it in `with`."""

    def __enter__(self) -> Self:
        self._file = TemporaryFile()
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def put(self, value: Any) -> Place:
        packed = bytes(cramjam.lz4.compress_block(_encode(value)))
        try:
            offset = self._file.seek(0, os.SEEK_END)
            self._file.write(packed)
            self._file.flush()
        except OSError as error:
            raise StreamTsError(
                f"cannot write a temporary file in {gettempdir()} ({error.strerror}): "
                "make room there, or set TMPDIR to another folder"
            ) from None
        return offset, len(packed)

    def get(self, place: Place) -> Any:
        self._file.seek(place[0])
        return _decode(bytes(cramjam.lz4.decompress_block(self._file.read(place[1]))))


_encode, _decode = msgspec.msgpack.encode, msgspec.msgpack.decode


def in_lists(items: Iterable[_T], length: int) -> Iterator[list[_T]]:
    remaining = iter(items)
    return iter(lambda: list(islice(remaining, length)), [])


def sorted_on_disk(rows: Iterable[Any]) -> Iterator[Any]:
    """`sorted(rows)`, for any number of rows."""
    with Spool() as spool:
        runs = [
            [spool.put(block) for block in in_lists(sorted(run), _BLOCK_ROWS)]
            for run in in_lists(rows, _RUN_ROWS)
        ]
        yield from heapq.merge(*(chain.from_iterable(map(spool.get, run)) for run in runs))
