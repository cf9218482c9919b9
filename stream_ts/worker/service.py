"""One worker, from start to stop. Whatever goes wrong ends it, and the next resumes exactly."""

import asyncio
import gc
import logging
import time
from collections.abc import AsyncIterable, Collection
from contextlib import AsyncExitStack
from typing import Any

from stream_ts.errors import StreamTsError
from stream_ts.kafka.follower import Follower
from stream_ts.kafka.publisher import Publisher
from stream_ts.worker import web
from stream_ts.worker.cluster import Cluster, progress_key
from stream_ts.worker.fetcher import LINGER_MS, Burst, OutOfRange
from stream_ts.worker.member import Member
from stream_ts.worker.metrics import Metrics
from stream_ts.worker.plan import Plan
from stream_ts.worker.saver import Saver
from stream_ts.worker.takeover import Takeover

STALL_S = 60
# With the waits that follow it, a stop takes less than the 30 s that Kubernetes allows.
_STOP_S = 15
_IF_AGAIN = (
    "applying a batch failed. If it fails at the next start too, find the record with "
    "--one-at-a-time, and pass over it with --skip"
)

log = logging.getLogger(__name__)


class Worker:
    def __init__(self, member: Member) -> None:
        self._member = member
        self._saver = Saver(member)
        self.metrics = Metrics(member)
        self._failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        member.app.agent(member.topic, name="engine")(self._agent)
        member.app.on_partitions_revoked.connect(self._release)

    async def _agent(self, stream: AsyncIterable[Burst]) -> None:
        """The Faust agent."""
        member, observe = self._member, self.metrics.batch_seconds.observe
        try:
            async for burst in stream:
                for fetched in burst:
                    if isinstance(fetched, OutOfRange):
                        await member.pass_lost_input(fetched.tp)
                        break
                    if member.lacks_schemas(fetched):
                        break
                    started = time.perf_counter()
                    decisions = member.take(fetched)
                    if fetched.records.offsets:
                        observe(seconds := time.perf_counter() - started)
                        member.pace.note_batch(seconds, fetched, decisions)
        except Exception as error:
            if not isinstance(error, StreamTsError):
                log.error(_IF_AGAIN)
            # The engine may be part way through a batch, so nothing more may be saved.
            self._member.owned, self._member.inputs = {}, {}
            self._failure.set_exception(error)

    async def _release(self, *_: Any, **__: Any) -> None:
        """Stop reading and save, so that the next owner publishes nothing again."""
        self._member.pause()
        async with self._saver.turn:
            self._member.pause()
            await self._saver.save()

    async def _take_over(self) -> None:
        app = self._member.app
        while True:
            await app.recovered.wait()
            async with self._saver.turn:
                if app.recovered.is_set():
                    app.recovered.clear()
                    await Takeover(self._member).run()

    async def _watch_faust(self) -> None:
        app = self._member.app
        await app.start()
        await app.wait_until_stopped()
        raise app.failure() or RuntimeError("Faust stopped")

    def health(self) -> str | None:
        """What is wrong, if no round has ended for a while or an input with records is stuck."""
        now = time.monotonic()
        if self._failure.done():
            return "the agent has failed"
        if now - max(self._saver.finished_at, self._member.table.read_at) > STALL_S:
            return f"stalled: nothing has been saved or recovered for {STALL_S} s"
        for tp, reader in self._member.inputs.items():
            if reader.stuck_s > STALL_S:
                return f"stalled: {tp} has records, but none come"
        return None

    def readiness(self) -> str | None:
        return self._member.schema_waits.trouble if self._member.serving else "recovering"

    async def run(self, stop: asyncio.Event) -> None:
        member = self._member
        jobs = [self._watch_faust(), self._take_over(), self._saver.run(), member.cluster.follow()]
        jobs += [member.guards.watch_topic_ids(), member.schema_waits.run()]
        tasks: list[asyncio.Future[Any]] = [self._failure, *map(asyncio.create_task, jobs)]
        stopping = asyncio.create_task(stop.wait())
        try:
            done, _ = await asyncio.wait([*tasks, stopping], return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                task.result()
            try:
                await asyncio.wait_for(self._release(), _STOP_S)
            except TimeoutError:
                log.warning("Kafka is away: the next worker will redo what was not saved")
        finally:
            member.pause()
            member.owned, member.inputs = {}, {}
            for task in (*tasks, stopping):
                task.cancel()
            # Leaves the group, so that others need not wait.
            await asyncio.wait([asyncio.create_task(member.app.stop())], timeout=5)


async def run_worker(
    plan: Plan, host: str, port: int, forget: Collection[str], stop: asyncio.Event
) -> None:
    """Serve until `stop` is set. `forget` names source topics that are no longer to be read."""
    async with AsyncExitStack() as stack:
        starting = asyncio.create_task(_start(stack, plan, forget))
        stopping = asyncio.create_task(stop.wait())
        await asyncio.wait([starting, stopping], return_when=asyncio.FIRST_COMPLETED)
        stopping.cancel()
        if starting.cancel():
            return
        worker = starting.result()
        async with web.serve(host, port, worker.metrics.render, worker.health, worker.readiness):
            gc.freeze()
            await worker.run(stop)


async def _start(stack: AsyncExitStack, plan: Plan, forget: Collection[str]) -> Worker:
    connection, enter = plan.connection, stack.enter_async_context
    publisher = await enter(Publisher(connection, LINGER_MS))
    progress = await enter(Follower(connection, {connection.topics.progress: 1}, committed=True))
    cluster = Cluster(progress, await enter(Follower(connection, {})))
    await cluster.catch_up()
    await _check_sources(plan, forget, cluster, publisher)
    return Worker(Member(plan, publisher, cluster))


async def _check_sources(
    plan: Plan, forget: Collection[str], cluster: Cluster, publisher: Publisher
) -> None:
    """Windows stay open for every source that has been read, so none may be left out by mistake."""
    topics = plan.connection.topics
    for tp in list(cluster.progress):
        if tp.topic == topics.events or tp.topic in plan.sources:
            continue
        if tp.topic not in forget:
            raise StreamTsError(
                f"this install reads the source topic {tp.topic}, and this worker was not given "
                "it, so its rewards would be missed: pass the file that names it with --config, "
                f"or stop all workers and start one with --forget-source {tp.topic} "
                f"(for `up`, set STREAM_TS_FORGET_SOURCE={tp.topic})"
            )
        del cluster.progress[tp]
        publisher.put(topics.progress, 0, [progress_key(tp)], [None])
    await publisher.flush()
