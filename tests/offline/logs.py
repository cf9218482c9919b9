"""Makes logs, and runs `replay` and `export` in this process."""

import json
import random

from click.testing import CliRunner

from stream_ts import Engine
from stream_ts.cli import main
from tests.support import environment

COUNTS = ("selections", "wins", "losses", "pending")
START = 1_750_000_000
RATES = {"a": 0.2, "b": 0.5, "c": 0.3}


def invoke(*args, connection=None, input=None, fails=False):
    env = {k: v for k, v in environment(connection).items() if k.startswith("STREAM_TS_")}
    done = CliRunner().invoke(main, list(map(str, args)), input, env, catch_exceptions=False)
    assert bool(done.exit_code) == fails, done.output
    return done


def replayed(path, *args, **options):
    return json.loads(invoke("replay", path, "--json", *args, **options).stdout)


def counts(report):
    return {
        name: {arm: [figures[count] for count in COUNTS] for arm, figures in one["arms"].items()}
        for name, one in report["experiments"].items()
    }


def event(type, ts=None, id=None, experiment="x", **fields):
    given = {"type": type, "experiment": experiment, "id": id, "ts": ts, **fields}
    return {key: value for key, value in given.items() if value is not None}


def tick(ts):
    return {"type": "tick", "ts": ts}


def write(path, events):
    path.write_text("".join(json.dumps(each) + "\n" for each in events))
    return path


def read(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def played(requests=300, marked=True, asking=None, **settings):
    """The log of an engine that answers a request a second, and the engine."""
    engine, chance = Engine(), random.Random(1)
    log = [event("experiment", START, arms=list(RATES), **{"window": "30s"} | settings)]
    engine.process(log)
    for number in range(requests):
        ts, id = START + 1 + number, f"r{number}"
        request = event("request", ts, id, **(asking(number) if asking else {}))
        (decision,) = engine.process([request])
        log += [request, decision | ({"answer": True, "ts": ts} if marked else {"ts": ts + 0.1})]
        if chance.random() < RATES[decision["arm"]]:
            log.append(event("click", ts + 0.5, id, arm=decision["arm"]))
            engine.process(log[-1:])
    log.append(tick(START + 1 + requests))
    engine.process(log[-1:])
    return [{"type": "export", "version": 2}] * marked + log, engine
