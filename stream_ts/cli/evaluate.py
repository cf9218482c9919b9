"""stream-ts evaluate"""

import json
from pathlib import Path
from typing import Any

import click

from stream_ts.cli.columns import column_options
from stream_ts.cli.logs import say
from stream_ts.cli.meter import meter
from stream_ts.cli.options import FILE
from stream_ts.cli.pages import check_page, provenance
from stream_ts.cli.report import printable
from stream_ts.offline.evaluation.even_split import split_evenly
from stream_ts.offline.evaluation.loading import load_policy, load_trials, with_propensities
from stream_ts.offline.evaluation.page import write_page
from stream_ts.offline.evaluation.report import evaluate, figure_rows, headline, remarks
from stream_ts.offline.tables.columns import Columns


@click.command("evaluate")
@click.argument("file", metavar="LOG", type=FILE)
@click.option("--policy", required=True, metavar="P", help="uniform, arm:NAME, or a TOML file.")
@click.option("--experiment", metavar="NAME", help="Which one, if the log has several.")
@click.option("--goal", metavar="NAME", help="Score this goal, if not the experiment's first.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
@click.option(
    "--html", type=click.Path(dir_okay=False, path_type=Path), help="Also write a page with plots."
)
@click.option(
    "--even-split",
    is_flag=True,
    help="For a log without propensities: every arm had the same chance, as in an A/B test.",
)
@click.option(
    "--skip-bad-propensities",
    is_flag=True,
    help="Leave out rows whose propensity is missing or impossible, instead of stopping.",
)
@click.option(
    "--include-open", is_flag=True, help="Count decisions whose window is open at the log's end."
)
@column_options
def command(
    file: Path,
    policy: str,
    experiment: str | None,
    goal: str | None,
    as_json: bool,
    html: Path | None,
    even_split: bool,
    skip_bad_propensities: bool,
    include_open: bool,
    columns: Columns,
) -> None:
    """Estimate what another policy would have earned on a LOG.

    LOG is an export or other JSON Lines events, DSJSON, or a table of tries or of sums in CSV,
    TSV, JSON or Parquet; gzipped or not.
    """
    check_page(html, file, policy)
    run = load_policy(policy)
    with meter("Reading") as progress:
        trials = load_trials(file, columns, experiment, include_open, progress, goal)
    if trials.columns:
        say(trials.columns)
    if even_split:
        split_evenly(str(file), trials)
    with meter("Running the policy") as progress:
        target = run(with_propensities(str(file), trials, skip_bad_propensities), progress)
        report = {"policy": policy, **evaluate(target)}
    for remark in report["notes"]:
        say(remark)
    click.echo(json.dumps(report, indent=2) if as_json else _as_text(report))
    if html:
        write_page(html, f"Policy {policy} on {file.name}", provenance(), target, report)


def _as_text(report: dict[str, Any]) -> str:
    rows = [("", "estimate", "95% interval"), *figure_rows(report)]
    table = [f"{name:<20}{value:>12}   {interval}" for name, value, interval in rows]
    lines = [f"Policy: {report['policy']}", headline(report), "", *table, "", *remarks(report)]
    return "\n".join(map(printable, lines))
