"""What --html does before the work begins, and what the page is told of its command."""

import shlex
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from stream_ts.cli.moments import MOMENT, PERIOD
from stream_ts.errors import StreamTsError
from stream_ts.offline.html.document import Provenance

# These change no figure, and a page that is sent on should not say how to reach Kafka.
_UNSTATED = ("--html", "--json", "--wait", "--broker", "--name", "--tls", "--sasl")


def check_page(page: Path | None, *inputs: str | Path | None) -> None:
    """Stop if the page has no folder to go in, or would replace one of the command's inputs.

    From here on, the command's notes are kept for the page.
    """
    if page is None:
        return
    if not page.parent.is_dir():
        raise StreamTsError(f"cannot write {page}: there is no folder {page.parent}")
    if any(Path(given).resolve() == page.resolve() for given in inputs if given):
        raise StreamTsError(f"--html would overwrite {page}, which is an input: name a new file")
    context = click.get_current_context()
    command = " ".join(["stream-ts", str(context.info_name), *_words(context, by_default=False)])
    made = Provenance(command, " ".join(_words(context, by_default=True)))
    context.meta.update(provenance=made, keep_note=made.keep)


def provenance() -> Provenance:
    """The running command's, once it has called `check_page`."""
    made: Provenance = click.get_current_context().meta["provenance"]
    return made


def _words(context: click.Context, by_default: bool) -> Iterator[str]:
    """The command line that gives the options in force, even those from the environment."""
    for parameter in context.command.params:
        key, flag = str(parameter.name), max(parameter.opts, key=len)
        is_default = context.get_parameter_source(key) is ParameterSource.DEFAULT
        value = context.params.get(key)
        if value is None or is_default != by_default or flag.startswith(_UNSTATED):
            continue
        if isinstance(value, bool):
            yield from [flag] if value else parameter.secondary_opts
            continue
        for each in value if parameter.multiple or parameter.nargs == -1 else [value]:
            yield from [flag] if isinstance(parameter, click.Option) else []
            yield _spelled(parameter.type, each)


def _spelled(kind: click.ParamType, value: Any) -> str:
    if kind is PERIOD:
        return "..".join(_spelled(MOMENT, end) for end in value)
    if kind is MOMENT:
        return datetime.fromtimestamp(value / 1000, UTC).isoformat().replace("+00:00", "Z")
    if isinstance(kind, click.Path):  # Its folders are the sender's own business.
        return shlex.quote(Path(value).name)
    return shlex.join(map(str, value if isinstance(value, tuple) else [value]))
