"""What --html does before the work begins."""

from pathlib import Path

from stream_ts.errors import StreamTsError


def check_page(page: Path | None, *inputs: str | Path | None) -> None:
    """Stop if the page has no folder to go in, or would replace one of the command's inputs."""
    if page is None:
        return
    if not page.parent.is_dir():
        raise StreamTsError(f"cannot write {page}: there is no folder {page.parent}")
    if any(Path(given).resolve() == page.resolve() for given in inputs if given):
        raise StreamTsError(f"--html would overwrite {page}, which is an input: name a new file")
