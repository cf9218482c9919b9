"""stream-ts status"""

import asyncio

import click

from stream_ts.cli.options import kafka_options, note, wait_option
from stream_ts.cli.picking import only_experiment
from stream_ts.cli.report import print_report
from stream_ts.kafka.admin import has_workers
from stream_ts.kafka.catch_up import caught_up
from stream_ts.kafka.connection import Connection
from stream_ts.model.model import report_of


@click.command("status")
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
@click.option("--experiment", metavar="NAME", help="Show only this experiment.")
@click.option("--segment", metavar="NAME", help="Show this segment's figures.")
@wait_option(10)
@kafka_options
def command(
    connection: Connection, as_json: bool, experiment: str | None, segment: str | None, wait: float
) -> None:
    """Show every experiment's arms, and what became of every event.

    The report holds all that was sent before the command began, or else standard error says so.
    """
    feed, lacking = asyncio.run(caught_up(connection, wait))
    if not has_workers(connection):
        note(f"No worker is running for {connection.name}: start one with `stream-ts worker`.")
    if lacking:
        note(f"This report is behind: it lacks {lacking:,} records of {connection.topics.events}.")
    for topic in feed.unread_sources():
        note(
            f"No worker is reading the source {topic}, so no window closes: give every worker the "
            f"file that names it with --config, or see --forget-source."
        )
    models = only_experiment(connection.name, feed.models, experiment)
    print_report(report_of(models, feed.ledger(), segment), as_json)
