"""stream-ts reset"""

import click

from stream_ts.cli.ending import end, yes_option
from stream_ts.cli.options import kafka_options, wait_option
from stream_ts.cli.report import printable
from stream_ts.events.messages import Reset
from stream_ts.kafka.connection import Connection


@click.command("reset")
@click.argument("experiment")
@yes_option
@wait_option(30)
@kafka_options
def command(connection: Connection, experiment: str, yes: bool, wait: float) -> None:
    """Make an EXPERIMENT start again: it keeps its settings, and forgets all else.

    Rewards for decisions from before are unmatched.
    """
    end(Reset, connection, experiment, yes, wait)
    click.echo(f"{printable(experiment)} is reset")
