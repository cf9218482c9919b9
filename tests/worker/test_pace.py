"""When a worker sends, what it sends of a large decision, and what it logs when it is slow."""

import asyncio
import json

import pytest

from stream_ts import limits
from stream_ts.engine.routing import Records
from stream_ts.events.messages import Decision
from stream_ts.worker import pace
from stream_ts.worker.fetcher import Fetched
from stream_ts.worker.outputs import encode_decisions
from stream_ts.worker.plan import TP
from tests.support import produce
from tests.worker.looking import events, experiment, start_changed_worker, values


def test_a_lone_decision_does_not_wait_for_others(install, connection):
    def is_answered():
        produce(connection, events("request", "x", [1]))
        return values(connection, connection.topics.decisions)

    produce(connection, [experiment("x")])
    start_changed_worker(
        install, "from stream_ts.worker import service\nservice.LINGER_MS = 900_000"
    )
    install.wait("a decision", is_answered)


@pytest.mark.parametrize(("batch_s", "blamed"), [(0, "Kafka"), (600, "the engine")])
def test_a_late_save_is_blamed_on_what_took_the_time(monkeypatch, caplog, batch_s, blamed):
    monkeypatch.setattr(pace, "LONG_WAIT_S", 0)
    fetched = Fetched(TP("events", 3), Records([0], [0], [b""], 1), True, {})
    decisions = [Decision(name, 1, "a") for name in ("small", "wide", "wide")]

    async def save():
        watched = pace.Pace()
        with watched.reporting_a_wait():
            watched.note_batch(batch_s, fetched, decisions)
            await asyncio.sleep(0.01)

    asyncio.run(save())
    assert [name for name in ("Kafka", "the engine") if name in caplog.text] == [blamed]
    assert ("2 decisions for 'wide'" in caplog.text) == bool(batch_s)


def test_a_decision_that_outgrows_its_request_is_published_without_the_features():
    grown = {"vector": [1e15] * (limits.EVENT_BYTES // len("1e15,"))}
    decisions = [Decision("x", 1, "a", user="u", features=each) for each in (grown, {"hour": 1})]
    large, small = map(json.loads, encode_decisions(decisions))
    assert ("features" in large, large["user"], small["features"]) == (False, "u", {"hour": 1})
