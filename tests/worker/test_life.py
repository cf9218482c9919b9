"""Stopping, dying and stalling."""

import asyncio
import sys
import time

import pytest

from benchmarks.faults import install as installs
from stream_ts.kafka.follower import Follower
from stream_ts.kafka.publisher import Publisher
from stream_ts.worker import service
from stream_ts.worker.cluster import Cluster
from stream_ts.worker.member import Member, Plan
from tests.support import free_port, produce, wait_for
from tests.worker.looking import assert_exact, events, experiment, get, total

# A worker whose engine fails after it has applied a batch, and before its decisions are sent.
FAILING = """
from stream_ts.cli import main
from stream_ts.engine.shard import Shard

def take(shard, records, sound=Shard.take):
    outputs = sound(shard, records)
    if any(b"poison" in value for value in records.values):
        raise MemoryError("part way through")
    return outputs

Shard.take = take
main()
"""


def test_the_process_ends_when_its_agent_dies_and_saves_no_half_batch(
    install, connection, monkeypatch
):
    with monkeypatch.context() as patch:
        patch.setattr(installs, "STREAM_TS", (sys.executable, "-c", FAILING))
        worker = install.start_worker()
    produce(connection, [experiment("x"), *events("request", "x", range(10))])
    install.catch_up()
    began = time.time()
    produce(connection, events("request", "x", [10, "poison", 11]))
    assert worker.process.wait(90) == 1
    assert "MemoryError: part way through" in worker.output()

    install.kill_worker(worker)
    install.start_worker()
    truth = assert_exact(install, hard_faults=[(began, began + 3600)])
    assert total(truth.counts, "x", "selections") == 13


def test_a_stop_during_start_up_is_clean(install, connection):
    produce(connection, [experiment("x"), *events("request", "x", range(20_000))])
    for delay_s in (0, 1.1):  # Before Faust has started, and about when it joins the group.
        worker = install.start_worker()
        wait_for(lambda worker=worker: get(install.workers[worker], "/readyz")[0], 150)
        time.sleep(delay_s)
        install.stop_worker(worker)
        assert [line for line in worker.output().splitlines() if "stream_ts" in line] == []
    install.start_worker()
    assert assert_exact(install).repeated == 0


@pytest.mark.usefixtures("install")
def test_healthz_fails_when_no_round_ends_or_an_input_is_stuck(connection, monkeypatch):
    port = free_port()
    monkeypatch.setattr(service, "STALL_S", 3)

    async def until(status, words):
        async with asyncio.timeout(90):
            while True:
                found, text = await asyncio.to_thread(get, port, "/healthz")
                if found == status and words in text:
                    return
                await asyncio.sleep(0.1)

    async def scenario():
        async with (
            Publisher(connection) as publisher,
            Follower(connection, {connection.topics.progress: 1}) as progress,
            Follower(connection, {}) as offsets,
        ):
            member = Member(Plan(connection, 4), publisher, Cluster(progress, offsets))
            worker, stop = service.Worker(member), asyncio.Event()
            probes = worker.metrics.render, worker.health, worker.readiness
            async with service.web.serve("127.0.0.1", port, *probes):
                running = asyncio.create_task(worker.run(stop))
                while not (member.serving or running.done()):
                    await asyncio.sleep(0.1)
                async with worker._saver.turn:
                    await until(503, "nothing has been saved")
                await until(200, "ok")

                member.fetcher.read({})
                await asyncio.to_thread(produce, connection, [experiment("x")])
                await until(503, "has records, but none come")
                stop.set()
                await running

    asyncio.run(scenario())
