"""Routing and watermarks over partitions that are plain lists."""

import json
import random

import pytest

from stream_ts import Engine
from stream_ts.engine.routing import Records, Router, home_of, open_parcel
from stream_ts.engine.shard import Shard
from stream_ts.engine.watermark import Progress, Watermark
from tests.engine.logs import COUNTS, event, records_of

PARTITIONS = 3


def tallies(report):
    return {
        (name, arm): [figures[count] for count in COUNTS]
        for name, experiment in report["experiments"].items()
        for arm, figures in experiment["arms"].items()
    }


def traffic(rng):
    names = [f"x{number}" for number in range(4)]
    log = []
    for id in range(300):
        name, ts = rng.choice(names), 20 + id / 3
        log.append(event("decision", name, id=id, arm=rng.choice("ab"), ts=round(ts, 3)))
        for _ in range(rng.randint(0, 2)):
            log.append(event("click", name, id=id, ts=round(ts + rng.uniform(-7, 7), 3)))
    created = [event("experiment", name, arms=["a", "b"], window=5, ts=0) for name in names]
    return created + sorted(log, key=lambda one: one["ts"])


@pytest.mark.parametrize("seed", range(30))
def test_any_partition_gives_the_same_counts_after_an_outage_with_repeated_parcels(seed):
    rng = random.Random(seed)
    log, now = traffic(rng), 10**6
    topic = [[] for _ in range(PARTITIONS)]
    for one in log:
        rng.choice(topic).append((round(one["ts"] * 1000), json.dumps(one).encode()))
    shards = [Shard("t", number, PARTITIONS) for number in range(PARTITIONS)]
    marks = [Watermark(number) for number in range(PARTITIONS)]
    inputs = [("t", number) for number in range(PARTITIONS)]
    ends, sent = [[0] * PARTITIONS for _ in shards], []

    def step(number):
        shard, records = shards[number], topic[number]
        start, end = shard.position, min(len(records), shard.position + rng.randint(1, 20))
        times, values = [t for t, _ in records[start:end]], [v for _, v in records[start:end]]
        shard.take(Records(range(start, end), times, values, end))
        parcels = shard.router.take()
        sent.extend(parcels)
        for home, parcel in parcels:
            topic[home].append((now, parcel))
            ends[number][home] = len(topic[home])
        if sent and rng.random() < 0.2 and len(records) < 400:
            home, parcel = rng.choice(sent)
            topic[home].append((now, parcel))
        ends[number][number] = end
        until = records[end][0] if end < len(records) else now
        for other, mark in zip(shards, marks, strict=True):
            mark.hear(Progress(1, "t", number, end, until, list(ends[number])), other.position)
            other.engine.advance(mark.at(other.position, inputs))

    for _ in range(400):
        step(rng.randrange(PARTITIONS))

    alone = Engine()
    alone.process([*log, {"type": "tick", "ts": now}])
    reports = [shard.engine.report() for shard in shards]
    assert {k: v for report in reports for k, v in tallies(report).items()} == tallies(
        alone.report()
    )
    for name, count in alone.ledger().items():
        assert sum(report["ledger"][name] for report in reports) == count


def test_parcels_after_a_lost_one_are_dropped_until_all_are_sent_again():
    def parcels(*runs):
        router = Router("t", 1, 2)
        for run in runs:
            for offset in run:
                router.add(0, offset, 0, b"{}")
            yield router.take()[0][1]

    first, _, third = parcels([0], [1], [2])
    marks, seen = {}, []
    for parcel in (first, third, *parcels([0, 1], [2])):
        batch = open_parcel(parcel, 0, marks)
        seen += [batch.origin(index)["offset"] for index in range(len(batch.events))]
    assert seen == [0, 1, 2]


def test_an_event_waits_for_its_experiment_and_is_refused_once_none_can_come():
    shard = Shard("t", 0, 1)
    early = [event("request", id=1, ts=10), event("request", "never", id=1, ts=10)]
    assert shard.take(records_of(early)).rejects == shard.engine.advance(11_000).rejects == []
    assert shard.engine.ledger()["waiting"] == 2
    outputs = shard.take(records_of([event("experiment", arms=["a"], ts=9)]))
    assert [decision.id for decision in outputs.decisions] == ["1"]
    (reject,) = shard.engine.advance(11_001).rejects
    assert (reject.reason, reject.origin["offset"]) == ("unknown_experiment", 1)


def test_ticks_and_senders_times_move_nothing_on_kafka():
    log = [
        event("experiment", arms=["a"]),
        event("request", id=1, ts=0),
        {"type": "tick", "ts": 9e9},
    ]
    log += [event("click", id=1, ts=9e9)]
    shard = Shard("t", 0, 1)
    shard.take(Records(range(4), [5] * 4, [json.dumps(one).encode() for one in log], 4))
    assert tallies(shard.engine.report()) == {("x", "a"): [1, 1, 0, 0]}


def test_homes_are_where_javas_partitioner_puts_keys():
    # Kafka's own test vectors for murmur2.
    for key, digest in {"21": -973932308, "foobar": -790332482, "abc": 479470107}.items():
        assert home_of(key, 1000) == (digest & 0x7FFFFFFF) % 1000
