"""stream-ts apply"""

import secrets
from pathlib import Path

import click
from msgspec.structs import replace

from stream_ts.cli.options import FILE, kafka_options, note, wait_option
from stream_ts.cli.report import printable
from stream_ts.errors import StreamTsError
from stream_ts.events.codec import encode
from stream_ts.events.config import load_experiments
from stream_ts.events.messages import Experiment
from stream_ts.events.values import text
from stream_ts.kafka.admin import ensure_topics, has_workers
from stream_ts.kafka.connection import Connection
from stream_ts.serving.change import local_author, make_changes
from stream_ts.serving.editing import defaulted
from stream_ts.serving.encoding import checked


@click.command("apply")
@click.argument("file", type=FILE)
@click.option("--author", help="Who to name in the log of changes.  [default: this user]")
@wait_option(30)
@kafka_options
def command(connection: Connection, file: Path, author: str | None, wait: float) -> None:
    """Create or update the [experiments.NAME] tables of a TOML FILE, and wait until they are live.

    Counts are kept, and so are experiments that the file leaves out. A setting that a table leaves
    out goes back to its default, and is named. If any table is wrong, nothing is sent.
    """
    if not (experiments := load_experiments(file)):
        raise StreamTsError(f"{file} has no experiments: give each a table, [experiments.NAME]")
    apply_experiments(connection, experiments, wait, author)
    for experiment in experiments:
        click.echo(f"{printable(text(experiment.experiment))} is live")


def apply_experiments(
    connection: Connection, experiments: list[Experiment], wait_s: float, author: str | None = None
) -> None:
    """Send the settings, and return once clients can see them all."""
    signature = {"author": author or local_author(), "id": secrets.token_hex(8)}
    signed = [checked(replace(experiment, **signature))[1] for experiment in experiments]
    ensure_topics(connection)
    if not has_workers(connection):
        note(f"Waiting up to {wait_s:g} s for a worker...")
    before = make_changes(connection, signed, wait_s)
    for experiment in experiments:
        if model := before.get(text(experiment.experiment)):
            for setting, value in defaulted(model.settings, experiment).items():
                was = encode(value).decode()
                note(
                    printable(f"{model.name}: {setting} is back at its default; it was {was:.200}")
                )
