"""Print a Markdown table for each scenario."""

import inspect
import os

import click

from benchmarks.learning import published, synthetic, worlds
from benchmarks.learning.sheet import Sheet

_ON_DATA = published.drift, published.upworthy
SCENARIOS = {
    scenario.__name__: scenario
    for scenario in (
        worlds.worlds,
        worlds.scales,
        worlds.verdicts,
        synthetic.stationary,
        synthetic.delayed,
        *_ON_DATA,
        synthetic.segments,
        synthetic.slates,
        synthetic.worth,
    )
}


@click.command(context_settings={"show_default": True})
@click.argument("names", nargs=-1, type=click.Choice(list(SCENARIOS)))
@click.option("--seeds", type=click.IntRange(2), default=16, help="Runs of each case.")
@click.option("--seed", type=click.IntRange(0), default=0, help="Picks another set of runs.")
def main(names: tuple[str, ...], seeds: int, seed: int) -> None:
    """Measure regret in the named scenarios, or all. Fails if a target is missed."""
    click.echo(f"Means ± standard errors over {seeds} seeds. Regret is the expected reward lost.")
    missed = 0
    for name in names or SCENARIOS:
        scenario, sheet = SCENARIOS[name], Sheet(seeds, seed)
        click.echo(f"\n### {name.capitalize()}\n\n{inspect.getdoc(scenario)}\n")
        if scenario in _ON_DATA and not os.environ.get(published.DATA):
            click.echo(f"Not run: set {published.DATA} to the folder that holds {name}/.")
            continue
        scenario(sheet)
        click.echo(sheet.markdown())
        missed += sheet.missed
    if missed:
        raise click.ClickException(f"targets missed: {missed}")


if __name__ == "__main__":
    main()
