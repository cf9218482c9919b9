"""stream-ts apply"""

import asyncio
from itertools import chain
from pathlib import Path

import click
import msgspec

from stream_ts.cli.options import FILE, kafka_options, note, wait_option
from stream_ts.cli.report import printable
from stream_ts.engine.routing import home_of
from stream_ts.errors import Refused, StreamTsError
from stream_ts.events.codec import encode
from stream_ts.events.config import load_experiments
from stream_ts.events.messages import Experiment, Reject
from stream_ts.events.settings import Settings
from stream_ts.events.values import text
from stream_ts.kafka.admin import ensure_topics, has_workers
from stream_ts.kafka.catch_up import caught_up
from stream_ts.kafka.connection import Connection
from stream_ts.kafka.reading import end_offsets, read_values
from stream_ts.kafka.sending import sender

_WAIT_S = 30


@click.command("apply")
@click.argument("file", type=FILE)
@wait_option(_WAIT_S)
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


def apply_experiments(
    connection: Connection, experiments: list[Experiment], wait_s: float = _WAIT_S
) -> None:
    """Send the settings, and return once clients can see them all."""
    by_name = {text(experiment.experiment): experiment for experiment in experiments}
    partitions = ensure_topics(connection)
    rejects_before = end_offsets(connection, connection.topics.rejects)
    with sender(connection, partitions) as send:
        send((name, encode(experiment)) for name, experiment in by_name.items())
    if not has_workers(connection):
        note(f"Waiting up to {wait_s:g} s for a worker...")
    homes = {home_of(name, partitions) for name in by_name}
    feed, lacking = asyncio.run(caught_up(connection, wait_s, homes))
    if lacking:
        cause = "no worker is running: start one with `stream-ts worker`"
        if has_workers(connection):
            cause = f"the workers are {lacking:,} records behind: watch `stream-ts status`"
        raise StreamTsError(
            f"the settings are in Kafka and will take effect when a worker reaches them, "
            f"but after {wait_s:g} s {cause}"
        )
    if missing := [
        experiment
        for name, experiment in by_name.items()
        if name not in feed.models or not _same(feed.models[name].settings, experiment)
    ]:
        raise _not_live(connection, missing, rejects_before)


def _same(live: Settings, sent: Settings) -> bool:
    return all(getattr(live, name) == getattr(sent, name) for name in Settings.__struct_fields__)


def _not_live(connection: Connection, missing: list[Experiment], since: list[int]) -> Refused:
    topic = connection.topics.rejects
    sent = {encode(experiment).decode(): text(experiment.experiment) for experiment in missing}
    causes = dict.fromkeys(sent.values(), "someone else changed it just afterwards")
    values = read_values(connection, topic, since, end_offsets(connection, topic))
    for reject in map(msgspec.json.Decoder(Reject).decode, chain.from_iterable(values)):
        if reject.original in sent:
            causes[sent[reject.original]] = reject.message
    listed = "".join(f"\n  {printable(name)}: {cause}" for name, cause in causes.items())
    return Refused("not_applied", f"these experiments were not applied (any others were):{listed}")
