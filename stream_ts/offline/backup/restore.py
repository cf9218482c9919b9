"""Writes a backup into a new install, as checkpoints that its workers take over.

The checkpoints' heads go first and their blocks last. So a worker refuses a restore that was cut
short, as it does any checkpoint that lacks its blocks.
"""

import asyncio
import secrets
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from msgspec.structs import replace

from stream_ts.engine.routing import BACKUP, Router, home_of, input_name
from stream_ts.engine.shard import Shard
from stream_ts.engine.watermark import Progress
from stream_ts.errors import Refused, StreamTsError
from stream_ts.events.codec import encode
from stream_ts.kafka.admin import ensure_topics, has_workers
from stream_ts.kafka.connection import Connection
from stream_ts.kafka.publisher import Publisher
from stream_ts.kafka.reading import end_offsets, open_reader
from stream_ts.offline.backup.format import (
    Backlog,
    Saved,
    Summary,
    is_restored,
    read_items,
    restored_mark,
)
from stream_ts.offline.backup.sources import going_on
from stream_ts.state.checkpoint import Checkpoint, Writer
from stream_ts.state.parts import carry_over, put_in

_PATIENCE_S = 120

# A topic, a partition, and keys with their values.
_Write = tuple[str, int, list[str | None], list[bytes]]


def summary_of(path: Path) -> Summary:
    """Checks the whole file on the way."""
    (summary,) = (item for item in read_items(path) if isinstance(item, Summary))
    return summary


def restore(
    path: Path,
    summary: Summary,
    connection: Connection,
    partitions: int,
    new_sources: Collection[str],
) -> None:
    """Workers will read the topics in `new_sources` from their start."""
    sources = [
        replace(one, ends=[0] * partitions) for one in going_on(summary, connection, new_sources)
    ]
    checkpoints = _checkpoints(path, summary, connection.topics.events, partitions)
    ensure_topics(connection, partitions)
    _require_unused(connection)
    try:
        asyncio.run(_write(connection, _writes(path, connection, checkpoints, sources)))
    except (StreamTsError, TimeoutError) as error:
        why = str(error) or f"Kafka acknowledged nothing for {_PATIENCE_S} s"
        raise StreamTsError(
            f"{connection.name} is only partly restored: {why}. Delete its topics or choose "
            "another --name, and restore again"
        ) from None


def was_restored(connection: Connection) -> bool:
    """Whether the install began with a restore, as long as its events topic is whole."""
    topic = connection.topics.events
    with open_reader(connection) as reader:
        first = reader.spans(topic)[0][:1]
        return any(map(is_restored, reader.records(topic, 0, first)))


def _require_unused(connection: Connection) -> None:
    used = [topic for topic in connection.topics.all if any(end_offsets(connection, topic))]
    if used or has_workers(connection):
        found = f"topic {used[0]} has records" if used else "a worker is running for it"
        raise StreamTsError(
            f"restore needs an install that has never been used, but for {connection.name} at "
            f"{connection.broker}, {found}: choose another --name, and start its workers afterwards"
        )


def _checkpoints(path: Path, summary: Summary, topic: str, count: int) -> list[Checkpoint]:
    parts: dict[int, list[bytes]] = defaultdict(list)
    for item in read_items(path):
        if isinstance(item, Saved):
            parts[home_of(item.name, count)].append(item.content)
    checkpoints = []
    for number in range(count):
        shard = Shard(topic, number, count)
        try:
            put_in(shard.engine, *parts.pop(number, ()))
        except Refused as refusal:
            raise StreamTsError(f"{path} needs more than {count} partitions: {refusal}") from None
        carry_over(shard.engine, {} if number else summary.ledger, summary.watermark)
        checkpoints.append(Writer(shard, secrets.token_hex(8), ()).take())
    return checkpoints


def _writes(
    path: Path, connection: Connection, checkpoints: list[Checkpoint], sources: list[Progress]
) -> Iterator[list[_Write]]:
    """Steps, of which each is delivered before the next begins."""
    topics = connection.topics

    def keyed(topic: str, number: int, records: Mapping[str, bytes]) -> _Write:
        return topic, number, list(records), list(records.values())

    yield [keyed(topics.changelog, number, one.head) for number, one in enumerate(checkpoints)]
    positions = {input_name(one.topic, one.partition): encode(one) for one in sources}
    yield [keyed(topics.progress, 0, positions)]
    for routed in _routed(path, len(checkpoints)):
        yield [(topics.events, home, [None], [raw]) for home, raw in routed]
    for number, one in enumerate(checkpoints):
        yield [keyed(topics.changelog, number, one.blocks)]


def _routed(path: Path, count: int) -> Iterator[list[tuple[int, bytes]]]:
    """The uncounted events, which keep their times. An empty record first marks each partition."""
    yield [(home, restored_mark()) for home in range(count)]
    router, offset = Router(BACKUP, 0, count), 0
    for item in read_items(path):
        if isinstance(item, Backlog):
            for event in item.events:
                if event.refusal:
                    router.refuse(offset, event.time, event.raw, Refused(*event.refusal))
                else:
                    router.add(home_of(event.experiment, count), offset, event.time, event.raw)
                offset += 1
            yield router.take()


async def _write(connection: Connection, steps: Iterator[list[_Write]]) -> None:
    async with Publisher(connection) as publisher:
        for step in steps:
            for write in step:
                publisher.put(*write)
            while backlog := publisher.backlog_bytes:
                await asyncio.wait_for(publisher.room(max(0, backlog - 2**23)), _PATIENCE_S)
