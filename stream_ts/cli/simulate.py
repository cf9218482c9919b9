"""stream-ts simulate"""

import json
import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import msgspec
import numpy as np

from stream_ts.cli.columns import column_options
from stream_ts.cli.logs import say
from stream_ts.cli.meter import meter
from stream_ts.cli.options import FILE, note
from stream_ts.cli.pages import check_page
from stream_ts.cli.simulate_view import print_summary, write_html
from stream_ts.errors import StreamTsError
from stream_ts.events.config import load_experiments
from stream_ts.events.mistakes import first_mistake
from stream_ts.events.settings import LEARNERS, Settings
from stream_ts.events.values import duration_ms, text
from stream_ts.offline.simulation.counts import read_worlds
from stream_ts.offline.simulation.plan import MOST_VISITORS, Plan
from stream_ts.offline.simulation.world import DELAYS, Traffic, World
from stream_ts.offline.tables.columns import Columns
from stream_ts.offline.wording import listed

_RATES = 0.02, 0.05, 5  # Without --rates: from, to, and for how many arms.
_VISITORS = 50_000
_SEEDS, _BUDGET = 16, 16_000_000
_SPREAD = 1.5
_FACTOR = click.FloatRange(0.001, 1000)
_SETTINGS = "learner", "window", "half_life", "floor", "exploration", "prior"


def _numbers(option: str, given: str, most: float) -> list[tuple[str, float]]:
    """From a list such as "0.04,5%" or "red=0.04,blue=5%". A name left out is empty."""
    pairs = []
    for item in given.split(","):
        name, _, figure = (part.strip() for part in item.rpartition("="))
        try:
            number = float(figure.removesuffix("%")) / (100 if figure.endswith("%") else 1)
        except ValueError:
            number = -1
        if not 0 <= number <= most:
            raise StreamTsError(
                f"{option} has {item!r:.60}: expected numbers from 0 to {most:g} with commas "
                "between, such as 0.04,0.05 or 4%,5%"
            )
        pairs.append((name, number))
    return pairs


def _span_ms(option: str, given: str | None) -> tuple[int, int] | None:
    """From two times since the start of a run, such as "30m..2h". The first may be 0."""
    if given is None:
        return None
    first, dots, last = given.partition("..")
    if dots:
        start, end = 0 if first == "0" else duration_ms(first, option), duration_ms(last, option)
    if not dots or start >= end:
        raise StreamTsError(
            f"{option} has {given!r:.60}: expected a start and a later end, such as 1h..2h"
        )
    return start, end


def _config_settings(path: Path | None, name: str | None) -> Settings | None:
    if path is None:
        if name:
            raise StreamTsError("--experiment names an experiment of a file: give it --config")
        return None
    found = {text(experiment.experiment): experiment for experiment in load_experiments(path)}
    if name is None and len(found) == 1:
        return found.popitem()[1]
    if not found:
        raise StreamTsError(f"{path} has no experiment: expected a table headed [experiments.NAME]")
    if name not in found:
        raise StreamTsError(
            f"{path} has the experiments {listed(list(found))}: name one with --experiment"
        )
    return found[name]


def _given_world(rates: str | None, configured: Settings | None) -> World:
    arms = list(configured.arm_map()) if configured else []
    if rates is None:
        pairs = [("", rate) for rate in np.linspace(*_RATES[:2], len(arms) or _RATES[2])]
    else:
        pairs = _numbers("--rates", rates, 1)
    usual = arms if len(arms) == len(pairs) else [f"arm {n + 1}" for n in range(len(pairs))]
    names = [name or other for (name, _), other in zip(pairs, usual, strict=True)]
    if len(set(names)) < len(names) or (arms and set(names) != set(arms)):
        wanted = f"each of {listed(arms)}" if arms else "each arm"
        raise StreamTsError(f"--rates must give one rate for {wanted}, not {rates!r:.100}")
    if rates is None:
        shown = ",".join(f"{rate:.3g}" for _, rate in pairs)
        note(f"Simulating made-up rates of {shown:.60}. Give your own with --rates or a table.")
    return World.steady(np.array([rate for _, rate in pairs]), _VISITORS, names)


def _settings(configured: Settings | None, test: World, given: dict[str, Any]) -> Settings:
    fields = {"arms": test.arms}
    if configured:
        fields = {field: getattr(configured, field) for field in Settings.__struct_fields__}
    fields |= {field: value for field, value in given.items() if value is not None}
    plain = msgspec.to_builtins(fields)
    try:
        return msgspec.convert(plain, Settings)
    except msgspec.ValidationError as error:
        raise StreamTsError(f"cannot use these settings: {first_mistake(plain) or error}") from None


def _tests(
    table: Path | None,
    columns: Columns,
    rates: str | None,
    amounts: str | None,
    configured: Settings | None,
) -> list[World]:
    if table and (rates or amounts):
        raise StreamTsError("a table gives the arms: leave out --rates and --amounts")
    if table:
        tests = list(read_worlds(table, columns, say).values())
        arms = set(tests[0].arms)
        if configured and len(tests) == 1 and (absent := configured.arm_map().keys() - arms):
            note(f"{table} has no impressions of {listed(sorted(absent))}, which are left out.")
        return tests
    world = _given_world(rates, configured)
    if amounts is None:
        return [world]
    pairs = _numbers("--amounts", amounts, 1e9)
    means = {name or arm: mean for (name, mean), arm in zip(pairs, world.arms, strict=False)}
    if len(pairs) != len(world.arms) or means.keys() != set(world.arms):
        raise StreamTsError(f"--amounts must give one mean for each of {listed(world.arms)}")
    return [replace(world, amounts=np.array([means[arm] for arm in world.arms]))]


