"""stream-ts backup"""

import asyncio
from pathlib import Path

import click

from stream_ts.cli.options import kafka_options, note
from stream_ts.cli.output import OUTPUT, written
from stream_ts.kafka.catch_up import caught_up
from stream_ts.kafka.connection import Connection
from stream_ts.local.progress import step
from stream_ts.offline.backup.backup import Backup
from stream_ts.offline.backup.format import framed
from stream_ts.offline.wording import plural


@click.command("backup")
@click.option("-o", "--output", type=OUTPUT, required=True, help="The file to write.")
@kafka_options
def command(connection: Connection, output: Path) -> None:
    """Save every experiment's settings, counts and open decisions, for `stream-ts restore`.

    Workers may be running or not. The backup has every event that was sent before it began.
    """
    feed, _ = asyncio.run(caught_up(connection, 0))
    backup = Backup(connection, feed)
    with written(output) as file, step("Backing up"):
        for piece in framed(backup.items()):
            file.write(piece)
    summary = backup.summary
    note(
        f"Saved {plural(summary.experiments, 'experiment')}, and "
        f"{plural(summary.uncounted, 'event')} not counted yet, in {output}."
    )
