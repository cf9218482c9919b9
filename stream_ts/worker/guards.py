"""Stops a worker whose inputs are no longer the logs that it has been counting."""

import asyncio
import logging
import time
from collections.abc import MutableMapping
from contextlib import suppress

from xxhash import xxh32_intdigest

from stream_ts.errors import StreamTsError
from stream_ts.kafka.admin import topic_ids
from stream_ts.worker.cluster import Cluster
from stream_ts.worker.inputs import Input
from stream_ts.worker.plan import Plan

_WATCH_S = 10
_ACCEPT = "start the worker with --accept-lost-input (STREAM_TS_ACCEPT_LOST_INPUT=1)"

log = logging.getLogger(__name__)


class Guards:
    def __init__(self, plan: Plan, cluster: Cluster) -> None:
        self._plan, self._cluster = plan, cluster
        self._events = plan.connection.topics.events

    async def watch_topic_ids(self) -> None:
        while True:
            await asyncio.sleep(_WATCH_S)
            found = {}
            with suppress(StreamTsError):  # Kafka is away.
                found = await asyncio.to_thread(topic_ids, self._plan.connection, self._plan.ids)
            for topic, id in found.items():
                self._same_topic(topic, id == self._plan.ids[topic])

    def check_id(self, reader: Input) -> None:
        """Compare the topic's id with the one in an input's progress, or put it there."""
        if id := self._plan.ids.get(reader.tp.topic):
            self._same_topic(reader.tp.topic, reader.earlier.topic_id in (None, str(id)))
            reader.earlier.topic_id = str(id)

    def check_saved_ids(self, saved: MutableMapping[str, int]) -> None:
        """The same for a checkpoint, which outlives the progress of a forgotten source."""
        for topic, id in self._plan.ids.items():
            short = xxh32_intdigest(id.bytes)
            self._same_topic(topic, saved.setdefault(f"id of {topic}", short) == short)

    async def check_range(self, readers: list[Input]) -> None:
        """Stop if an input no longer has the record that is to be read next."""
        reached = {reader.tp: reader.reached for reader in readers}
        starts, ends = await self._cluster.starts(reached), await self._cluster.ends(reached)
        for reader in readers:
            tp, offset = reader.tp, reader.next_offset
            if reached[tp] > ends[tp]:
                raise StreamTsError(
                    f"{tp} ends at offset {ends[tp]}, but has been read up to {reached[tp]}, so it "
                    f"was made anew or has lost records: {self._new_start(tp.topic)}"
                )
            if offset < starts[tp]:
                when = "read" if reader.again_from is None else "routed again"
                lost = f"{tp} lost offsets {offset} to {starts[tp] - 1} before they were {when}"
                self._accept(lost, "raise its retention")
            reader.starts_at(starts[tp])

    async def check_compaction(self, reader: Input) -> None:
        """Stop if Kafka may have compacted a source's records while no worker read them."""
        source, read_until = self._plan.sources.get(reader.tp.topic), reader.earlier.until
        if not (source and source.compaction_lag_ms and read_until):
            return
        is_late = time.time() * 1000 - read_until > source.compaction_lag_ms
        if is_late and reader.position < (await self._cluster.ends([reader.tp]))[reader.tp]:
            lost = f"{reader.tp} went unread for longer than its compaction lag, so it may have "
            self._accept(f"{lost}lost records", "raise min.compaction.lag.ms")

    def truncated(self, reader: Input) -> None:
        """The last record that was read has been replaced by another."""
        self._accept(
            f"{reader.tp} was truncated below offset {reader.reached} and written again, so "
            "some of its new records would be passed over",
            "turn unclean.leader.election.enable off",
        )

    def _accept(self, loss: str, remedy: str) -> None:
        if not self._plan.accept_lost_input:
            raise StreamTsError(f"{loss}: {remedy}, then {_ACCEPT} to go on without them")
        log.warning("%s: going on without them", loss)

    def _same_topic(self, topic: str, is_same: bool) -> None:
        if not is_same:
            raise StreamTsError(
                f"topic {topic} has another id than the one that was being read, so it was "
                f"deleted and made anew, and its offsets mean nothing: {self._new_start(topic)}"
            )

    def _new_start(self, topic: str) -> str:
        if topic != self._events:
            return f"use a topic with another name, and pass --forget-source {topic}"
        return "keep the counts with `stream-ts backup`, and `restore` them under another --name"
