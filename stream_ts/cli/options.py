"""Options and habits that several commands share."""

import logging
import math
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Any

import click

from stream_ts.cli import variable
from stream_ts.kafka.connection import DEFAULT_BROKER, DEFAULT_NAME, Connection
from stream_ts.kafka.security import MECHANISMS, Security

PORT = click.IntRange(1, 65535)
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)

_SECURITY = {
    "tls_ca": ("FILE", "Trust this PEM authority in place of the system's. Turns TLS on."),
    "tls_cert": ("FILE", "This client's PEM certificate, for mutual TLS. Turns TLS on."),
    "tls_key": ("FILE", "Its key, unless the certificate's file holds it."),
    "tls_key_password_file": ("FILE", "The key's password; or set STREAM_TS_TLS_KEY_PASSWORD."),
    "sasl_mechanism": ("NAME", f"One of {', '.join(MECHANISMS)}."),
    "sasl_username": ("NAME", "The SASL user."),
    "sasl_password_file": ("FILE", "The SASL password; or set STREAM_TS_SASL_PASSWORD."),
    "sasl_token_url": ("URL", "For OAUTHBEARER: the OIDC provider's token endpoint."),
    "sasl_scope": ("SCOPE", "For OAUTHBEARER: the scope to ask it for."),
    "sasl_extensions": ("KEY=VALUE,...", "For OAUTHBEARER: what to tell Kafka beside the token."),
    "sasl_aws_region": ("REGION", "For OAUTHBEARER: log in to Amazon MSK with AWS credentials."),
}

name_option = click.option(
    "--name", default=DEFAULT_NAME, help="The install: its consumer group and topic prefix."
)
data_option = click.option(
    "--data",
    type=click.Path(file_okay=False, path_type=Path),
    default="stream-ts-data",
    help="The folder that Kafka keeps everything in.",
)
partitions_option = click.option(
    "--partitions",
    type=click.IntRange(1, 1024),
    metavar="N",
    help="For topics that do not exist yet. It cannot be changed later.  [default: 8]",
)
fsync_option = click.option(
    "--fsync/--no-fsync",
    default=True,
    help="Put each write on disk before acknowledging it, so that it survives a power cut.",
)


def wait_option(seconds: float) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    return click.option(
        "--wait",
        type=click.FloatRange(0),
        default=seconds,
        metavar="SECONDS",
        help="How long to give the workers to catch up.",
    )


def kafka_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """Adds --broker, --name and the security options, and passes them as `connection`."""

    @wraps(function)
    def command(*, broker: str, name: str, **options: Any) -> Any:
        # kafka-python logs every retry. A command gives one error instead, with the first cause.
        logging.getLogger("kafka").propagate = False
        logging.getLogger("kafka").setLevel(logging.WARNING)
        given = {variable(key): options.pop(key) for key in ("tls", *_SECURITY)}
        settings = {key: str(value) for key, value in given.items() if value is not None}
        security = Security.from_env(os.environ | settings)
        return function(connection=Connection(broker, name, security), **options)

    options = [
        click.option(
            "--broker",
            default=DEFAULT_BROKER,
            metavar="HOST:PORT",
            help="One or more, with commas.",
        ),
        name_option,
        click.option(
            "--tls", is_flag=True, help="Reach Kafka over TLS, verifying its certificate."
        ),
        *(
            click.option(f"--{key.replace('_', '-')}", metavar=metavar, help=text)
            for key, (metavar, text) in _SECURITY.items()
        ),
    ]
    decorated: Callable[..., Any] = command
    for option in reversed(options):
        decorated = option(decorated)
    return decorated


@dataclass
class Stop:
    """While `polled` is set, a first signal only sets `asked`, which suits an event loop."""

    asked: bool = False
    polled: bool = False


@contextmanager
def until_stopped() -> Iterator[Stop]:
    """Ctrl-C, SIGTERM or a closed terminal unwinds the block, and the command ends well.

    A second signal cuts the clean-up short, unless it comes at once, as from `timeout`.
    """
    stop, last = Stop(), -math.inf

    def interrupt(*_: object) -> None:
        nonlocal last
        if time.monotonic() - last > 1:
            last, again, stop.asked = time.monotonic(), stop.asked, True
            if again or not stop.polled:
                raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupt)
    signal.signal(signal.SIGTERM, interrupt)
    # Windows has no SIGHUP, and nohup ignores it on purpose.
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, interrupt)
    with suppress(KeyboardInterrupt):
        yield stop


def note(message: str) -> None:
    """Tell the user something that is not the command's result. An --html page repeats it."""
    click.echo(message, err=True)
    context = click.get_current_context(silent=True)
    if context and (keep := context.meta.get("keep_note")):
        keep(message)
