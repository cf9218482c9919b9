"""Models, from a writer's records to a reader, through all that Kafka may do to them."""

import asyncio
import random
from base64 import b85encode

import msgspec
import numpy as np
import pytest

from stream_ts import Engine
from stream_ts.choice.layout import POLICY
from stream_ts.errors import StreamTsError
from stream_ts.events.settings import Settings
from stream_ts.kafka import follower, model_writer
from stream_ts.kafka.admin import ensure_topics
from stream_ts.kafka.connection import Connection
from stream_ts.kafka.feed import ModelFeed
from stream_ts.kafka.model_reader import ModelReader
from stream_ts.kafka.model_writer import ModelWriter, stored_keys
from stream_ts.kafka.published import Partition
from stream_ts.kafka.publisher import Publisher
from stream_ts.kafka.security import Security
from stream_ts.kafka.topics import SAFE_RECORD_BYTES
from stream_ts.learners.layout import PERIOD, TALLY
from stream_ts.local.broker import LocalKafka
from stream_ts.model.model import Model
from stream_ts.state.difference import sections_of

LEDGER = Partition(0, 1, 0, {})


def created(name="x", arms=2, **settings):
    engine, arms = Engine(), [f"arm-{number}" for number in range(arms)]
    made = {"type": "experiment", "experiment": name, "arms": arms, "ts": 1e9, **settings}
    assert engine.process([made]) == []
    return engine


def versions(chance, name, count):
    """A model with a long section that changes here and there, grows and shrinks."""
    model = created(name).model(name)
    tail = bytearray(chance.randbytes(chance.choice([9, 3000, 9000])))
    for time in range(count):
        if chance.random() < 0.2:
            tail = tail[: chance.randrange(len(tail)) + 1] + chance.randbytes(
                chance.randrange(5000)
            )
        tail[chance.randrange(len(tail))] = chance.randrange(256)
        yield msgspec.structs.replace(model, time_ms=time, revision=b85encode(tail).decode())


def publish(writer, models, removed=()):
    return list(writer.records(models, removed, LEDGER).items())


def read(records, reader=None):
    reader = reader or ModelReader("models")
    for record in records:
        reader.take(*record)
    reader.settle()
    return reader


def compacted(log, upto=None):
    """What Kafka may leave of the first records."""
    old, new = log[:upto], log[len(log) if upto is None else upto :]
    last = {key: index for index, (key, _) in enumerate(old)}
    return [one for at, one in enumerate(old) if last[one[0]] == at and one[1]] + new


def same(reader, *models):
    found = {name: sections_of(model) for name, model in reader.models.items()}
    return found == {model.name: sections_of(model) for model in models}


@pytest.fixture
def short_parts(monkeypatch):
    monkeypatch.setattr(model_writer, "PART_BYTES", 2000)


@pytest.mark.parametrize("seed", range(5))
def test_any_reader_has_a_whole_model_through_crashes_and_compaction(seed, short_parts):
    chance, log, writer, live = random.Random(seed), [], ModelWriter(()), ModelReader("models")
    last = None
    for model in versions(chance, "x", 150):
        records = publish(writer, [model])
        if last and chance.random() < 0.15:  # The writer dies part way, and another takes over.
            log += (cut := records[: chance.randrange(len(records))])
            for reader in (read(cut, live), read(compacted(log))):
                assert same(reader, last) or same(reader, model)
            writer = ModelWriter(dict(compacted(log)))
            records = publish(writer, [model])
        log += records
        assert same(read(records, live), model)
        last = model
        assert same(read(compacted(log, chance.randrange(len(log) + 1))), model)
    assert len(compacted(log)) < 150 and not live.unreadable


@pytest.mark.parametrize("seed", range(5))
def test_an_evicted_writer_corrupts_nothing_and_the_owner_has_the_last_word(seed, short_parts):
    chance = random.Random(seed)
    theirs, ours = (list(versions(chance, "x", 30)) for _ in range(2))
    evicted = ModelWriter(())
    log = publish(evicted, theirs[:1])
    owner, live = ModelWriter(dict(log)), read(log)
    late = [
        [record for model in models for record in publish(writer, [model])]
        for writer, models in ((evicted, theirs[1:]), (owner, ours))
    ]
    while any(late):
        log.append(chance.choice([one for one in late if one]).pop(0))
        assert any(same(read(log[-1:], live), model) for model in theirs + ours)
    again = publish(ModelWriter(dict(compacted(log))), ours[-1:])
    assert same(read(again, live), ours[-1]) and same(read(compacted(log + again)), ours[-1])
    assert not live.unreadable


@pytest.mark.parametrize("crashed", [False, True])
def test_a_deleted_experiment_leaves_no_record_and_readers_forget_it(crashed, short_parts):
    writer, kept = ModelWriter(()), created("kept").model("kept")
    models = versions(random.Random(5), "gone", 40)
    log = [record for model in models for record in publish(writer, [kept, model])]
    live = read(log)
    assert len(compacted(log)) > 3
    if crashed:
        more = publish(ModelWriter(dict(compacted(log))), [kept])
    else:
        more = publish(writer, [], ["gone"])
    assert same(read(more, live), kept)
    assert set(dict(compacted(log + more))) == {b"kept", b""}


def test_a_model_of_many_megabytes_fits_any_topic():
    model, writer = created().model("x"), ModelWriter(())
    periods = 2_500_000 // TALLY.itemsize
    model.packed_periods = bytes(periods * PERIOD.itemsize)
    noise = np.random.default_rng(0).integers(256, size=2 * periods * TALLY.itemsize, dtype="u1")
    reader = ModelReader("models")
    for step in (1, 40, 100_000):
        noise[::step] += 1
        model = msgspec.structs.replace(model, packed_tallies=noise.tobytes())
        records = publish(writer, [model])
        assert max(len(value or b"") for _, value in records) <= SAFE_RECORD_BYTES
        assert same(read(records, reader), model)
    assert sum(len(value) for _, value in records) < 2000


