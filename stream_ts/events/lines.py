"""A JSON Lines stream, cut into lines as they arrive."""

import codecs
import json
from collections.abc import Iterator
from io import BufferedIOBase
from itertools import chain

from stream_ts.errors import StreamTsError

_WIDE_MARKS = codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE


def line_blocks(
    stream: BufferedIOBase, longest: int, block_bytes: int = 2 * 1024 * 1024
) -> Iterator[list[bytes]]:
    """The whole lines of each read. One longer than `longest` may be cut, but stays longer."""
    rest = b""
    for chunk in _in_utf8(stream, block_bytes):
        *lines, rest = (rest + chunk).split(b"\n")
        rest = rest[: longest + 1]
        yield lines
    yield [rest]


def _in_utf8(stream: BufferedIOBase, block_bytes: int) -> Iterator[bytes]:
    """UTF-8 is not decoded here, so that a bad byte spoils only its own line."""
    chunks = iter(lambda: stream.read1(block_bytes), b"")
    first = next(chunks, b"")
    if not first.startswith(_WIDE_MARKS):
        yield from chain([first.removeprefix(codecs.BOM_UTF8)], chunks)
        return
    try:
        texts = codecs.iterdecode(chain([first], chunks), json.detect_encoding(first))
        yield from map(str.encode, texts)
    except UnicodeError as error:
        raise StreamTsError(f"the events are damaged text ({error}): save them as UTF-8") from None
