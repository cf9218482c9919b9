"""Open a log, gzipped or not, and tell its format from its content."""

import gzip
import json
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import BufferedReader, TextIOWrapper
from pathlib import Path
from typing import Any, Literal

from stream_ts.errors import StreamTsError

Format = Literal["events", "dsjson", "json", "csv", "parquet"]
Progress = Callable[[float], None]  # Told the share of a step that is done.

_HEAD_BYTES = 1 << 20
_LINES_PER_REPORT = 10_000
_HEAD_LINES = 50
_STARTS_JSON = re.compile(r'\[?\s*\{\s*("|$)|\[$')
# A table's rows may have a `type` too, but not these with it.
_EVENT = re.compile(r'"type"\s*:')
_OF_EVENTS = r'"experiment"\s*:|"type"\s*:\s*"(tick|export|rules|reject|request|decision|reward)"'
_DSJSON_KEYS = ('"_label_cost"', '"_label_Action"', '"_label_ca"', '"_outcomes"', '"_multi"')


def unreported(_: float) -> None:
    """The progress callback of a caller that shows none."""


@contextmanager
def opened(path: Path) -> Iterator[tuple[BufferedReader, Callable[[], float]]]:
    """The file's unzipped bytes, and a function that says what share of it has been read."""
    try:
        if not path.is_file():
            raise StreamTsError(f"{path} is not a regular file: save the log to a file first")
        size = path.stat().st_size or 1
        with path.open("rb") as raw:
            zipped = raw.peek(2)[:2] == b"\x1f\x8b"
            stream: Any = gzip.GzipFile(fileobj=raw) if zipped else raw
            yield stream, lambda: raw.tell() / size
    except UnicodeError:
        raise StreamTsError(f"{path} is not UTF-8 text: save it as UTF-8") from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise StreamTsError(f"{path} is a damaged or unfinished gzip file: {error}") from None
    except OSError as error:
        raise StreamTsError(f"cannot read {path}: {error.strerror}") from None


def text_lines(path: Path, progress: Progress = unreported) -> Iterator[str]:
    with opened(path) as (stream, share):
        text = TextIOWrapper(stream, json.detect_encoding(stream.peek(4)))
        for number, line in enumerate(text):
            if number % _LINES_PER_REPORT == 0:
                progress(share())
            yield line


def format_of(path: Path) -> Format:
    """Besides the product's own "events", JSON may be "dsjson", or "json": a table of objects.

    "csv" is text with any separator.
    """
    with opened(path) as (stream, _):
        head = stream.read(_HEAD_BYTES)
    if head.startswith(b"PAR1"):
        return "parquet"
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise StreamTsError(f"{path} is a workbook or a zip archive: save the table as CSV")
    lines = [
        line.strip() for line in head.decode(json.detect_encoding(head), "replace").split("\n")
    ]
    lines = [line for line in lines if line and not line.startswith(("#", "//"))][:_HEAD_LINES]
    if lines and not any(_STARTS_JSON.match(line) for line in lines):
        return "csv"
    start = "".join(lines)
    if _EVENT.search(start) and re.search(_OF_EVENTS, start):
        return "events"
    if any(key in start for key in _DSJSON_KEYS):
        return "dsjson"
    return "json" if re.search(r'"\s*:.*,\s*"', start) else "events"
