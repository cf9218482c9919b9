"""stream-ts replay"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import click

from stream_ts.cli.columns import column_options
from stream_ts.cli.logs import AnyLog, open_log, say
from stream_ts.cli.meter import meter
from stream_ts.cli.moments import PERIOD
from stream_ts.cli.options import kafka_options, note, wait_option
from stream_ts.cli.pages import check_page, provenance
from stream_ts.cli.picking import only_experiment
from stream_ts.cli.report import print_report, printable
from stream_ts.cli.story import print_stories
from stream_ts.errors import StreamTsError
from stream_ts.events.messages import Change
from stream_ts.kafka.connection import Connection
from stream_ts.model.model import report_of
from stream_ts.offline.evaluation.from_events import read_events
from stream_ts.offline.evaluation.from_table import read_table
from stream_ts.offline.evaluation.lessons import lessons
from stream_ts.offline.logs.log import Log
from stream_ts.offline.logs.stretch import Stretch
from stream_ts.offline.replay.explain import Watcher, stories
from stream_ts.offline.replay.history import History
from stream_ts.offline.replay.page import write_page
from stream_ts.offline.replay.replay import Replay
from stream_ts.offline.replay.verify import Verifier
from stream_ts.offline.replay.without import Period, Without
from stream_ts.offline.tables.columns import Columns

_CLASHES = {
    "verify": ("without", "explain"),
    "explain": ("html", "segment", "apply", "into"),
    "apply": ("into", "segment"),
    "into": ("segment",),
}


@click.command("replay")
@click.argument(
    "file", metavar="LOG", type=click.Path(exists=True, dir_okay=False, allow_dash=True)
)
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
@click.option(
    "--html",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also write the report, with plots, as one web page.",
)
@click.option("--experiment", metavar="NAME", help="Show, repair or seed from only this one.")
@click.option("--segment", metavar="NAME", help="Show this segment's figures.")
@click.option("--verify", is_flag=True, help="Recompute each decision; fail at one that differs.")
@click.option("--explain", metavar="ID", help="Show why one decision was made, and how it ended.")
@click.option(
    "--without", type=PERIOD, multiple=True, help="Leave out this period's tries. Can be repeated."
)
@click.option("--apply", is_flag=True, help="Take what --without leaves out off the install too.")
@click.option("--into", metavar="NAME", help="Add the log's counts to this running experiment.")
@column_options
@wait_option(30)
@kafka_options
def command(file: str, columns: Columns, **options: Any) -> None:
    """Rebuild the report from a LOG, taking its decisions as what happened.

    LOG is JSON Lines events, DSJSON, or a table of tries or of sums in CSV, TSV, JSON or Parquet;
    gzipped or not; or - for standard input. Only --apply and --into reach Kafka.
    """
    for option, others in _CLASHES.items():
        for other in others:
            if options[option] and options[other]:
                raise click.UsageError(f"--{option} and --{other} cannot be used together")
    if options["apply"] and not options["without"]:
        raise click.UsageError("--apply needs a period to leave out: add --without FROM..TO")
    check_page(options["html"], file)
    with open_log(file, columns, options["experiment"]) as log:
        if not isinstance(log, Log) and (options["verify"] or options["explain"]):
            raise StreamTsError(
                f"{log.name} is a table of another system's choices: --verify and --explain need "
                "a log of events, such as `stream-ts export` writes"
            )
        if not isinstance(log, Log):
            log.leave_out(options["without"])
        _replay(log, **options)


def _replay(
    log: Any,
    *,
    connection: Connection,
    as_json: bool,
    html: Path | None,
    experiment: str | None,
    segment: str | None,
    verify: bool,
    explain: str | None,
    without: tuple[Period, ...],
    apply: bool,
    into: str | None,
    wait: float,
) -> None:
    verifier = Verifier(log) if verify else None
    install = None
    if apply or into:
        from stream_ts.cli.adjusting import Install  # Kafka's clients are slow to import.

        install = Install(connection, wait, log.header)
        if into:
            install.target(into)
        else:
            install.check_repair()
    replay = Replay(log.header, partial(Watcher, explain)) if explain else Replay(log.header)
    whole, leaving = Replay(log.header), Without(without)
    history = History(experiment, segment) if html else None

    with meter("Replaying") as log.progress:
        for stretch in log.stretches():
            if apply:
                whole.feed(stretch)
            kept = leaving.apply(stretch) if without else stretch
            for part in history.parts(kept, replay) if history else [kept]:
                _feed(replay, part, verifier)
    for line in _remarks(log, replay, leaving, verifier):
        note(line)

    models = only_experiment(log.name, replay.models(), experiment)
    if explain:
        told = [one for one in stories(replay, explain) if experiment in (None, one["experiment"])]
        if not told:
            raise StreamTsError(f"{log.name} has no decision with the id {explain!r}")
        print_stories(told, as_json)
        return
    report = report_of(models, replay.ledger(), segment)
    if history and html:
        write_page(html, f"Replay of {Path(log.name).name}", provenance(), history, models, report)
    if install and into:
        if len(models) != 1:
            raise StreamTsError(
                f"{log.name} has {len(models)} experiments: name the one to add with --experiment"
            )
        (source,) = models.values()
        is_contextual = install.target(into).settings.learner == "contextual"
        install.seed(source, into, _lessons(log, source.name, leaving) if is_contextual else None)
    elif install:
        install.repair(list(models), whole, replay, leaving)
    print_report(report, as_json)


def _lessons(log: AnyLog, name: str, leaving: Without) -> list[Change] | None:
    if isinstance(log, Log):
        trials = read_events(log, name)
    else:
        trials = read_table(log.name, log.table, name if name in log.table.arms else None)
    if (found := lessons(trials, leaving.periods)) is None:
        say("the log has no features, so only its counts are added: in a table, see --features")
    return found


def _feed(replay: Replay, stretch: Stretch, verifier: Verifier | None) -> None:
    steps, rejects = replay.feed(stretch, recompute=bool(verifier))
    lines = [f"line {one.origin['line']}: {one.message} ({one.reason})" for one in rejects]
    lines += [
        f"line {line}: left out the answer with id {decision.id!r}: it follows no request for it"
        for line, decision in stretch.strays.items()
        if not verifier
    ]
    if lines:
        note("\n".join(map(printable, lines)))
    if verifier:
        verifier.check(stretch, steps, rejects)


def _remarks(
    log: AnyLog, replay: Replay, leaving: Without, verifier: Verifier | None
) -> Iterator[str]:
    """What someone who reads the report should know about it."""
    header, read = log.header, replay.ledger()["read"]
    if header and (gap := header.gap()):
        yield f"The log is partial: {gap}. Counts start where it starts."
    if leaving.periods:
        count = leaving.count + (0 if isinstance(log, Log) else log.left_out)
        yield f"Left out {count:,} requests, decisions or tries."
    elif header and header.events not in (None, read):
        yield f"The log has {read:,} events, but was exported with {header.events:,}."
    if verifier:
        yield from verifier.finish()
