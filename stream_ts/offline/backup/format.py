"""A backup is a line with its version, and then frames: a length, a checksum and a packed item.

The items are the experiments, the events that no checkpoint held yet, and last a summary.
"""

import re
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import cramjam
import msgspec
from xxhash import xxh3_64_intdigest

from stream_ts.engine import routing
from stream_ts.engine.routing import Records, Routed
from stream_ts.engine.watermark import Progress
from stream_ts.errors import StreamTsError, check_version
from stream_ts.events.codec import encode
from stream_ts.offline.files import opened

VERSION = 1
_FIRST_LINE = re.compile(rb"stream_ts backup (\d{1,9})\n")
_FRAME = struct.Struct("<QQ")
_PIECE_BYTES = 1 << 24


class Saved(msgspec.Struct, tag="experiment"):
    """One experiment, as `state.parts` takes it apart."""

    name: str
    content: bytes


class Uncounted(msgspec.Struct, array_like=True):
    """An event and the time that it reached Kafka. A `refusal` is a reason and a message."""

    experiment: str | None
    time: int
    raw: bytes
    refusal: tuple[str, str] | None = None


class Backlog(msgspec.Struct, tag="backlog"):
    events: list[Uncounted]


class Summary(msgspec.Struct, tag="summary"):
    """`watermark` is the earliest of the partitions', and `ledger` their sum."""

    name: str
    cluster: str
    partitions: int
    watermark: int
    ledger: dict[str, int]
    sources: list[Progress]
    experiments: int = 0
    uncounted: int = 0

    @property
    def source_topics(self) -> list[str]:
        return sorted({source.topic for source in self.sources})


Item = Saved | Backlog | Summary


def restored_mark() -> bytes:
    """The first record in each partition of a restored install's events topic."""
    return encode(Routed(routing.VERSION, routing.BACKUP, 0, -1))


def is_restored(records: Records) -> bool:
    return records.offsets[0] == 0 and records.values[0] == restored_mark()


def framed(items: Iterable[Item]) -> Iterator[bytes]:
    yield b"stream_ts backup %d\n" % VERSION
    for item in items:
        packed = bytes(cramjam.zstd.compress(msgspec.msgpack.encode(item), level=1))
        yield _FRAME.pack(len(packed), xxh3_64_intdigest(packed))
        yield packed


def read_items(path: Path) -> Iterator[Item]:
    """Raises at the first sign of damage, and if the file ends before its summary."""
    with opened(path) as (stream, _):
        if not (first := _FIRST_LINE.fullmatch(stream.readline(64))):
            raise StreamTsError(
                f"{path} is no backup: expected a file that `stream-ts backup -o FILE` wrote"
            )
        check_version(str(path), int(first[1]), VERSION)
        item = None
        while not isinstance(item, Summary):
            length, checksum = _FRAME.unpack(_exactly(stream, _FRAME.size, path))
            if xxh3_64_intdigest(packed := _exactly(stream, length, path)) != checksum:
                raise _damaged(path)
            item = msgspec.msgpack.decode(bytes(cramjam.zstd.decompress(packed)), type=Item)
            yield item
        if stream.read(1):
            raise _damaged(path)


def _exactly(stream: Any, length: int, path: Path) -> bytes:
    """In pieces, since a damaged length may be far more than memory."""
    pieces = []
    while length:
        if not (piece := stream.read(min(length, _PIECE_BYTES))):
            raise _damaged(path)
        pieces.append(piece)
        length -= len(piece)
    return b"".join(pieces)


def _damaged(path: Path) -> StreamTsError:
    return StreamTsError(f"{path} is damaged or cut short: copy it again, or make a new backup")
