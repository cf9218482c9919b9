"""Open a log, gzipped or not, and tell its format from its content."""

import gzip
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import BufferedIOBase, TextIOWrapper
from pathlib import Path
from typing import Literal

from stream_ts.errors import StreamTsError

Format = Literal["events", "dsjson", "csv", "parquet"]
Progress = Callable[[float], None]  # Told the share of a step that is done.

_HEAD_BYTES = 1 << 20
_LINES_PER_REPORT = 10_000
_DSJSON_KEYS = ('"_label_cost"', '"_label_Action"', '"_label_ca"', '"_outcomes"', '"_multi"')


def unreported(_: float) -> None:
    """The progress callback of a caller that shows none."""


@contextmanager
def opened(path: Path) -> Iterator[tuple[BufferedIOBase, Callable[[], float]]]:
    """The file's unzipped bytes, and a function that says what share of it has been read."""
    try:
        if not path.is_file():
            raise StreamTsError(f"{path} is not a regular file: save the log to a file first")
        size = path.stat().st_size or 1
        with path.open("rb") as raw:
            zipped = raw.peek(2)[:2] == b"\x1f\x8b"
            yield gzip.GzipFile(fileobj=raw) if zipped else raw, lambda: raw.tell() / size
    except UnicodeError:
        raise StreamTsError(f"{path} is not UTF-8 text: save it as UTF-8") from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise StreamTsError(f"{path} is a damaged or unfinished gzip file: {error}") from None
    except OSError as error:
        raise StreamTsError(f"cannot read {path}: {error.strerror}") from None


def text_lines(path: Path, progress: Progress = unreported) -> Iterator[str]:
    with opened(path) as (stream, share):
        for number, line in enumerate(TextIOWrapper(stream, "utf-8-sig")):  # type: ignore[type-var]
            if number % _LINES_PER_REPORT == 0:
                progress(share())
            yield line


def format_of(path: Path) -> Format:
    """The format "events" is the product's own JSON Lines, and "csv" is text with any separator."""
    with opened(path) as (stream, _):
        head = stream.read(_HEAD_BYTES)
    if head.startswith(b"PAR1"):
        return "parquet"
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise StreamTsError(f"{path} is a workbook or a zip archive: save the table as CSV")
    lines = [line.strip() for line in head.decode("utf-8-sig", "replace").split("\n")]
    lines = [line for line in lines if line and not line.startswith(("#", "//"))][:20]
    if lines and not any(line.startswith(('{"', "{ ", "[{")) or line == "{" for line in lines):
        return "csv"
    return "dsjson" if any(key in line for line in lines for key in _DSJSON_KEYS) else "events"
