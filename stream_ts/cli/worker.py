"""stream-ts worker"""

import asyncio
import logging
import re
import signal
from dataclasses import replace
from pathlib import Path

import click
import uvloop

from stream_ts.cli.options import FILE, PORT, kafka_options, partitions_option, until_stopped
from stream_ts.cli.registry_options import registry_options
from stream_ts.errors import StreamTsError
from stream_ts.events.config import load_sources
from stream_ts.events.sources import Source
from stream_ts.events.translation import Translator
from stream_ts.kafka.admin import (
    check_access,
    check_group_access,
    check_source,
    ensure_topics,
    record_bytes,
    topic_ids,
)
from stream_ts.kafka.connection import LIBRDKAFKA_LOG, Connection
from stream_ts.state.warmup import warm_up
from stream_ts.worker.plan import TP, Plan, SourceTopic
from stream_ts.worker.registry.schemas import Registry, Schemas
from stream_ts.worker.service import run_worker

log = logging.getLogger(__name__)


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
@click.option(
    "--skip", multiple=True, metavar="TOPIC:PARTITION:OFFSET", help="Reject this record unread."
)
@click.option(
    "--one-at-a-time", is_flag=True, help="Log each record's offset before applying it. Slow."
)
@click.option("--verbose", is_flag=True, help="Log what Faust and the Kafka clients do.")
@registry_options
@kafka_options
def command(
    connection: Connection,
    registry: Registry | None,
    port: int,
    host: str,
    partitions: int | None,
    config: Path | None,
    forget_source: tuple[str, ...],
    accept_lost_input: bool,
    skip: tuple[str, ...],
    one_at_a_time: bool,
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
        plan = _plan(connection, partitions, config, registry)
        plan = replace(plan, accept_lost_input=accept_lost_input, one_at_a_time=one_at_a_time)
        plan = replace(plan, skip=_offsets(plan, skip))
        warm_up()
        if not stop.asked:  # Numba can swallow the interrupt.
            # `uvloop.run` would wait for ever for tasks of Faust's that swallow cancellation.
            uvloop.new_event_loop().run_until_complete(_serve(plan, host, port, forget_source))


def _plan(
    connection: Connection, partitions: int | None, config: Path | None, registry: Registry | None
) -> Plan:
    topics, tables = connection.topics, load_sources(config) if config else {}
    if config and not tables:
        log.warning("%s has no [sources.NAME] tables, so it has no effect on a worker", config)
    sources = {topic: _source(connection, tables[topic], registry) for topic in tables}
    count = ensure_topics(connection, partitions)
    check_access(connection, read=set(topics.all) - {topics.rejects}, write=topics.all)
    check_group_access(connection)
    ids = topic_ids(connection, [topics.events, *sources])
    return Plan(connection, count, sources, ids, record_bytes(connection, topics.rejects))


def _source(
    connection: Connection, sources: list[Source], registry: Registry | None
) -> SourceTopic:
    topic, format = sources[0].topic, sources[0].format
    if topic in connection.topics.all:
        raise StreamTsError(f"{topic} is one of this install's own topics: it cannot be a source")
    lag_ms = check_source(connection, topic)
    if format == "json":
        return SourceTopic(Translator(sources), None, lag_ms)
    if not registry:
        raise StreamTsError(
            f'topic {topic} has format = "{format}", whose schemas are in a registry: give its '
            "address with --schema-registry URL (STREAM_TS_SCHEMA_REGISTRY)"
        )
    schemas = Schemas(registry, format)
    return SourceTopic(Translator(sources, schemas.decode), schemas, lag_ms)


def _offsets(plan: Plan, skip: tuple[str, ...]) -> dict[TP, set[int]]:
    offsets: dict[TP, set[int]] = {}
    inputs = [plan.connection.topics.events, *plan.sources]
    for place in skip:
        match = re.fullmatch(r"(.+):(\d{1,9}):(\d{1,18})", place)
        if not match or match[1] not in inputs:
            raise StreamTsError(
                f"--skip must be TOPIC:PARTITION:OFFSET, such as {inputs[0]}:3:1042, for a topic "
                f"that this worker reads ({', '.join(inputs)}), not {place!r}"
            )
        offsets.setdefault(TP(match[1], int(match[2])), set()).add(int(match[3]))
    return offsets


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