@click.command()
@click.argument("table", type=FILE, required=False)
@click.option("--rates", metavar="LIST", help="True rates: 0.04,0.05 or red=4%,blue=5%.")
@click.option("--amounts", metavar="LIST", help="Each arm's mean amount a win, heavy-tailed.")
@click.option("--positions", metavar="LIST", default="1", help="How often a slate's are seen.")
@click.option(
    "--visitors",
    type=click.IntRange(1, MOST_VISITORS),
    show_default=f"{_VISITORS}, or a test's impressions",
    help="Requests in a run.",
)
@click.option("--per-minute", type=click.IntRange(1, 10**9), default=200, help="Requests a minute.")
@click.option(
    "--batch", type=click.IntRange(1, 100_000), default=100, help="Requests between feedback."
)
@click.option("--delay", type=click.Choice(list(DELAYS)), help="How late rewards come.")
@click.option("--mean-delay", metavar="TIME", help="2m, if only --delay is given.")
@click.option("--churn", metavar="TIME", help="Replace a random arm by a new one this often.")
@click.option("--drift", metavar="TIME", help="Shuffle the rates among the arms this often.")
@click.option(
    "--trend", type=_FACTOR, default=1.0, help="All rates move to this many times their own."
)
@click.option("--sale", metavar="FROM..TO", help="All rates are raised then, as in 1h..2h.")
@click.option("--sale-factor", type=_FACTOR, default=2.0, help="By how many times.")
@click.option("--outage", metavar="FROM..TO", help="No reward is reported then.")
@click.option(
    "--audience",
    type=click.FloatRange(0, 5),
    default=0,
    metavar="STRENGTH",
    help="Visitors have features, which move each arm's log odds by about this much. Try 0.5.",
)
@click.option("--config", type=FILE, help="Take the arms and settings from this TOML file.")
@click.option("--experiment", metavar="NAME", help="Which of its experiments, if it has several.")
@click.option("--learner", type=click.Choice(LEARNERS), help="Sets `learner`.")
@click.option("--window", metavar="TIME", help="Sets `window`.")
@click.option("--half-life", metavar="TIME", help="Sets `half_life`.")
@click.option("--floor", type=float, help="Sets `floor`.")
@click.option("--exploration", type=float, help="Sets `exploration`.")
@click.option("--prior", type=(float, float), metavar="ALPHA BETA", help="Sets `prior`.")
@click.option(
    "--seeds",
    type=click.IntRange(2, 1000),
    show_default=f"{_SEEDS}, or fewer for long runs",
    help="How many runs to average.",
)
@click.option("--seed", type=click.IntRange(0), default=0, help="Picks another set of runs.")
@click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON.")
@click.option("--html", type=click.Path(dir_okay=False, path_type=Path), help="Also write a page.")
@column_options
def command(as_json: bool, html: Path | None, **options: Any) -> None:
    """Run the real engine on simulated visitors, beside simpler policies.

    TABLE has sums, such as the columns arm, impressions and clicks, or a row for each try. It may
    hold several tests. Its observed rates are taken as true.
    """
    check_page(html, options["table"], options["config"])
    plan = _plan(options)
    with meter("Simulating") as progress:
        summary = plan.run(progress)
    if as_json:
        click.echo(json.dumps(summary, indent=2))
    else:
        print_summary(summary)
    if html:
        write_html(html, summary)


def _plan(options: dict[str, Any]) -> Plan:
    def time_ms(name: str) -> int:
        given = options[name]
        return 0 if given is None else duration_ms(given, f"--{name.replace('_', '-')}")

    configured = _config_settings(options["config"], options["experiment"])
    tests = _tests(
        options["table"], options["columns"], options["rates"], options["amounts"], configured
    )
    tests = [replace(test, visitors=options["visitors"] or test.visitors) for test in tests]
    given = {key: options[key] for key in _SETTINGS}
    if options["audience"] and not (configured or given["learner"]):
        given["learner"] = "contextual"
    has_amounts = options["amounts"] or any((test.amounts != 1).any() for test in tests)
    given["reward"] = "amount" if has_amounts else None
    settings = _settings(configured, max(tests, key=lambda test: len(test.arms)), given)
    traffic = Traffic(
        batch=options["batch"],
        step_ms=max(1, round(60_000 * options["batch"] / options["per_minute"])),
        delay=options["delay"] or ("exponential" if options["mean_delay"] else "none"),
        mean_delay_ms=time_ms("mean_delay") or Traffic.mean_delay_ms,
        positions=tuple(seen for _, seen in _numbers("--positions", options["positions"], 1)),
        spread=_SPREAD if has_amounts else 0.0,
    )
    affordable = _BUDGET // sum(test.visitors for test in tests)
    seeds = options["seeds"] or min(max(affordable, 2), _SEEDS)
    if math.isnan(options["trend"] + options["sale_factor"]):
        raise StreamTsError("--trend and --sale-factor must be numbers from 0.001 to 1000, not nan")
    if math.isnan(options["audience"]):
        raise StreamTsError("--audience must be a number from 0 to 5, not nan")
    plan = Plan(
        tests,
        traffic,
        settings,
        seeds,
        options["seed"],
        time_ms("churn"),
        time_ms("drift"),
        options["trend"],
        _span_ms("--sale", options["sale"]),
        options["sale_factor"],
        _span_ms("--outage", options["outage"]),
        options["audience"],
    )
    if (late := plan.share_too_late()) > 0.01:
        note(f"{late:.0%} of rewards come after the window, so no policy learns from them.")
    return plan
