"""Runs the benchmarks and prints their tables."""

import os
import platform
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

import click
import psutil

from benchmarks import (
    engines,
    environments,
    interfaces,
    latency,
    neighbours,
    recovery,
    reports,
    scale,
    serving,
    sticky,
    throughput,
    wide,
)
from benchmarks.lab import require
from benchmarks.plan import Plan
from stream_ts.cli.options import note
from stream_ts.errors import StreamTsError
from stream_ts.local.broker import LocalKafka
from stream_ts.local.tools import KAFKA_VERSION

# Each has NAMES, which --only chooses among, and run(kafka, plan), which yields tables.
_SPEED = {
    "throughput": throughput,
    "wide": wide,
    "engine": engines,
    "interfaces": interfaces,
    "http": serving,
    "sticky": sticky,
    "reports": reports,
    "latency": latency,
    "neighbours": neighbours,
    "scale": scale,
    "recovery": recovery,
}
_FREE_DISK_SOON = {"log.segment.delete.delay.ms": 1000}
_WARM_UP = "; ".join(
    f"from stream_ts.{module} import warm_up; warm_up()"
    for module in ("state.warmup", "serving.http.server")
)
_PARTS = [*_SPEED, "learning", "contextual", "coverage"]
_ROWS = "\n\n".join(f"{part}: {', '.join(module.NAMES)}" for part, module in _SPEED.items())


@click.command(epilog=f"Names for --only:\n\n{_ROWS}")
@click.argument("parts", nargs=-1, type=click.Choice(_PARTS))
@click.option(
    "--runs",
    type=click.IntRange(1),
    help="Runs to take medians of.  [default: 3 for throughput and scale, else 1]",
)
@click.option(
    "--scale",
    "factor",
    type=click.FloatRange(0, min_open=True),
    default=1.0,
    help="Multiplies sizes and durations.",
)
@click.option("--only", default="", metavar="NAME,...", help="Run only these rows.")
def main(parts: tuple[str, ...], runs: int | None, factor: float, only: str) -> None:
    """Run the given parts, or all of them, and print Markdown tables."""
    plan = Plan(runs, factor, frozenset(filter(None, map(str.strip, only.split(",")))))
    names = {part: _SPEED[part].NAMES if part in _SPEED else [part] for part in parts or _PARTS}
    if unknown := plan.only.difference(*names.values()):
        raise click.UsageError(f"these parts have no row {min(unknown)!r}: --help lists the names")
    click.echo(_heading(plan))
    # A process that compiles keeps half a gigabyte, which would spoil its figures.
    subprocess.run([sys.executable, "-c", _WARM_UP], check=True)
    failed = False
    for part in filter(lambda part: plan.chosen(names[part]), names):
        note(f"Running {part}...")
        try:
            _run(part, plan)
        except StreamTsError as error:
            note(f"{part} failed: {error}")
            failed = True
    sys.exit(failed)


def _run(part: str, plan: Plan) -> None:
    if part not in _SPEED:
        status = subprocess.run([sys.executable, "-m", f"benchmarks.{part}"]).returncode
        require(status == 0, f"it ended with status {status}")
        return
    with (
        tempfile.TemporaryDirectory(prefix="stream-ts-bench-") as folder,
        LocalKafka(Path(folder), properties=_FREE_DISK_SOON) as kafka,
    ):
        for table in _SPEED[part].run(kafka, plan):
            click.echo(table)


def _heading(plan: Plan) -> str:
    libraries = [f"{name} {version(name)}" for name in ("aiokafka", "confluent-kafka", "numba")]
    libraries += [f"{name} {environments.version(name)}" for name in environments.PINS]
    return (
        f"# Benchmarks\n\n{os.cpu_count()} cores of {_processor()}, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, {platform.system()}. "
        f"Python {platform.python_version()}, Kafka and Kafka Streams {KAFKA_VERSION}, "
        f"{', '.join(libraries)}. One broker, without fsync, shares the machine. "
        f"Scale {plan.scale:g}.\n"
    )


def _processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    models = (line.partition(": ")[2] for line in lines if line.startswith("model name"))
    return next(models, platform.machine())


if __name__ == "__main__":
    main()
