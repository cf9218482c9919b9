"""stream-ts serve"""

import logging
import os
import time
from pathlib import Path

import click
import uvloop

from stream_ts.cli.options import FILE, PORT, kafka_options, note, until_stopped
from stream_ts.errors import StreamTsError
from stream_ts.kafka.clients import admin_client
from stream_ts.kafka.connection import Connection
from stream_ts.serving.access import Access
from stream_ts.serving.decider import warm_up
from stream_ts.serving.server import serve

_TOPICS_WAIT_S = 60


@click.command("serve")
@click.option("--port", type=PORT, default=8000, help="The HTTP API and status page.")
@click.option("--host", default="127.0.0.1", help="Any address but loopback needs a token.")
@click.option("--token-file", type=FILE, help="The token for callers; or set STREAM_TS_TOKEN.")
@click.option(
    "--admin-token-file", type=FILE, help="The token for PUT; or set STREAM_TS_ADMIN_TOKEN."
)
@kafka_options
def command(
    connection: Connection,
    port: int,
    host: str,
    token_file: Path | None,
    admin_token_file: Path | None,
) -> None:
    """Run the HTTP API and the status page. It holds no state, so any number can run."""
    access = Access(host, _token(token_file, "TOKEN"), _token(admin_token_file, "ADMIN_TOKEN"))
    # aiokafka logs every attempt to reach an absent broker.
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
    with until_stopped() as stop:

        def should_stop() -> bool:
            stop.polled = True  # Once serving, a signal must let buffered events go out.
            return stop.asked

        _wait_for_topics(connection)
        warm_up().report()
        uvloop.run(serve(connection, access, port, should_stop))


def _token(file: Path | None, name: str) -> str | None:
    if file:
        return file.read_text(encoding="utf-8-sig", errors="replace").strip()
    return os.environ.get(f"STREAM_TS_{name}", "").strip() or None


def _wait_for_topics(connection: Connection) -> None:
    """A worker that starts beside this server creates them, and settles their partition count."""
    topics = connection.topics
    needed = {topics.events, topics.models, topics.progress}
    with admin_client(connection) as admin:
        for waited in range(_TOPICS_WAIT_S):
            if needed <= set(admin.list_topics()):
                return
            if not waited:
                note(f"Waiting for a worker to create the topics of {connection.name}...")
            time.sleep(1)
    raise StreamTsError(
        f"Kafka at {connection.broker} has no topic {topics.models}: check --name, or start "
        "`stream-ts worker`, which creates it"
    )
