"""Records as version 1 wrote them, which every later release must read."""

from pathlib import Path

import pytest

from stream_ts.engine.routing import open_routed
from stream_ts.errors import StreamTsError
from stream_ts.kafka.published import decode_progress, decode_published

MODEL, PARTITION, PROGRESS, ROUTED = (
    (Path(__file__).parent / "records-1.jsonl").read_bytes().splitlines()
)


def test_version_1_models_open_whole():
    arm = decode_published("models", MODEL).model.report("s")["arms"]["a"]
    assert (arm["wins"], arm["losses"], arm["alpha"], arm["beta"]) == (1, 0, 2, 1)
    assert decode_published("models", PARTITION).partition.ledger["read"] == 2


def test_version_1_progress_and_routed_records_open_whole():
    progress = decode_progress("progress", PROGRESS)
    assert (progress.position, progress.until, progress.ends) == (8, 5000, [1, 2])
    batch = open_routed(ROUTED, 9000, {})
    assert (batch.events[0].id, batch.times, batch.origin(0)["offset"]) == ("r", [6000], 7)


def test_a_later_version_is_refused():
    with pytest.raises(StreamTsError, match=r"format version 3.*upgrade"):
        decode_published("models", b'{"version": 3, "model": []}')
