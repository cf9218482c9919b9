"""stream-ts demo"""

import asyncio
import math
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import click
from click.core import ParameterSource

from stream_ts.cli.apply import apply_experiments
from stream_ts.cli.demo_view import DemoView, print_summary
from stream_ts.cli.options import kafka_options, note, until_stopped
from stream_ts.cli.ports import choose_ports, port_options
from stream_ts.errors import StreamTsError
from stream_ts.kafka.admin import ensure_topics
from stream_ts.kafka.catch_up import caught_up
from stream_ts.kafka.connection import Connection
from stream_ts.kafka.feed import ModelFeed
from stream_ts.local import visitors
from stream_ts.local.broker import LocalKafka
from stream_ts.local.ports import HOST
from stream_ts.local.services import READY_S, Install, local_install

_PARTITIONS = 2
_LAST_WAIT_S = 10


@click.command("demo")
@click.option(
    "--seconds",
    type=click.FloatRange(0, min_open=True),
    metavar="N",
    help="End after N of traffic.",
)
@click.option("--rate", type=click.IntRange(1, 100_000), default=500, help="Visitors a second.")
@click.option("--features", is_flag=True, help="Visitors differ, and the learner is contextual.")
@port_options
@click.option(
    "--existing",
    is_flag=True,
    help="Start nothing: visit the install at STREAM_TS_BROKER. --broker implies it.",
)
@kafka_options
def command(
    connection: Connection,
    seconds: float | None,
    rate: int,
    features: bool,
    existing: bool,
    **wanted: int,
) -> None:
    """Watch a bandit find the best of five banners, from clicks that come late.

    Starts Kafka, a worker and the HTTP server in a throwaway folder, on other ports if the default
    ones are busy. Ctrl-C stops them and removes the folder.
    """
    # A variable left in the shell must not be enough to send made-up traffic to a real install.
    source = click.get_current_context().get_parameter_source("broker")
    with until_stopped() as stop, ExitStack() as stack:
        install = None
        if not existing and source is not ParameterSource.COMMANDLINE:
            ports = choose_ports(wanted, wanted)
            install = _throwaway_install(stack, connection.name, ports)
            connection = install.connection
            page = f"http://{HOST}:{ports['port']}/#experiment={visitors.NAME}"
            note(f"The demo is up. Watch it at {page}\n{install.addresses}\nCtrl-C stops it.\n")
        ensure_topics(connection)
        asyncio.run(_refuse_to_replace(connection))
        apply_experiments(connection, [visitors.experiment(features)], READY_S)

        def goes_on() -> bool:
            if install:
                install.check()
            return not stop.asked

        stop.polled = True
        asyncio.run(_watch(connection, rate, features, seconds or math.inf, goes_on))
        print_summary(asyncio.run(caught_up(connection, 0 if stop.asked else _LAST_WAIT_S))[0])


def _throwaway_install(stack: ExitStack, name: str, ports: dict[str, int]) -> Install:
    folder = Path(stack.enter_context(TemporaryDirectory(prefix="stream-ts-demo-")))
    return stack.enter_context(
        local_install(
            LocalKafka(folder, ports["kafka_port"]),
            name,
            port=ports["port"],
            worker_port=ports["worker_port"],
            partitions=_PARTITIONS,
            quiet=True,
        )
    )


async def _refuse_to_replace(connection: Connection) -> None:
    async with ModelFeed(connection) as feed:
        model = feed.models.get(visitors.NAME)
    if model and not model.arm_numbers.keys() >= visitors.CLICK_RATES.keys():
        raise StreamTsError(
            f"{connection.name} has an experiment of its own named {visitors.NAME!r}, which "
            "the demo would replace: leave out --broker and --existing"
        )


async def _watch(
    connection: Connection, rate: int, features: bool, seconds: float, goes_on: Callable[[], bool]
) -> None:
    async with ModelFeed(connection) as feed:
        feed.report()  # The first one loads compiled code, which would hold up the visitors.
        async with visitors.visiting(connection, feed.partition_count, rate, features) as traffic:
            end = time.monotonic() + seconds
            with DemoView(feed) as view:
                while goes_on() and time.monotonic() < end:
                    await feed.poll(0.2)
                    if traffic.done():
                        traffic.result()
                    view.update()
