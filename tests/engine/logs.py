"""Seeded logs that mix every kind of event, and small builders for hand-written ones."""

import json
import random

from stream_ts import Engine
from stream_ts.engine.routing import Records

ARMS = ["a", "b", "c", "d"]
COUNTS = ("selections", "wins", "losses", "pending")
SETTINGS = [
    {},
    {"trial": "impression", "window": 3},
    {"trial": "reward", "choose_on_reward": True},
    {"half_life": 2, "floor": 0.05, "holdout": {"arm": "a", "share": 0.2}},
    {"reward": "amount", "window": 7, "exploration": 0.5},
    {"sticky": True, "reward": "amount", "goals": ["buy", "click"], "learner": "textbook"},
    {"trial": "impression", "goals": ["buy"], "holdout": {"arm": "b", "share": 0.3}},
    {"learner": "contextual", "winner": "a"},
    {"learner": "contextual", "sticky": True},
]


def event(type, experiment="x", **fields):
    return {"type": type, "experiment": experiment, **fields}


def engine_with(arms=("a", "b"), in_order=True, **settings):
    engine = Engine(in_order)
    assert engine.process([event("experiment", arms=arms, ts=0, **settings)]) == []
    return engine


def report(engine, experiment="x", segment=None):
    return engine.model(experiment).report(segment)


def figures(engine, arm="a", experiment="x", segment=None):
    return report(engine, experiment, segment)["arms"][arm]


def counts(engine, arm="a", experiment="x", segment=None):
    return tuple(map(figures(engine, arm, experiment, segment).get, COUNTS))


def reasons(outputs):
    return [output["reason"] for output in outputs if output["type"] == "reject"]


def mixed_log(seed, length):
    rng = random.Random(seed)
    names = [f"x{number}" for number in range(5)]

    def settings(name):
        arms = ARMS[: rng.randint(2, 4)]
        return event("experiment", name, arms=arms, **{"window": 5} | rng.choice(SETTINGS))

    log, now = [settings(name) | {"ts": 0} for name in names], 0.0
    while len(log) < length:
        now += rng.choice([0, 0, 0.01, 0.1, 0.5])
        name, id = (
            rng.choice(names[: rng.randint(1, 5)]),
            max(0, len(log) // 6 + rng.randint(-4, 1)),
        )
        extras = {
            "segment": rng.choice("stu"),
            "count": rng.randint(1, 3),
            "eligible": rng.sample(ARMS, rng.randint(0, 4)),
            "features": {"size": rng.random(), "page": rng.choice("pq")},
            "candidates": {"a": {"value": 2}, "b": {"features": {"fit": 0.5}}},
        }
        some = {key: value for key, value in extras.items() if rng.random() < 0.25}
        user = {"user": rng.choice("uvw")} if rng.random() < 0.5 else {}
        some |= user
        paid = {"value": rng.choice([0, 1, 1, 1, 2.5, -2]), **(user or {"id": id})}
        paid |= rng.choice([{}, {}, {"goal": "buy"}, {"goal": "click"}, {"reward_id": id}])
        arm = {"arm": rng.choice(ARMS)} if rng.random() < 0.6 else {}
        choices = {
            40: event("request", name, id=id, **some),
            10: event("decision", name, id=id, arm=rng.choice(ARMS), **some),
            30: event("reward", name, **paid, **arm),
            8: event("impression", name, id=id, **arm),
            2: settings(name),
            1: event("adjust", name, id=id, changes=[{"arm": "a", "wins": 2, "losses": 5}]),
            3: event("request", "unknown", id=id),
            0.3: event("reset", name),
            0.1: event("delete", name),
            0.5: event("forget", name, user="u"),
        }
        log.append(rng.choices(list(choices.values()), list(choices))[0] | {"ts": round(now, 3)})
    return log


def records_of(log, start=0, end=None):
    """A stretch of a log as Kafka would give it."""
    part = log[start:end]
    offsets = range(start, start + len(part))
    times = [round(one["ts"] * 1000) for one in part]
    return Records(offsets, times, [json.dumps(one).encode() for one in part], offsets.stop)


def write(changelog, key, value):
    if value is None:
        changelog.pop(key, None)
    else:
        changelog[key] = value


def save(writer, changelog):
    """Take a checkpoint into a dict, as compaction would leave it. Returns its blocks' size."""
    made = writer.take()
    for key, value in (*made.blocks.items(), *made.head.items(), *made.tombstones.items()):
        write(changelog, key, value)
    return sum(map(len, made.blocks.values()))
