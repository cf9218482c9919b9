"""A progress bar on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress


@contextmanager
def meter(title: str) -> Iterator[Callable[[float], None]]:
    """A function that shows what share of the work is done. Only a terminal gets the bar."""
    console = Console(stderr=True, soft_wrap=True)
    with Progress(
        console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal
    ) as progress:
        task = progress.add_task(title, total=1)
        yield lambda share: progress.update(task, completed=share)
