"""Regret and speed of the contextual learner, through the real engine, beside Vowpal Wabbit."""

from pathlib import Path

import click

from benchmarks.contextual import regret, speed

_PARTS = ("sets", "ads", "flat", "catalogue", "propensity", "speed")


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(_PARTS))
@click.option("--seeds", type=click.IntRange(1), default=5, show_default=True)
@click.option(
    "--data",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    envvar="STREAM_TS_TEST_DATA",
    help="A folder whose uci/ has the sets, as gzipped CSV with the class last.",
)
def main(parts: tuple[str, ...], seeds: int, data: Path | None) -> None:
    for part in parts or _PARTS:
        if part == "sets" and data is None:
            click.echo("The sets were not run: they need --data, or STREAM_TS_TEST_DATA.\n")
        elif part == "sets" and data:
            click.echo(regret.sets(sorted(data.glob("uci/*.csv.gz")), seeds))
        elif part == "speed":
            click.echo(speed.figures())
        else:
            click.echo(getattr(regret, part)(seeds))


if __name__ == "__main__":
    main()
