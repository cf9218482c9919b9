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
_USUAL_SEEDS, _SEEDS = 16, {"worlds": 64, "verdicts": 64, "drift": 64, "worth": 32}


@click.command(context_settings={"show_default": True})
@click.argument("names", nargs=-1, type=click.Choice(list(SCENARIOS)))
@click.option(
    "--seeds", type=click.IntRange(2), help="Runs of each case. Each scenario has a default."
)
@click.option("--seed", type=click.IntRange(0), default=0, help="Picks another set of runs.")
def main(names: tuple[str, ...], seeds: int | None, seed: int) -> None:
    """Measure regret in the named scenarios, or all. Fails if a target is missed."""
    click.echo("Figures are means ± standard errors. Regret is the expected reward lost.")
    missed = 0
    for name in names or SCENARIOS:
        scenario, sheet = SCENARIOS[name], Sheet(seeds or _SEEDS.get(name, _USUAL_SEEDS), seed)
        click.echo(f"\n### {name.capitalize()}\n\n{inspect.getdoc(scenario)}\n")
        if scenario in _ON_DATA and not os.environ.get(published.DATA):
            click.echo(f"Not run: set {published.DATA} to the folder that holds {name}/.")
            continue
        scenario(sheet)
        click.echo(f"{sheet.markdown()}\n\nThere are {sheet.seeds} seeds.")
        missed += sheet.missed
    if missed:
        raise click.ClickException(f"targets missed: {missed}")


if __name__ == "__main__":
    main()
