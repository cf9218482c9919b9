"""Routing and watermarks over partitions that are plain lists."""

import json
import random

import pytest

from stream_ts import Engine, limits
from stream_ts.engine.routing import Records, Router, home_of, open_routed, receive
from stream_ts.engine.shard import Shard
from stream_ts.engine.watermark import Gap, Progress, Watermark
from stream_ts.events.sources import Source
from stream_ts.events.translation import Translator
from stream_ts.kafka.topics import SAFE_RECORD_BYTES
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
def test_any_partition_gives_the_same_counts_after_an_outage_with_repeated_routed(seed):
    rng = random.Random(seed)
    log, now = traffic(rng), 10**6
    topic = [[] for _ in range(PARTITIONS)]
    for one in log:
        rng.choice(topic).append((round(one["ts"] * 1000), json.dumps(one).encode()))
    shards = [Shard("t", number, PARTITIONS) for number in range(PARTITIONS)]
    watermarks = [Watermark(number, shard.received) for number, shard in enumerate(shards)]
    inputs = [("t", number) for number in range(PARTITIONS)]
    ends, sent = [[0] * PARTITIONS for _ in shards], []

    def step(number):
        shard, records = shards[number], topic[number]
        start, end = shard.position, min(len(records), shard.position + rng.randint(1, 20))
        times, values = [t for t, _ in records[start:end]], [v for _, v in records[start:end]]
        shard.take(Records(range(start, end), times, values, end))
        routed = shard.router.take()
        sent.extend(routed)
        for home, record in routed:
            topic[home].append((now, record))
            ends[number][home] = len(topic[home])
        if sent and rng.random() < 0.2 and len(records) < 400:
            home, record = rng.choice(sent)
            topic[home].append((now, record))
        ends[number][number] = end
        until = records[end][0] if end < len(records) else now
        progress = Progress(1, "t", number, end, until, list(ends[number]), list(shard.router.sent))
        for other, watermark in zip(shards, watermarks, strict=True):
            watermark.hear(progress, other.position)
            other.engine.advance(watermark.at(inputs))
            assert not watermark.gaps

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


def test_routed_after_a_lost_one_are_dropped_until_all_are_sent_again():
    def routed(*runs):
        router = Router("t", 1, 2)
        for run in runs:
            for offset in run:
                router.add(0, offset, 0, b"{}")
            yield router.take()[0][1]

    first, _, third = routed([0], [1], [2])
    received, seen = {}, []
    for record in (first, third, *routed([0, 1], [2])):
        batch = open_routed(record, 0, received)
        seen += [batch.origin(index)["offset"] for index in range(len(batch.events))]
    assert seen == [0, 1, 2]


def test_time_stands_still_at_a_gap_until_it_is_filled():
    received = {"t:1": 4}
    watermark = Watermark(0, received)
    watermark.hear(Progress(1, "t", 1, 7, 1000, [2, 7], [4, -1]), 2)
    later = Progress(1, "t", 1, 20, 2000, [3, 20], [15, -1])
    watermark.hear(later, 2)
    assert not watermark.gaps
    watermark.hear(later, 3)
    assert watermark.at([("t", 1)]) == 1000
    assert list(watermark.gaps.values()) == [Gap("t", 1, start=7, after=4, position=3, until=1000)]
    received["t:1"] = 15
    watermark.hear(later, 4)
    assert (watermark.at([("t", 1)]), watermark.gaps) == (2000, {})


@pytest.mark.parametrize("seed", range(10))
def test_no_mix_of_source_records_makes_a_routed_record_past_kafkas_default_limit(seed):
    rng = random.Random(seed)
    table = {"topic": "t", "type": "request", "fields": {"experiment": "in", "id": "a"}}
    translator = Translator(
        [Source(table), Source(table | {"fields": {"experiment": "in", "id": "b"}})]
    )
    sizes = [1, 190_000, 262_000, limits.EVENT_BYTES - 60, 600_000]

    def record():
        texts = {name: "x" * rng.choice(sizes) for name in rng.sample(["a", "b", "pad"], 2)}
        return json.dumps(texts | {"in": list(range(rng.choice([1, 1, 6000])))}).encode()

    router, first = Router("t", 0, 1), 10**17
    records = Records(range(first, first + 30), [10**13] * 30, [record() for _ in range(30)], 0)
    router.add_source(translator, records, {})
    routed, received = [raw for _, raw in router.take()], {}
    assert limits.EVENT_BYTES < max(map(len, routed)) <= SAFE_RECORD_BYTES
    taken = [offset for raw in routed for offset in receive(raw, 0, received).offsets]
    assert sorted(set(taken)) == list(records.offsets)


def test_what_a_backed_up_install_had_counted_is_not_routed_again():
    source = Source({"topic": "t", "type": "click", "fields": {"experiment": "in", "id": "id"}})
    names = {home_of(name, 2): name for name in "abcdef"}
    both = json.dumps({"in": [names[0], names[1]], "id": 1}).encode()
    router = Router("t", 1, 1)
    router.counted = [[0, 2]]
    router.add_source(
        Translator([source]), Records(range(5), [0] * 5, [both, b"", both, b"", both], 5), {}
    )
    batch = open_routed(router.take()[0][1], 0, {})
    found = [
        (batch.origin(at)["offset"], getattr(one, "experiment", None))
        for at, one in enumerate(batch.events)
    ]
    assert found == [(2, names[0]), (3, None), (4, names[0]), (4, names[1])]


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
