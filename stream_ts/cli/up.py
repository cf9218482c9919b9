"""stream-ts up"""

import asyncio
import time
from pathlib import Path

import click

from stream_ts.cli.apply import apply_experiments
from stream_ts.cli.options import (
    FILE,
    data_option,
    fsync_option,
    name_option,
    note,
    partitions_option,
    until_stopped,
)
from stream_ts.cli.ports import choose_ports, port_options
from stream_ts.cli.report import printable
from stream_ts.events.config import load_experiments
from stream_ts.events.messages import Experiment
from stream_ts.events.values import text
from stream_ts.kafka.catch_up import caught_up
from stream_ts.kafka.connection import Connection
from stream_ts.local.applied import Applied
from stream_ts.local.broker import LocalKafka
from stream_ts.local.services import READY_S, local_install
from stream_ts.offline.backup.restore import was_restored


@click.command("up")
@data_option
@port_options
@click.option(
    "--config", type=FILE, help="A TOML file of experiments to apply and sources to read."
)
@click.option("--schema-registry", metavar="URL", help="For sources in Avro or Protobuf.")
@partitions_option
@name_option
@fsync_option
def command(
    data: Path,
    config: Path | None,
    schema_registry: str | None,
    partitions: int | None,
    name: str,
    fsync: bool,
    **wanted: int,
) -> None:
    """Run Kafka, a worker and the HTTP server on loopback, until Ctrl-C.

    Everything is kept in --data, so the next run carries on where this one stopped. A worker
    or server that ends is started again.
    """
    experiments = load_experiments(config) if config else []
    ports = choose_ports(wanted, movable=["worker_port"])
    with (
        until_stopped(),
        local_install(
            LocalKafka(data, ports["kafka_port"], fsync=fsync),
            name,
            port=ports["port"],
            worker_port=ports["worker_port"],
            partitions=partitions,
            config=config,
            schema_registry=schema_registry,
        ) as install,
    ):
        applied = Applied(data / f"applied-{name}.jsonl")
        if experiments and applied.is_new and was_restored(install.connection):
            _keep_restored(install.connection, experiments, applied)
        if edited := applied.edited(experiments):
            apply_experiments(install.connection, edited, READY_S)
            applied.add(edited)
        for one in edited:
            note(f"{printable(text(one.experiment))} now has the file's settings, and only those.")
        note(f"stream_ts is up, with its data in {data}. Ctrl-C stops it.\n{install.addresses}")
        while True:
            install.kafka.check()
            for service in install.services:
                if news := service.revive():
                    note(news)
            time.sleep(0.5)


def _keep_restored(connection: Connection, experiments: list[Experiment], applied: Applied) -> None:
    """A backup's settings have every change made since the file was applied, so they stand."""
    feed, _ = asyncio.run(caught_up(connection, READY_S))
    restored = [one for one in experiments if text(one.experiment) in feed.models]
    applied.add(restored)
    for one in restored:
        name = printable(text(one.experiment))
        note(f"{name} keeps its restored settings. `stream-ts apply` would give it the file's.")
