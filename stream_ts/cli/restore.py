"""stream-ts restore"""

from pathlib import Path

import click

from stream_ts.cli.options import FILE, kafka_options, note
from stream_ts.kafka.connection import Connection
from stream_ts.local.progress import step
from stream_ts.offline.backup.restore import restore, summary_of
from stream_ts.offline.wording import listed


@click.command("restore")
@click.argument("file", type=FILE)
@click.option(
    "--partitions",
    type=click.IntRange(1, 1024),
    metavar="N",
    help="For the new install.  [default: as many as the old one had]",
)
@click.option(
    "--new-sources",
    is_flag=True,
    help="The source topics here are new, and have none of the old records: read all of them.",
)
@kafka_options
def command(connection: Connection, file: Path, partitions: int | None, new_sources: bool) -> None:
    """Make a new install from the FILE that `stream-ts backup` wrote. Start its workers afterwards.

    It may be on another cluster, and have another --name or partition count.
    """
    with step("Restoring"):
        summary = summary_of(file)
        count = partitions or summary.partitions
        restore(file, summary, connection, count, new_sources)
    note(f"{connection.name} has {summary.experiments:,} experiments in {count} partitions.")
    if topics := sorted({source.topic for source in summary.sources}):
        where = "from their start" if new_sources else "on from where they were"
        note(f"Give its workers the same --config, and they read these {where}: {listed(topics)}.")