def test_a_small_model_is_one_record():
    writer, model = ModelWriter(()), created().model("x")
    for _ in range(3):
        assert [key for key, _ in publish(writer, [model])] == [b"x", b""]


@pytest.mark.parametrize(
    "damage",
    [
        b"{oops",
        b'{"version":3}',
        b'{"version":2,"part":["r",0,false,"AAAA"]}',
        {"learner": "of_a_later_release"},
        {"learner": "contextual", "packed_weights": bytes(64)},
        {"arms": ["arm-0", "arm-0"]},
        {"segments": ["without a row"]},
        {"settings": Settings(arms=["arm-0", "arm-1"], goals=["click", "uncounted"])},
        {"lift": [[]]},
        {"packed_policies": np.full(2, 2, POLICY).tobytes()},  # It holds out a third arm.
        *({field: bytes(8)} for field in Model.__struct_fields__ if field.startswith("packed")),
    ],
    ids=lambda damage: "-".join(damage) if isinstance(damage, dict) else None,
)
def test_a_model_that_cannot_be_read_leaves_the_last_good_one(damage, caplog):
    writer, x, y = ModelWriter(()), created("x").model("x"), created("y").model("y")
    reader = read(publish(writer, [x]))
    if isinstance(damage, dict):
        damage = publish(ModelWriter(()), [msgspec.structs.replace(x, **damage)])[0][1]
    assert same(read([(b"x", damage), (None, b"?"), *publish(writer, [y])], reader), x, y)
    assert list(reader.unreadable) == ["x"] and "the model of 'x'" in caplog.text
    assert not read(publish(ModelWriter(()), [x]), reader).unreadable


def moments(model):
    cells = np.frombuffer(model.packed_posteriors, model.posteriors().dtype)
    weight = cells["alpha"] + cells["beta"]
    mean = cells["alpha"] / weight
    return mean, np.sqrt(mean * (1 - mean) / (weight + 1))


@pytest.mark.parametrize(("history", "settings"), [(0, {}), (60_000, {"half_life": "1h"})])
def test_300_arms_in_600_segments_take_under_50_kb_a_second(history, settings):
    engine, chance, now = created(arms=300, **settings), random.Random(3), 1e9

    def visit(id, segment, **fields):
        asked = {
            "type": "request",
            "experiment": "x",
            "id": id,
            "ts": now,
            "segment": f"s{segment}",
        }
        paid = {"type": "reward", "experiment": "x", "id": id, "ts": now}
        return [asked | fields] + [paid] * (chance.random() < 0.05)

    for lap in range(1 + history // 600):
        arms = enumerate(f"arm-{chance.randrange(300)}" for _ in range(600))
        past = (visit(f"old{lap}.{at}", at, type="decision", arm=arm) for at, arm in arms)
        assert not engine.process([one for events in past for one in events])
        now += 120
    writer = ModelWriter(())
    reader, sent, rounds = read(publish(writer, [engine.model("x")])), 0, 50
    for number in range(rounds):  # As a worker does: every 0.4 s.
        for turn in range(2):
            now += 0.2
            engine.process(visit(f"{number}.{turn}", chance.randrange(600)))
        records = publish(writer, [true := engine.model("x")])
        sent += sum(len(key) + len(value or b"") + 70 for key, value in records)
        read(records, reader)
    print(f"{sent / (0.4 * rounds):.0f} bytes a second")
    with_bases = 1 + 1 / model_writer.RUN_WEIGHT
    assert with_bases * sent / (0.4 * rounds) < 50_000
    seen = reader.models["x"]
    assert seen.packed_counts == true.packed_counts
    assert seen.report() == true.report()
    for found, exact in zip(moments(seen), moments(true), strict=True):
        assert np.all(np.abs(found - exact) <= 0.1001 * moments(true)[1])


async def put(connection, partition, records):
    async with Publisher(connection) as publisher:
        publisher.put(connection.topics.models, partition, *zip(*records, strict=True))
        await publisher.flush()


def test_a_feed_follows_only_named_experiments_and_forgets_deleted_ones(connection):
    ensure_topics(connection, 1)
    writer, models = ModelWriter(()), [created(name).model(name) for name in "xy"]

    async def scenario():
        await put(connection, 0, publish(writer, models))
        async with ModelFeed(connection, ["x"]) as feed, asyncio.timeout(60):
            assert same(feed, models[0])
            await put(connection, 0, publish(writer, [], ["x"]))
            while feed.models:
                await feed.poll()
        assert await stored_keys(connection, [0]) == {0: {b"y", b""}}
        await put(connection, 0, [(b"", b'{"version":3}')])
        with pytest.raises(StreamTsError, match=r"format version 3.*upgrade"):
            await ModelFeed(connection).__aenter__()

    asyncio.run(scenario())


def test_opening_gives_up_if_the_broker_dies(tmp_path, monkeypatch):
    async def scenario(kafka):
        connection = Connection(kafka.address, "dies", Security())
        ensure_topics(connection, 1)
        await put(connection, 0, [(b"%d" % key, bytes(900_000)) for key in range(30)])
        async with follower.Follower(connection, {connection.topics.models: 1}) as opening:
            kafka.kill()
            monkeypatch.setattr(follower, "PATIENCE_S", 1)
            with pytest.raises(StreamTsError, match="cannot reach Kafka"):
                await asyncio.wait_for(opening.existing(), 60)

    with LocalKafka(tmp_path) as kafka:
        asyncio.run(scenario(kafka))
