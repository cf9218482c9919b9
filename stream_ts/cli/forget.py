"""stream-ts forget"""

import asyncio

import click

from stream_ts import limits
from stream_ts.cli.options import kafka_options, note, wait_option
from stream_ts.errors import StreamTsError
from stream_ts.events.messages import Forget
from stream_ts.kafka.catch_up import caught_up
from stream_ts.kafka.connection import Connection
from stream_ts.offline.wording import plural
from stream_ts.serving.change import make_changes


@click.command("forget")
@click.argument("user")
@wait_option(30)
@kafka_options
def command(connection: Connection, user: str, wait: float) -> None:
    """Drop all that any experiment's state holds about a USER. Counts are kept.

    Events that name the user stay in their topics for as long as those keep records.
    """
    if not (0 < len(user) <= limits.ID_CHARS and user.encode(errors="replace").decode() == user):
        raise click.UsageError(f"USER must be text of 1 to {limits.ID_CHARS} characters")
    feed, lacking = asyncio.run(caught_up(connection, wait))
    if lacking:
        raise StreamTsError(
            f"workers have yet to read {lacking:,} records of {connection.topics.events}, which "
            "may name the user, so nothing was sent: start a worker or give a longer --wait"
        )
    if names := sorted({*feed.models, *feed.unreadable}):
        make_changes(connection, [Forget(name, user) for name in names], wait)
    click.echo(f"The user is forgotten in {plural(len(names), 'experiment')}")
    note("Events and decisions that name the user stay until their topics' retention ends.")
