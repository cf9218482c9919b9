"""stream-ts export"""

import asyncio
import gzip
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from stream_ts.cli.meter import meter
from stream_ts.cli.moments import MOMENT
from stream_ts.cli.options import kafka_options, note, wait_option
from stream_ts.cli.picking import only_experiment
from stream_ts.engine.layout import NEVER
from stream_ts.errors import StreamTsError
from stream_ts.kafka.catch_up import caught_up
from stream_ts.kafka.connection import Connection
from stream_ts.offline.export.export import Export
from stream_ts.offline.export.partition import Scope
from stream_ts.offline.spool import Spool

_GZIP_LEVEL = 3


@click.command("export")
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write to this file, gzipped if it ends in .gz, not to standard output.",
)
@click.option("--experiment", metavar="NAME", help="Export only this experiment.")
@click.option("--since", type=MOMENT, help="Leave out events before this time.")
@click.option("--until", type=MOMENT, help="Leave out events from this time on.")
@wait_option(10)
@kafka_options
def command(
    connection: Connection,
    output: Path | None,
    experiment: str | None,
    since: int | None,
    until: int | None,
    wait: float,
) -> None:
    """Write the install's events and decisions as one JSON Lines log, for replay and evaluate.

    The log ends at the workers' last checkpoint, so it is consistent while they run. Times are
    epoch seconds or ISO 8601, in UTC unless they name a zone.
    """
    scope = Scope(experiment, since or 0, NEVER if until is None else until)
    if scope.since >= scope.until:
        raise click.UsageError("--until must be after --since")
    feed, lacking = asyncio.run(caught_up(connection, wait))
    only_experiment(connection.name, feed.models, experiment)
    with _opened(output) as file, Spool() as spool, meter("Exporting") as progress:
        export = Export(connection, feed, scope, spool, progress)
        for block in export.blocks():
            file.write(block)
    note(f"Exported {export.header.events:,} events.")
    topics = connection.topics
    if lacking:
        note(f"It lacks {lacking:,} records of {topics.events} that no worker has read yet.")
    if gap := export.header.gap():
        note(f"The log is partial: {gap}. It will replay, but cannot be verified.")
    if unanswered := sum(partition.unanswered for partition in export.partitions):
        note(f"{unanswered:,} requests have no decision in {topics.decisions}.")
    if strays := sum(len(partition.strays) for partition in export.partitions):
        note(
            f"{topics.decisions} has {strays:,} decisions that differ from another for the same "
            "request, or have no request. They are at the end of the log, and fail --verify."
        )


@contextmanager
def _opened(path: Path | None) -> Iterator[Any]:
    """A file that takes the place of any at `path` only once it is whole."""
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
