"""stream-ts export"""

import asyncio
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click

from stream_ts.arrays import NEVER
from stream_ts.cli.meter import meter
from stream_ts.cli.moments import MOMENT
from stream_ts.cli.options import kafka_options, note, wait_option
from stream_ts.cli.output import OUTPUT, written
from stream_ts.cli.picking import only_experiment
from stream_ts.kafka.catch_up import caught_up
from stream_ts.kafka.connection import Connection
from stream_ts.kafka.feed import ModelFeed
from stream_ts.offline.export.export import Export
from stream_ts.offline.export.partition import Scope
from stream_ts.offline.export.row_files import writer_for
from stream_ts.offline.export.rows import Rows, tries_of
from stream_ts.offline.logs.log import Log
from stream_ts.offline.spool import Spool
from stream_ts.offline.wording import plural

_TABLE_ENDINGS = (".parquet", ".pq", ".csv", ".tsv", ".xlsx", ".xls")


@click.command("export")
@click.option(
    "-o",
    "--output",
    type=OUTPUT,
    help="Write to this file, gzipped if it ends in .gz, not to standard output.",
)
@click.option(
    "--rows",
    is_flag=True,
    help="Write one row for each try, with its outcome: .parquet, .csv or .jsonl.",
)
@click.option("--experiment", metavar="NAME", help="Export only this experiment.")
@click.option("--since", type=MOMENT, help="Leave out events before this time.")
@click.option("--until", type=MOMENT, help="Leave out events from this time on.")
@wait_option(10)
@kafka_options
def command(
    connection: Connection,
    output: Path | None,
    rows: bool,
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
    if rows:
        writer_for(output)
    elif output and output.name.lower().removesuffix(".gz").endswith(_TABLE_ENDINGS):
        raise click.UsageError(
            f"{output} would be JSON Lines under a table's name: add --rows for a table, or name "
            "the log .jsonl or .jsonl.gz"
        )
    feed, lacking = asyncio.run(caught_up(connection, wait))
    only_experiment(connection.name, feed.models, experiment)
    with written(output) as file:
        if rows:
            _write_rows(connection, feed, scope, file, output)
        else:
            note(f"Exported {plural(_write_log(connection, feed, scope, file), 'event')}.")
    if lacking:
        topic = connection.topics.events
        note(f"It lacks {lacking:,} records of {topic} that no worker has read yet.")


def _write_rows(
    connection: Connection, feed: ModelFeed, scope: Scope, file: Any, output: Path | None
) -> None:
    """The tries of a period are picked from the whole log, as their rewards may come later."""
    with TemporaryDirectory(prefix="stream-ts-") as scratch, Spool() as spool:
        with written(path := Path(scratch, "log.jsonl.gz")) as log:
            _write_log(connection, feed, Scope(scope.experiment), log)
        with meter("Joining") as progress:
            tries = tries_of(Log(path, progress=progress))
            period = range(scope.since, scope.until)
            rows = Rows((one for one in tries if one.tried and one.time_ms in period), spool)
        writer_for(output)(rows, file)
    note(f"Exported {rows.count:,} rows.")


def _write_log(connection: Connection, feed: ModelFeed, scope: Scope, file: Any) -> int:
    """Says what is wrong with the log, and returns how many events it has."""
    with Spool() as spool, meter("Exporting") as progress:
        export = Export(connection, feed, scope, spool, progress)
        file.writelines(export.blocks())
    topic = connection.topics.decisions
    if gap := export.header.gap():
        note(f"The log is partial: {gap}. It will replay, but cannot be verified.")
    if unanswered := sum(partition.unanswered for partition in export.partitions):
        note(f"{unanswered:,} requests have no decision in {topic}.")
    if strays := sum(len(partition.strays) for partition in export.partitions):
        note(
            f"{topic} has {strays:,} decisions that differ from another for the same "
            "request, or have no request. They are at the end of the log, and fail --verify."
        )
    return export.header.events or 0
