"""stream-ts restore"""

from pathlib import Path

import click

from stream_ts.cli.options import FILE, kafka_options, note
from stream_ts.kafka.connection import Connection
from stream_ts.local.progress import step
from stream_ts.offline.backup.restore import restore, summary_of
from stream_ts.offline.wording import plural


@click.command("restore")
@click.argument("file", type=FILE)
@click.option(
    "--partitions",
    type=click.IntRange(1, 1024),
    metavar="N",
    help="For the new install.  [default: as many as the old one had]",
)
@click.option(
    "--new-source",
    multiple=True,
    metavar="TOPIC",
    help="This source topic is not the old one, nor a copy with its offsets: read all of it.",
)
@kafka_options
def command(
    connection: Connection, file: Path, partitions: int | None, new_source: tuple[str, ...]
) -> None:
    """Make a new install from the FILE that `stream-ts backup` wrote. Start its workers afterwards.

    It may be on another cluster, and have another --name or partition count.
    """
    with step("Restoring"):
        summary = summary_of(file)
        count = partitions or summary.partitions
        restore(file, summary, connection, count, new_source)
    held = plural(summary.experiments, "experiment")
    note(f"{connection.name} has {held} in {plural(count, 'partition')}.")
    for topic in summary.source_topics:
        where = "from its start" if topic in new_source else "on from where it was"
        note(f"Give its workers the same --config, and they read {topic} {where}.")
