"""Runs a small install of 0.2.0, and keeps all that it stored in the folder 0.2.0 beside this file.

Run it from a checkout of 0.2.0: `PYTHONPATH=. python .../tests/upgrade/make_fixtures.py`.

    records.jsonl.gz       every topic, the compacted ones as compaction would leave them
    config.toml            what `up` was given
    applied-shop.jsonl     what `up` kept of it
    export.jsonl.gz        `export`, at the end
    report.json            `status --json` at the end, under "" and under each segment's name
    continuation.jsonl     further events, which end with a tick
    continued.json         the decisions and the reports that those lead to, from the checkpoints
"""

import base64
import gzip
import json
import random
import shutil
import tempfile
import time
from pathlib import Path

from stream_ts.bandit.model import report_of
from stream_ts.engine.checkpoint import recover

from stream_ts.engine.routing import Records, home_of
from stream_ts.engine.shard import Shard
from stream_ts.events.codec import encode
from stream_ts.kafka.connection import Connection
from stream_ts.kafka.security import Security
from tests.support import Processes, free_port, produce, read_topic, run, wait_for

OUT = Path(__file__).with_name("0.2.0")
PARTITIONS = 3
SEGMENTS = ("de", "fr")
# Windows of 2 s have closed when the install stops. Those of 3,000 days stay open.
CONFIG = """\
[experiments.banner]
arms = ["red", "blue", "old"]
window = "2s"
half_life = "1h"
floor = 0.02
holdout = { arm = "red", share = 0.2 }

[experiments.shelf]
arms = ["a", "b", "c", "d"]
window = "3000d"
trial = "impression"

[experiments.basket]
arms = { small = {}, large = { prior = [1, 3], value = 2 } }
window = "3000d"
reward = "amount"

[experiments.mail]
arms = ["x", "y"]
trial = "reward"
choose_on_reward = true
reward = "fraction"

[sources.orders]
topic = "orders"
type = "reward"
fields = { id = "order.visit", value = "order.total" }
constants = { experiment = "basket" }
"""
chance = random.Random(2)


def event(type, experiment, **fields):
    return {"type": type, "experiment": experiment, **fields}


def visits(numbers):
    for n in numbers:
        where = {"segment": chance.choice(SEGMENTS)} if n % 4 else {}
        yield event("request", "banner", id=f"b{n}", page=f"/p/{n % 3}", **where)
        if chance.random() < 0.3:
            yield event("reward", "banner", id=f"b{n}")
        yield event("request", "shelf", id=f"s{n}", count=2 + n % 2, **where)
        if n % 3:
            yield event("impression", "shelf", id=f"s{n}")
        slate = [{"arm": arm, "propensity": 0.25} for arm in chance.sample("abcd", 2)]
        yield event("decision", "shelf", id=f"own{n}", slate=slate, **slate[0])
        if chance.random() < 0.4:
            yield event("click", "shelf", id=f"own{n}", arm=chance.choice(slate)["arm"])
        yield event("request", "basket", id=f"k{n}", **where)
        if n % 3 == 0:
            yield event("reward", "basket", id=f"k{n}", value=5 + n)
        if n % 5 == 0:
            yield event("reward", "mail", arm=chance.choice("xy"), value=chance.randrange(5) / 4)


def oddities():
    yield event("reward", "basket", id="k0", value=95)  # A second order: a duplicate.
    yield event("reward", "basket", id="k3", value=8)  # The first again.
    yield event("reward", "basket", id="k6", value=-11)  # A refund: refused.
    yield event("request", "basket", id="k1")
    yield event("reward", "basket", id="early", value=40)  # These two wait.
    yield event("impression", "shelf", id="early")
    yield event("reward", "banner", id="nobody")
    yield event("request", "banner", id="narrow", eligible=["blue"])
    yield event("request", "banner", id="own-fields", user={"name": 7}, features="mine")
    yield event("request", "unknown", id="u")
    yield event("reset", "banner")  # No event of 0.2.0: refused.
    yield b"{oops"
    changes = [{"arm": "blue", "segment": "de", "selections": 10, "wins": 4, "losses": 6}]
    yield event("adjust", "banner", id="seed:1", changes=changes)
    kept = {"window": "2s", "half_life": "1h", "holdout": {"arm": "red", "share": 0.2}}
    yield event("experiment", "banner", arms=["red", "blue", "new"], floor=0.02, **kept)


