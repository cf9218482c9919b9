"""stream-ts kafka"""

import time
from contextlib import ExitStack
from pathlib import Path

import click

from stream_ts.cli.options import PORT, data_option, fsync_option, note, until_stopped
from stream_ts.local.broker import LocalKafka
from stream_ts.local.ports import require_free
from stream_ts.local.progress import step


@click.command("kafka")
@data_option
@click.option("--port", type=PORT, default=9092, help="Kafka's port, on loopback.")
@fsync_option
def command(data: Path, port: int, fsync: bool) -> None:
    """Run Apache Kafka on this machine until Ctrl-C.

    The first run fetches Kafka, and Java and Maven if they are missing.
    """
    kafka = LocalKafka(data, require_free(port, "--port"), fsync=fsync)
    with until_stopped(), ExitStack() as stack:
        with step("Starting Kafka"):
            stack.enter_context(kafka)
        note(f"Kafka is ready at {kafka.address}, with its data in {data}. Ctrl-C stops it.")
        while True:
            kafka.check()
            time.sleep(0.5)
