"""The checkpoint protocol without a broker. The changelog is a dict: what compaction leaves."""

import base64
import json
import random
from functools import cache
from pathlib import Path

import pytest

from stream_ts.engine.shard import Shard
from stream_ts.errors import StreamTsError
from stream_ts.join import store
from stream_ts.state import checkpoint
from stream_ts.state.checkpoint import Writer, recover
from tests.engine.logs import counts, event, mixed_log, records_of, save, write

LENGTH, STEP = 120, 8
END_OF_TIME = 10**7


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(store, "CHUNK_ROWS", 6)
    monkeypatch.setattr(checkpoint, "_SHORT_BYTES", 4 * 48)


def final_state(shard):
    shard.engine.advance(END_OF_TIME)
    return shard.engine.ledger(), {
        one.name: one for one in shard.engine.changed_models(everything=True)
    }


@cache
def unbroken(seed):
    """A log's batches, the decisions of each, and the state at the end."""
    log, shard = mixed_log(seed, LENGTH), Shard("t", 0, 1)
    batches = [records_of(log, start, start + STEP) for start in range(0, LENGTH, STEP)]
    return batches, [shard.take(batch).decisions for batch in batches], final_state(shard)


def recovered(changelog):
    shard = Shard("t", 0, 1)
    recover(shard, changelog)
    return shard


def worker(seed, rng, changelog, name, saved):
    """Recovers, then works on to the end of the log, pausing after each record that it writes."""
    batches, decisions, _ = unbroken(seed)
    shard = recovered(changelog)
    assert shard.position >= min(saved.values(), default=0)
    writer = Writer(shard, name, changelog)
    yield
    for number in range(shard.position // STEP, len(batches)):
        if rng.random() < 0.5:
            shard.engine.advance(batches[number].times[0])
        assert shard.take(batches[number]).decisions == decisions[number]
        if rng.random() < 0.6:
            blocks, head, tombstones = writer.take()
            for key, value in (*blocks.items(), *head.items(), *tombstones.items()):
                write(changelog, key, value)
                if key in head:
                    saved[name] = shard.position
                yield
        if rng.random() < 0.03:
            writer = Writer(shard, f"{name}-{number}", writer.keys)


def assert_recovers(seed, changelog):
    batches, decisions, state = unbroken(seed)
    shard = recovered(changelog)
    for number in range(shard.position // STEP, len(batches)):
        assert shard.take(batches[number]).decisions == decisions[number]
    assert final_state(shard) == state


@pytest.mark.parametrize("seed", range(3))
def test_a_checkpoint_cut_at_any_record_recovers_the_unbroken_run(seed, small_blocks):
    changelog, saved = {}, {}
    for _ in worker(seed, random.Random(seed), changelog, "w", saved):
        assert_recovers(seed, changelog)
        assert recovered(changelog).position == saved.get("w", 0)
    assert saved


def test_thousands_of_schedules_with_evicted_writers_recover_the_unbroken_run(small_blocks):
    overlaps = 0
    for schedule in range(2000):
        rng, seed = random.Random(schedule), schedule % 40
        changelog, saved, workers = {}, {}, []
        for started in range(rng.randint(2, 4)):
            workers.append(worker(seed, rng, changelog, f"w{started}", saved))
            for _ in range(rng.randint(1, 12)):
                running = rng.choice(workers)
                for _ in range(rng.randint(1, 16)):
                    next(running, None)
            if rng.random() < 0.3:
                workers.pop(rng.randrange(len(workers)))
        overlaps += len(saved) > 1
        try:
            assert_recovers(seed, changelog)
        except Exception as error:
            raise AssertionError(f"schedule {schedule}") from error
    assert overlaps > 1000


def test_open_decisions_are_written_once_and_the_changelog_empties_as_they_close():
    log = [event("experiment", arms=["a"], ts=0)]
    log += [event("request", id=id, ts=1) for id in range(50_000)]
    log += [event("click", id=0, ts=2)]
    shard, changelog = Shard("t", 0, 1), {}
    writer = Writer(shard, "w", ())
    shard.take(records_of(log, 0, -1))
    first = save(writer, changelog)
    shard.take(records_of(log, len(log) - 1))
    assert save(writer, changelog) < first / 100
    assert counts(recovered(changelog).engine) == (50_000, 1, 0, 49_999)
    shard.engine.advance(END_OF_TIME)
    save(writer, changelog)
    assert sum(map(len, changelog.values())) < first / 100


def test_every_saved_row_may_change_before_the_next_checkpoint():
    log = [event("experiment", arms=["a"], ts=0)]
    log += [event(kind, id=id, ts=1) for kind in ("request", "click") for id in range(20_000)]
    shard, changelog = Shard("t", 0, 1), {}
    writer = Writer(shard, "w", ())
    for start, end in ((0, 20_001), (20_001, None)):
        shard.take(records_of(log, start, end))
        save(writer, changelog)
    restored = recovered(changelog).engine
    restored.advance(END_OF_TIME)
    assert counts(restored) == (20_000, 20_000, 0, 0)


def test_a_trickle_over_a_long_window_needs_few_blocks():
    log = [event("experiment", arms=["a"], window="7d", ts=0)]
    log += [event("request", id=id, ts=id) for id in range(3000)]
    shard, changelog = Shard("t", 0, 1), {}
    writer = Writer(shard, "w", ())
    for offset in range(len(log)):
        shard.take(records_of(log, offset, offset + 1))
        save(writer, changelog)
    assert len(changelog) < 25
    assert counts(recovered(changelog).engine) == (3000, 0, 0, 3000)


@pytest.fixture
def version_1():
    stored = json.loads((Path(__file__).parent / "checkpoint-1.json").read_text())
    return {key: base64.b64decode(value) for key, value in stored.items()}


def test_a_version_1_checkpoint_opens_whole(version_1):
    """It has: decisions 1 and 2 for a, with 1 won; an early click for 3; and a held request."""
    shard = recovered(version_1)
    assert counts(shard.engine, segment="s") == (2, 1, 0, 1)
    later = [event("click", id=1), event("click", id=2), event("decision", id=3, arm="b")]
    later += [event("experiment", "y", arms=["c"])]
    outputs = shard.take(records_of([{}] * 6 + [one | {"ts": 2} for one in later], 6))
    assert [(decision.id, decision.arm) for decision in outputs.decisions] == [("held", "c")]
    assert (counts(shard.engine), counts(shard.engine, "b")) == ((2, 2, 0, 0), (1, 1, 0, 0))
    shard.engine.process([event("experiment", arms=["a", "b"], learner="textbook", prior=[2, 1])])
    assert shard.engine.report()["experiments"]["x"]["arms"]["a"]["alpha"] == 4


def test_state_that_cannot_be_trusted_is_refused_with_the_remedy(version_1):
    with pytest.raises(StreamTsError, match="has 2 partitions, but its state was built with 1"):
        recover(Shard("t", 0, 2), version_1)
    with pytest.raises(StreamTsError, match=r"format version 3.*upgrade"):
        recovered(version_1 | {"later.1.head": b'{"version": 3}'})
    del version_1[min(version_1)]
    with pytest.raises(StreamTsError, match="lacks records"):
        recovered(version_1)
