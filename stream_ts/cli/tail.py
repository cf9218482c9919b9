"""stream-ts tail"""

import click
import msgspec

from stream_ts.cli.options import kafka_options, note, until_stopped
from stream_ts.events.codec import decode
from stream_ts.events.messages import Decision
from stream_ts.events.values import text
from stream_ts.kafka.connection import Connection
from stream_ts.kafka.reading import open_reader
from stream_ts.offline.logs.format import one_line

_WAIT_MS = 500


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
    """Print decisions as they are made, one JSON event a line, until Ctrl-C.

    Those of workers come from the decisions topic, and those of clients and HTTP servers from the
    events topic.
    """
    topics, left = connection.topics, count
    followed = [topics.rejects] if rejects else [topics.decisions, topics.events]
    with until_stopped(), open_reader(connection, _WAIT_MS) as reader:
        starts = {
            topic: [span.start if from_start else span.stop for span in reader.spans(topic)]
            for topic in followed
        }
        note(f"Following {' and '.join(followed)}.")
        for topic, records in reader.follow(starts):
            lines = list(filter(None, records.values))
            if topic == topics.events:
                lines = [one_line(line) for line in lines if _is_decision(line)]
            if experiment is not None:
                lines = [line for line in lines if _experiment(line, rejects) == experiment]
            click.echo(b"".join(line + b"\n" for line in lines[:left]), nl=False)
            if left is not None and (left := left - len(lines)) <= 0:
                break


def _is_decision(raw: bytes) -> bool:
    return type(decode(raw)) is Decision


def _experiment(line: bytes, is_reject: bool) -> str | None:
    """The experiment that a decision, or the event inside a reject, names."""
    try:
        event = msgspec.json.decode(line)
        return text((msgspec.json.decode(event["original"]) if is_reject else event)["experiment"])
    except (ValueError, LookupError, TypeError, RecursionError):
        return None