def continuation():
    yield event("request", "basket", id="early")
    yield event("request", "shelf", id="early", count=2)
    yield event("reward", "basket", id="k2", value=12.5)
    yield event("reward", "basket", id="k3", value=8)
    yield event("request", "basket", id="k4")
    yield event("impression", "shelf", id="s3")
    yield event("adjust", "banner", id="seed:1", changes=[{"arm": "blue", "selections": 10}])
    yield from visits(range(100, 120))


def drive(connection):
    """Send traffic, some of it to the wrong partition and some through the source."""
    produce(connection, visits(range(30)))
    produce(connection, oddities())
    produce(connection, visits(range(30, 60)), key=lambda _: "one key")
    orders = [{"order": {"visit": f"k{n}", "total": 20 + n}} for n in (7, 8, 10)]
    produce(connection, [*orders, {"order": {}}], topic="orders")

    def settled():
        arms = status(connection)["experiments"]["banner"]["arms"].values()
        return not any(arm["pending"] for arm in arms)

    wait_for(settled, 300)
    time.sleep(5)


def status(connection, *options):
    return json.loads(run("status", "--json", *options, connection=connection).stdout)


def stored(connection):
    """Each topic's records. Keys are text, and values are in base64."""
    for topic in (*connection.topics.all, "orders"):
        records = read_topic(connection, topic)
        if topic.endswith(("models", "changelog", "progress")):
            last = {(one.partition(), one.key()): one for one in records}
            records = [one for one in last.values() if one.value() is not None]
        for one in sorted(records, key=lambda one: (one.partition(), one.offset())):
            yield {
                "topic": topic,
                "partition": one.partition(),
                "offset": one.offset(),
                "time": one.timestamp()[1],
                "key": None if one.key() is None else one.key().decode(),
                "value": base64.b64encode(one.value()).decode(),
            }


def carry_on(records):
    """The continuation's lines, and what comes of them."""
    shards = [Shard("shop.events", number, PARTITIONS) for number in range(PARTITIONS)]
    for number, shard in enumerate(shards):
        own = [r for r in records if (r["topic"], r["partition"]) == ("shop.changelog", number)]
        recover(shard, {one["key"]: base64.b64decode(one["value"]) for one in own})
    now, lines, decisions = max(one["time"] for one in records), [], []
    for one in continuation():
        now += 10
        lines.append(one | {"ts": now / 1000})
        shard = shards[home_of(one["experiment"], PARTITIONS)]
        at = shard.position
        decisions += shard.take(Records([at], [now], [encode(one)], at + 1)).decisions
    for shard in shards:
        shard.engine.advance(now + 5000)
    models = {m.name: m for shard in shards for m in shard.engine.changed_models(everything=True)}
    ledgers = [shard.engine.ledger() for shard in shards]
    ledger = {entry: sum(one[entry] for one in ledgers) for entry in ledgers[0]}
    reports = {name: report_of(models, ledger, name or None) for name in ("", *SEGMENTS)}
    tick = {"type": "tick", "ts": (now + 5000) / 1000}
    return [*lines, tick], {"decisions": decisions, "reports": reports}


def as_lines(items):
    return b"".join(encode(item) + b"\n" for item in items)


def main(folder):
    OUT.mkdir(exist_ok=True)
    (OUT / "config.toml").write_text(CONFIG)
    port = free_port()
    connection = Connection(f"127.0.0.1:{port}", "shop", Security())
    with Processes(folder) as processes:
        up = processes.start(
            *("up", "--name", "shop", "--partitions", PARTITIONS, "--config", OUT / "config.toml"),
            *("--data", folder / "data", "--kafka-port", port, "--no-fsync"),
            *("--port", free_port(), "--worker-port", free_port()),
        )
        up.wait_until(lambda: "stream_ts is up" in up.output(), 900)
        drive(connection)
        reports = {name: status(connection, "--segment", name) for name in SEGMENTS}
        (OUT / "report.json").write_bytes(as_lines([{"": status(connection), **reports}]))
        run("export", "-o", OUT / "export.jsonl.gz", connection=connection)
        records = list(stored(connection))
        up.stop()
    shutil.copy(folder / "data" / "applied-shop.jsonl", OUT)
    (OUT / "records.jsonl.gz").write_bytes(gzip.compress(as_lines(records)))
    lines, continued = carry_on(records)
    (OUT / "continuation.jsonl").write_bytes(as_lines(lines))
    (OUT / "continued.json").write_bytes(as_lines([continued]))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
