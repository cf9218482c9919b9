"""What `reset` and `delete` share."""

import asyncio

import click

from stream_ts.cli.picking import only_experiment
from stream_ts.events.messages import Delete, Reset
from stream_ts.kafka.catch_up import caught_up
from stream_ts.kafka.connection import Connection
from stream_ts.serving.change import local_author, make_changes

# No variable stands for it: one left in a shell would answer for every later command.
yes_option = click.option("--yes", "-y", is_flag=True, envvar=[], help="Do not ask first.")


def end(
    kind: type[Reset | Delete], connection: Connection, name: str, yes: bool, wait_s: float
) -> None:
    """Say what would be lost and ask, then send the event and wait until it has taken effect."""
    feed, _ = asyncio.run(caught_up(connection, wait_s))
    model = only_experiment(connection.name, feed.models, name)[name]
    if not yes:
        click.confirm(
            f"{kind.__name__} {name!r} of {connection.name} at {connection.broker}, and lose its "
            f"{model.counts()['selections'].sum():,} selections and all that it has learned?",
            abort=True,
            err=True,
        )
    make_changes(connection, [kind(name, author=local_author())], wait_s)
