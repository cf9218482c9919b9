"""stream-ts delete"""

import click

from stream_ts.cli.ending import end, yes_option
from stream_ts.cli.options import kafka_options, wait_option
from stream_ts.cli.report import printable
from stream_ts.events.messages import Delete
from stream_ts.kafka.connection import Connection


@click.command("delete")
@click.argument("experiment")
@yes_option
@wait_option(30)
@kafka_options
def command(connection: Connection, experiment: str, yes: bool, wait: float) -> None:
    """Free all of an EXPERIMENT. Clients forget it, and the name can be used again.

    Its events and decisions stay in their topics for as long as those keep records.
    """
    end(Delete, connection, experiment, yes, wait)
    click.echo(f"{printable(experiment)} is deleted")
