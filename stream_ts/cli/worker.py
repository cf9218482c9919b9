"""stream-ts worker"""

import asyncio
import logging
import signal
from pathlib import Path

import click
import uvloop

from stream_ts.cli.options import FILE, PORT, kafka_options, partitions_option, until_stopped
from stream_ts.errors import StreamTsError
from stream_ts.events.config import load_sources
from stream_ts.kafka.admin import ensure_topics, partition_count
from stream_ts.kafka.connection import LIBRDKAFKA_LOG, Connection
from stream_ts.state.warmup import warm_up
from stream_ts.worker.member import Plan
from stream_ts.worker.service import run_worker


@click.command("worker")
@click.option("--port", type=PORT, default=9464, help="For /metrics, /healthz and /readyz.")
@click.option("--host", default="127.0.0.1", help="The address to serve those on.")
@partitions_option
@click.option("--config", type=FILE, help="A TOML file whose [sources.NAME] tables are to be read.")
@click.option(
    "--forget-source", multiple=True, metavar="TOPIC", help="Stop waiting for a former source."
)
@click.option(
    "--accept-lost-input", is_flag=True, help="Go on past records that were deleted unread."
)
@click.option("--verbose", is_flag=True, help="Log what Faust and the Kafka clients do.")
@kafka_options
def command(
    connection: Connection,
    port: int,
    host: str,
    partitions: int | None,
    config: Path | None,
    forget_source: tuple[str, ...],
    accept_lost_input: bool,
    verbose: bool,
) -> None:
    """Run one worker, which answers requests and counts rewards. Start more to share the load."""
    level = logging.INFO if verbose else logging.CRITICAL
    logging.basicConfig(level=level, format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("stream_ts").setLevel(logging.INFO)
    for module in ("faust_internals", "table"):  # Faust logs under the names of its subclasses.
        logging.getLogger(f"stream_ts.worker.{module}").setLevel(level)
    if verbose:
        LIBRDKAFKA_LOG.setLevel(level)
    with until_stopped() as stop:
        plan = _plan(connection, partitions, config, accept_lost_input)
        warm_up()
        if not stop.asked:  # Numba can swallow the interrupt.
            # `uvloop.run` would wait for ever for tasks of Faust's that swallow cancellation.
            uvloop.new_event_loop().run_until_complete(_serve(plan, host, port, forget_source))


def _plan(
    connection: Connection, partitions: int | None, config: Path | None, accept_lost_input: bool
) -> Plan:
    sources = load_sources(config) if config else {}
    for topic in sources:
        if topic in connection.topics.all:
            raise StreamTsError(
                f"{topic} is one of this install's own topics: it cannot be a source"
            )
        partition_count(connection, topic)
    return Plan(connection, ensure_topics(connection, partitions), sources, accept_lost_input)


async def _serve(plan: Plan, host: str, port: int, forget: tuple[str, ...]) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
    try:
        await run_worker(plan, host, port, forget, stop)
    finally:
        others = asyncio.all_tasks() - {asyncio.current_task()}
        if cancelled := [task for task in others if task.cancel()]:
            await asyncio.wait(cancelled, timeout=1)
