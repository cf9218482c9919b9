"""The `stream-ts` command. Each subcommand is the `command` of the module that has its name."""

import gc
import sys
from importlib import import_module
from io import TextIOWrapper
from typing import Any

import click

from stream_ts.errors import StreamTsError

# The summaries stand here so that --help imports no command.
COMMANDS = {
    "demo": "Watch a bandit learn from simulated visitors, on a throwaway install.",
    "up": "Run a durable one-machine install: Kafka, a worker and the HTTP server.",
    "kafka": "Run only the local Apache Kafka broker.",
    "worker": "Run one worker, which answers requests and counts rewards.",
    "serve": "Run the HTTP API and the console.",
    "apply": "Create or update the experiments in a TOML file.",
    "send": "Write JSON Lines events to Kafka.",
    "tail": "Follow decisions or rejects.",
    "status": "Show the report of a running install.",
    "reset": "Make an experiment start again, with the same settings.",
    "delete": "Free all of an experiment.",
    "forget": "Drop all that the state holds about a user.",
    "backup": "Save an install's whole state in a file.",
    "restore": "Make a new install from a backup, with any name or partition count.",
    "export": "Write an install's events and decisions as one log, or as rows for a warehouse.",
    "replay": "Rebuild the report from a log, without a broker.",
    "evaluate": "Estimate what another policy would have earned on a log.",
    "simulate": "Measure a configuration's regret on simulated visitors.",
}


def variable(option: str) -> str:
    """The environment variable that stands for an option, such as --kafka-port."""
    return "STREAM_TS_" + option.lstrip("-").replace("-", "_").upper()


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        # Imports and batches of events make objects by the thousand, and few of them in a cycle.
        gc.set_threshold(100_000)
        command: click.Command = import_module(f"{__name__}.{cmd_name}").command
        for parameter in command.params:
            if isinstance(parameter, click.Option) and parameter.envvar is None:
                parameter.envvar = variable(max(parameter.opts, key=len))
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except StreamTsError as error:
            raise click.ClickException(str(error)) from None


@click.group(
    cls=_Commands,
    context_settings={
        "help_option_names": ["-h", "--help"],
        "show_default": True,
        "max_content_width": 100,
    },
)
@click.version_option(package_name="stream-ts")
def main() -> None:
    """Thompson sampling on Kafka.

    Every option but --yes can also be set in the environment: --kafka-port as STREAM_TS_KAFKA_PORT.
    """
    if isinstance(sys.stdout, TextIOWrapper):  # Not every locale can spell every arm's name.
        sys.stdout.reconfigure(errors="backslashreplace")
