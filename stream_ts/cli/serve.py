"""stream-ts serve"""

import logging
import multiprocessing
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing.process import BaseProcess
from pathlib import Path

import click
import uvloop

from stream_ts.cli.options import FILE, PORT, kafka_options, note, until_stopped
from stream_ts.errors import StreamTsError
from stream_ts.kafka.clients import admin_client
from stream_ts.kafka.connection import Connection
from stream_ts.serving.http.access import Access, is_loopback
from stream_ts.serving.http.server import Plan, bind, serve, warm_up
from stream_ts.serving.signing import SECRET, Signer
from stream_ts.serving.tokens import read_secret

_TOPICS_WAIT_S = 60


@click.command("serve")
@click.option("--port", type=PORT, default=8000, help="The HTTP API and the console.")
@click.option("--host", default="127.0.0.1", help="Any address but loopback needs a token.")
@click.option(
    "--processes", type=click.IntRange(1, 256), default=1, help="How many cores to serve with."
)
@click.option("--token-file", type=FILE, help="The token for callers; or set STREAM_TS_TOKEN.")
@click.option(
    "--admin-token-file",
    type=FILE,
    help="Tokens for changing experiments, as lines of NAME TOKEN; or set STREAM_TS_ADMIN_TOKEN.",
)
@click.option("--link-secret-file", type=FILE, help=f"Signs decisions' links; or set {SECRET}.")
@click.option("--link-url", metavar="URL", help="Where visitors reach this server's links.")
@click.option("--link-port", type=PORT, help="Also serve links on a port that has nothing else.")
@click.option("--link-host", help="That port's address. It needs no token.  [default: --host]")
@kafka_options
def command(
    connection: Connection,
    port: int,
    host: str,
    processes: int,
    token_file: Path | None,
    admin_token_file: Path | None,
    link_secret_file: Path | None,
    link_url: str | None,
    link_port: int | None,
    link_host: str | None,
) -> None:
    """Run the HTTP API and the console. It holds no state, so any number can run."""
    token = read_secret("STREAM_TS_TOKEN", token_file)
    access = Access(host, token, read_secret("STREAM_TS_ADMIN_TOKEN", admin_token_file))
    link_host, signer = link_host or host, None
    if secret := read_secret(SECRET, link_secret_file):
        url = link_url or _own_url(link_host if link_port else host, link_port or port)
        signer = Signer(secret, url, connection.name)
    elif link_port:
        raise StreamTsError(f"--link-port serves signed links, which need a secret: set {SECRET}")
    sockets = bind(host, port, "--port or --host")
    link_sockets = bind(link_host, link_port, "--link-port or --link-host") if link_port else []
    plan = Plan(connection, access, signer, sockets, link_sockets)
    with _stoppable() as asked:
        _wait_for_topics(connection)
        warm_up()
        with _others(plan, processes - 1) as others:
            uvloop.run(serve(plan, lambda: asked() or not all(one.is_alive() for one in others)))


def _own_url(host: str, port: int) -> str | None:
    """Only on loopback is the address that a server listens on the one that visitors use."""
    return f"http://{f'[{host}]' if ':' in host else host}:{port}" if is_loopback(host) else None


@contextmanager
def _stoppable() -> Iterator[Callable[[], bool]]:
    """Sets up a process's logs and signals. Gives whether it has been asked to stop."""
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    for library in ("aiokafka", "kafka"):  # They log every attempt to reach an absent broker.
        logging.getLogger(library).setLevel(logging.CRITICAL)
    with until_stopped() as stop:

        def asked() -> bool:
            stop.polled = True  # Once serving, a signal must let buffered events go out.
            return stop.asked

        yield asked


@contextmanager
def _others(plan: Plan, count: int) -> Iterator[list[BaseProcess]]:
    """More processes on the same sockets. When one ends, all do. Raises if one failed."""
    spawn = multiprocessing.get_context("spawn")
    others: list[BaseProcess] = [spawn.Process(target=_other, args=(plan,)) for _ in range(count)]
    try:
        for process in others:
            process.start()
        yield others
    finally:
        for process in filter(BaseProcess.is_alive, others):
            process.terminate()
        for process in filter(BaseProcess.is_alive, others):
            process.join()
    # A signal ends a process outright only before it has begun to serve.
    if failed := [one for one in others if one.exitcode not in (0, -signal.SIGTERM)]:
        raise StreamTsError(f"process {failed[0].pid} ended with status {failed[0].exitcode}")


def _other(plan: Plan) -> None:
    parent = multiprocessing.parent_process()
    try:
        with _stoppable() as asked:
            warm_up()
            uvloop.run(serve(plan, lambda: asked() or not (parent and parent.is_alive())))
    except StreamTsError as error:
        sys.exit(f"Error: {error}")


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
