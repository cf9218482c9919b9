"""The main job, done as a user would, for tests that try it on one kind of cluster or another."""

import json

from stream_ts import Client
from tests.support.commands import run


def run_main_job(connection, processes, *, options=(), roles=None):
    """Create an experiment, choose and reward by Kafka and by `Client`, restart, and check counts.

    `options` go to the worker, which is returned running. `roles` gives other connections for the
    "writer", the "client" and the "reader".
    """
    writer, client, reader = ((roles or {}).get(role, connection) for role in ROLES)
    config, export = (processes.folder / name for name in ("job.toml", "job.jsonl"))
    config.write_text("[experiments.home]\narms = ['red', 'blue']")
    first = processes.worker(connection, "--partitions", 2, *options)
    run("apply", config, connection=writer)
    run("send", input=_lines("request", range(100)), connection=writer)
    assert json.loads(run("tail", "--from-start", "--count", 1, connection=reader).stdout)["arm"]
    assert first.stop() == 0

    second = processes.worker(connection, *options)
    run("send", input=_lines("click", range(20)), connection=writer)
    with Client(client.broker, client.name, client.security) as own:
        own.decide("home", id="own")
        own.reward("home", id="own")
    live = run("status", "--json", "--wait", 60, connection=reader).stdout
    run("export", "-o", export, connection=reader)
    assert _totals(live) == _totals(run("replay", export, "--json").stdout) == [101, 21]
    return second


ROLES = "writer", "client", "reader"


def _lines(kind, ids):
    return "\n".join(json.dumps({"type": kind, "experiment": "home", "id": id}) for id in ids)


def _totals(report):
    arms = json.loads(report)["experiments"]["home"]["arms"].values()
    return [sum(arm[figure] for arm in arms) for figure in ("selections", "wins")]
