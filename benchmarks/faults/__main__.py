"""python -m benchmarks.faults"""

import math
import random
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import click

from benchmarks.faults.driver import Driver
from benchmarks.faults.install import Install
from benchmarks.faults.relay import Relay
from stream_ts.kafka.connection import Connection
from stream_ts.kafka.security import Security
from stream_ts.local.broker import LocalKafka

_WINDOW_S = 10
_PARTITIONS = 8
_LATE_S = 0.5


def _schedule(
    driver: Driver, kafka: LocalKafka, relay: Relay, seed: int, count: int
) -> list[Callable[[], None]]:
    """Every ten faults hold each kind."""
    chance = random.Random(seed)

    def scale() -> None:
        driver.scale(chance.choice([n for n in (1, 2, 3) if n != len(driver.install.workers)]))

    def freeze() -> None:
        if len(driver.install.workers) == 1:
            driver.install.start_worker()
            driver.install.wait_for_group()
        driver.freeze_worker()

    kinds = [driver.kill_worker] * 3 + [driver.restart_worker] + [scale] * 2 + [freeze] * 2
    kinds += [lambda: driver.restart_broker(kafka), lambda: driver.spoil_replies(relay)]
    rounds = (chance.sample(kinds, len(kinds)) for _ in range(math.ceil(count / len(kinds))))
    return [fault for faults in rounds for fault in faults][:count]


@click.command(context_settings={"show_default": True})
@click.option("--brokers", type=click.Choice([1, 3]), default=1)
@click.option("--faults", type=click.IntRange(1), default=30)
@click.option("--events", type=click.IntRange(1000), default=6_000_000)
@click.option("--seed", default=0, help="Fixes the traffic and the order of the faults.")
def main(brokers: int, faults: int, events: int, seed: int) -> None:
    """Deal faults to a local install under load, then recount it. Fails unless it is exact."""
    folder = Path(tempfile.mkdtemp(prefix="stream-ts-faults-"))
    click.echo(f"Logs and data are in {folder}, and stay there if the run fails.", err=True)
    with (
        LocalKafka(folder, brokers=brokers) as kafka,
        Relay(kafka.address, late_s=_LATE_S) as relay,
        Install(Connection(kafka.address, "faults", Security()), folder, _PARTITIONS) as install,
    ):
        driver = Driver(install, seed, math.ceil(events / faults), _WINDOW_S)
        driver.use_relay(relay)
        driver.begin(workers=2)
        for number, fault in enumerate(_schedule(driver, kafka, relay, seed, faults), 1):
            before = driver.dealt.copy()
            fault()
            (kind,) = driver.dealt - before
            click.echo(
                f"{number}/{faults} {kind}, {driver.unsaved[-1]:,} records unsaved", err=True
            )
        click.echo("Recounting.", err=True)
        verdict, truth = driver.verify()

    ledger = (f"{count:,} {key[1]}" for key, count in truth.counts.items() if key[0] == "ledger")
    click.echo(f"Brokers: {brokers}. Seed: {seed}. Events: {', '.join(ledger)}.")
    click.echo("Faults: " + ", ".join(f"{kind} ({n})" for kind, n in driver.dealt.most_common()))
    click.echo("Writes: " + ", ".join(f"{n:,} {kind.value}" for kind, n in relay.dealt.items()))
    click.echo(f"Fewest records unsaved at a fault: {min(driver.unsaved):,}")
    click.echo(f"Decisions published again, byte for byte: {verdict.repeated:,}")
    click.echo(
        f"{verdict.lost:,} lost, {verdict.counted_twice:,} counted twice, "
        f"{verdict.conflicting:,} conflicting"
    )
    if verdict.differences:
        sys.exit("\n".join(verdict.differences))
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
