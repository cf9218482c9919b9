"""A JSON Lines stream, cut into lines as they arrive."""

from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator
from io import BufferedIOBase

from stream_ts.errors import StreamTsError

_BLOCK_BYTES = 2 * 1024 * 1024


def line_blocks(stream: BufferedIOBase, longest: int) -> Iterator[list[bytes]]:
    """The whole lines of each read. One longer than `longest` may be cut, but stays longer."""
    rest, first = b"", True
    while chunk := stream.read1(_BLOCK_BYTES):
        if first and chunk.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
            raise StreamTsError("the events are in UTF-16: save them as UTF-8")
        *lines, rest = (rest + (chunk.removeprefix(BOM_UTF8) if first else chunk)).split(b"\n")
        rest, first = rest[: longest + 1], False
        yield lines
    yield [rest]
