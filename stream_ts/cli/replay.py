"""stream-ts replay"""

from pathlib import Path

import click

from stream_ts.bandit.model import report_of
from stream_ts.cli.meter import meter
from stream_ts.cli.options import FILE, note
from stream_ts.cli.report import print_report, printable
from stream_ts.offline.log import Log
from stream_ts.offline.replay import Replay
from stream_ts.offline.verify import Verifier


@click.command("replay")
@click.argument("file", metavar="LOG", type=FILE)
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
@click.option("--segment", metavar="NAME", help="Show this segment's figures.")
@click.option("--verify", is_flag=True, help="Fail at the first decision that does not recompute.")
def command(file: Path, as_json: bool, segment: str | None, verify: bool) -> None:
    """Rebuild the report from a LOG, taking its decisions as what happened."""
    log = Log(file)
    replay, verifier = Replay(log.header), Verifier(log) if verify else None
    with meter("Replaying") as log.progress:
        for stretch in log.stretches():
            steps, rejects = replay.feed(stretch)
            for reject in rejects:
                note(printable(f"line {reject.origin['line']}: {reject.reason}: {reject.message}"))
            if verifier:
                verifier.check(stretch, steps, rejects)
    if verifier:
        verifier.finish()
    print_report(report_of(replay.models(), replay.ledger(), segment), as_json)
