"""Stopping, dying and stalling."""

import asyncio
import time

import pytest
from confluent_kafka import Producer

from stream_ts.kafka.follower import Follower
from stream_ts.kafka.publisher import Publisher
from stream_ts.worker import saver, service
from stream_ts.worker.cluster import Cluster
from stream_ts.worker.member import Member
from stream_ts.worker.plan import Plan
from tests.support import free_port, produce, wait_for
from tests.worker.looking import assert_exact, events, experiment, get, start_changed_worker, total

# A worker whose engine fails after it has applied a batch, and before its decisions are sent.
FAILING = """
from stream_ts.engine.shard import Shard

def take(shard, records, sound=Shard.take):
    outputs = sound(shard, records)
    if any(b"poison" in value for value in records.values):
        raise MemoryError("part way through")
    return outputs

Shard.take = take
"""


def test_the_process_ends_when_its_agent_dies_and_saves_no_half_batch(install, connection):
    worker = start_changed_worker(install, FAILING)
    produce(connection, [experiment("x"), *events("request", "x", range(10))])
    install.catch_up()
    began = time.time()
    produce(connection, events("request", "x", [10, "poison", 11]))
    assert worker.process.wait(90) == 1
    assert "MemoryError: part way through" in worker.output() and "--skip" in worker.output()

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
def test_healthz_fails_for_a_stall_but_not_for_an_open_transaction(connection, monkeypatch):
    port = free_port()
    monkeypatch.setattr(service, "STALL_S", 4)
    monkeypatch.setattr(saver, "UNMOVED_S", 0.1)
    producer = Producer(
        {"bootstrap.servers": connection.broker, "transactional.id": connection.name}
    )
    producer.init_transactions(90)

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
            Follower(connection, {connection.topics.progress: 1}, committed=True) as progress,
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

                producer.begin_transaction()
                producer.produce(connection.topics.events, b"{}", partition=0)
                await asyncio.to_thread(producer.flush, 90)
                reader = member.inputs[connection.topics.events, 0]
                async with asyncio.timeout(90):
                    while reader.unmoved_s <= service.STALL_S:
                        await asyncio.sleep(0.1)
                assert reader.stuck_s < service.STALL_S
                await until(200, "ok")
                await asyncio.to_thread(producer.abort_transaction, 90)

                member.fetcher.read({})
                await asyncio.to_thread(produce, connection, [experiment("x")])
                await until(503, "has records, but none come")
                stop.set()
                await running

    asyncio.run(scenario())
