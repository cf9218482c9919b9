"""Settles the port options of commands that start several servers."""

from collections.abc import Callable, Collection
from typing import Any

import click
from click.core import ParameterSource

from stream_ts.cli.options import PORT
from stream_ts.errors import StreamTsError
from stream_ts.local.ports import free_port, require_free


def port_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option, default, text in (
        ("--worker-port", 9464, "The worker's /metrics."),
        ("--kafka-port", 9092, "Kafka's port."),
        ("--port", 8000, "The HTTP API and console."),
    ):
        command = click.option(option, type=PORT, default=default, help=text)(command)
    return command


def choose_ports(wanted: dict[str, int], movable: Collection[str]) -> dict[str, int]:
    """A free port for each parameter. A `movable` one left at its default gives way if busy."""
    context = click.get_current_context()
    chosen: dict[str, int] = {}
    defaults = {n for n in movable if context.get_parameter_source(n) is ParameterSource.DEFAULT}
    for name in sorted(wanted, key=defaults.__contains__):
        port, option = wanted[name], "--" + name.replace("_", "-")
        taken = port in chosen.values()
        if name in defaults:
            chosen[name] = free_port(None if taken else port)
        elif taken:
            raise StreamTsError(f"two servers cannot share port {port}: choose another {option}")
        else:
            chosen[name] = require_free(port, option)
    return chosen
