"""Shows on standard error that something slow is under way."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

_console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)


@contextmanager
def step(title: str) -> Iterator[None]:
    """A spinner and a clock on a terminal; elsewhere, one line."""
    if not _console.is_terminal:
        _console.print(f"{title}...")
        yield
        return
    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    with Progress(*columns, console=_console, transient=True) as progress:
        progress.add_task(title)
        yield
