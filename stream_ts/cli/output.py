"""The file that a command's -o names."""

import gzip
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from stream_ts.errors import StreamTsError

OUTPUT = click.Path(dir_okay=False, path_type=Path)
_GZIP_LEVEL = 3


@contextmanager
def written(path: Path | None) -> Iterator[Any]:
    """A file that takes the place of any at `path` only once it is whole. None is standard output.

    It is gzipped if its name ends in .gz.
    """
    if path is None:
        yield sys.stdout.buffer
        return
    is_special = path.exists() and not path.is_file()
    target = path.resolve()
    partial = path if is_special else target.with_name(f"{target.name}.partial")
    try:
        with partial.open("wb") as file:
            if path.suffix.lower() == ".gz":
                with gzip.GzipFile(path.name, "wb", _GZIP_LEVEL, file) as zipped:
                    yield zipped
            else:
                yield file
        if not is_special:
            partial.replace(target)
    except OSError as error:
        raise StreamTsError(f"cannot write {path}: {error.strerror}") from None
    finally:
        if not is_special:
            partial.unlink(missing_ok=True)
