"""stream-ts apply"""

from pathlib import Path

import click

from stream_ts.cli.options import FILE, kafka_options, note, wait_option
from stream_ts.cli.report import printable
from stream_ts.errors import StreamTsError
from stream_ts.events.config import load_experiments
from stream_ts.events.messages import Experiment
from stream_ts.events.values import text
from stream_ts.kafka.admin import ensure_topics, has_workers
from stream_ts.kafka.connection import Connection
from stream_ts.serving.change import make_changes


@click.command("apply")
@click.argument("file", type=FILE)
@wait_option(30)
@kafka_options
def command(connection: Connection, file: Path, wait: float) -> None:
    """Create or update the [experiments.NAME] tables of a TOML FILE, and wait until they are live.

    Counts are kept, and so are experiments that the file leaves out. If any table is wrong,
    nothing is sent.
    """
    if not (experiments := load_experiments(file)):
        raise StreamTsError(f"{file} has no experiments: give each a table, [experiments.NAME]")
    apply_experiments(connection, experiments, wait)
    for experiment in experiments:
        click.echo(f"{printable(text(experiment.experiment))} is live")


def apply_experiments(connection: Connection, experiments: list[Experiment], wait_s: float) -> None:
    """Send the settings, and return once clients can see them all."""
    ensure_topics(connection)
    if not has_workers(connection):
        note(f"Waiting up to {wait_s:g} s for a worker...")
    make_changes(connection, experiments, wait_s)
