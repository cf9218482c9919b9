"""stream-ts tail"""

from contextlib import closing

import click
import msgspec

from stream_ts.cli.options import kafka_options, note, until_stopped
from stream_ts.events.values import text
from stream_ts.kafka.connection import Connection
from stream_ts.kafka.reading import end_offsets, read_values


@click.command("tail")
@click.option("--rejects", is_flag=True, help="Follow refused events in place of decisions.")
@click.option("--from-start", is_flag=True, help="Begin with the oldest, not with the next one.")
@click.option("--count", type=click.IntRange(1), metavar="N", help="Stop after this many.")
@click.option("--experiment", metavar="NAME", help="Show only this experiment's.")
@kafka_options
def command(
    connection: Connection,
    rejects: bool,
    from_start: bool,
    count: int | None,
    experiment: str | None,
) -> None:
    """Print decisions as they are published, one JSON event a line, until Ctrl-C."""
    topic = connection.topics.rejects if rejects else connection.topics.decisions
    with until_stopped():
        ends = end_offsets(connection, topic)
        note(f"Following {topic}.")
        left = count
        with closing(
            read_values(connection, topic, [0] * len(ends) if from_start else ends)
        ) as read:
            for lines in read:
                if experiment is not None:
                    lines = [line for line in lines if _experiment(line, rejects) == experiment]
                click.echo(b"".join(line + b"\n" for line in lines[:left]), nl=False)
                if left is not None and (left := left - len(lines)) <= 0:
                    break


def _experiment(line: bytes, is_reject: bool) -> str | None:
    """The experiment that a decision, or the event inside a reject, names."""
    try:
        event = msgspec.json.decode(line)
        return text((msgspec.json.decode(event["original"]) if is_reject else event)["experiment"])
    except (ValueError, LookupError, TypeError, RecursionError):
        return None
