"""Checkpoints that survive being cut short, an evicted writer, and compaction.

A checkpoint is a head and the blocks that it names. No key is ever written twice: each has its
writer's random name and a serial number. The steps, each delivered before the next begins:

1. Everything published for the events that the checkpoint covers.
2. The blocks that are new: changed pages of the arrays, and chunks of new rows.
3. The head. The checkpoint now exists.
4. Tombstones for this writer's keys that the head does not name, and for the keys that were there
   before this writer began.

A writer's first checkpoint names none but its own blocks. A writer can only be harmed by one that
began later, and that one has a whole checkpoint by then, so there is always one to recover.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import cramjam
import msgspec
from xxhash import xxh3_128_digest

from stream_ts.engine.shard import Shard
from stream_ts.errors import COUNT_IS_FIXED, StreamTsError
from stream_ts.events.stored import read_stored
from stream_ts.join.saving import Saved
from stream_ts.state import first_version, snapshot
from stream_ts.state.snapshot import Summary

VERSION = 2
_PAGE_BYTES = 128 * 1024
# Chunks shorter than this are merged, two of a size at a time, so that a long window at a low
# rate does not need a block for each checkpoint.
_SHORT_BYTES = 48 * 1024
_HEAD = ".head"


class Chunk(msgspec.Struct, array_like=True):
    block: int
    queue: int
    end: int
    rows: int


class Head(msgspec.Struct):
    version: int
    writer: str
    summary: Summary
    pages: dict[str, list[int]]
    chunks: list[Chunk]

    def key(self, block: int) -> str:
        return f"{self.writer}.{block}"

    def keys(self) -> set[str]:
        paged = (block for blocks in self.pages.values() for block in blocks)
        return set(map(self.key, [*paged, *(chunk.block for chunk in self.chunks)]))


class Checkpoint(NamedTuple):
    """What steps 2, 3 and 4 write. None is a tombstone."""

    blocks: Mapping[str, bytes]
    head: Mapping[str, bytes]
    tombstones: Mapping[str, None]


class Writer:
    """Takes the checkpoints of one shard. Each must be written whole before the next is taken."""

    def __init__(self, shard: Shard, name: str, earlier_keys: Iterable[str]) -> None:
        self.keys = set(earlier_keys)
        self._shard = shard
        self._head = Head(VERSION, name, snapshot.summary_of(shard), {}, [])
        self._serial = 0
        self._digests: dict[str, list[bytes]] = {}
        self._sections = snapshot.Sections(shard)
        self._short: dict[int, Saved] = {}
        self._blocks: dict[str, bytes] = {}
        shard.engine.store.forget_saved()

    def take(self) -> Checkpoint:
        head, self._blocks = self._head, {}
        store = self._shard.engine.store
        if store.fields["rewrite"]:
            store.compact()
            store.fields["rewrite"], head.chunks = False, []
        head.summary = snapshot.summary_of(self._shard)
        for name, buffers in self._sections.changed():
            self._save_pages(name, buffers)
        self._save_rows()
        self._serial += 1
        head_key = head.key(self._serial) + _HEAD
        before, self.keys = self.keys, head.keys() | {head_key}
        blocks, self._blocks = self._blocks, {}
        return Checkpoint(
            {key: block for key, block in blocks.items() if key in self.keys},
            {head_key: msgspec.json.encode(head)},
            dict.fromkeys(sorted(before - self.keys)),
        )

    def _add_block(self, content: bytes | memoryview) -> int:
        self._serial += 1
        self._blocks[self._head.key(self._serial)] = bytes(cramjam.lz4.compress_block(content))
        return self._serial

    def _save_pages(self, name: str, buffers: list[Any]) -> None:
        blocks, pages = self._head.pages.pop(name, []), list(_pages(buffers))
        saved = dict(zip(self._digests.pop(name, ()), blocks, strict=True))
        if pages:
            self._digests[name] = [xxh3_128_digest(page) for page in pages]
            for digest, page in zip(self._digests[name], pages, strict=True):
                saved[digest] = saved.get(digest) or self._add_block(page)
            self._head.pages[name] = [saved[digest] for digest in self._digests[name]]

    def _save_rows(self) -> None:
        queues: list[list[Chunk]] = [[] for _ in self._head.summary.queues]
        for chunk in self._head.chunks:
            if chunk.end > self._head.summary.queues[chunk.queue][1]:
                queues[chunk.queue].append(chunk)
        for queue, end, saved in snapshot.new_rows(self._shard):
            chunks = queues[queue]
            while chunks and (last := self._short.get(chunks[-1].block)):
                if last.size >= 2 * saved.size:
                    break
                saved = Saved.joined([self._short[chunks.pop().block], saved])
            chunks.append(Chunk(self._add_block(saved.to_bytes()), queue, end, len(saved.rows)))
            if saved.size < _SHORT_BYTES:
                self._short[chunks[-1].block] = Saved.joined([saved])
        self._head.chunks = [chunk for chunks in queues for chunk in chunks]
        blocks = {chunk.block for chunk in self._head.chunks}
        self._short = {block: saved for block, saved in self._short.items() if block in blocks}


def _pages(buffers: list[Any]) -> Iterator[bytes | memoryview]:
    """A long buffer starts a page, so that its pages stay the same when what precedes it grows."""
    runs: list[list[Any]] = [[]]
    for buffer in buffers:
        if len(buffer) < _PAGE_BYTES:
            runs[-1].append(buffer)
        else:
            runs += [buffer], []
    for run in runs:
        content = memoryview(run[0] if len(run) == 1 else b"".join(run))
        yield from (content[at : at + _PAGE_BYTES] for at in range(0, len(content), _PAGE_BYTES))


def recover(shard: Shard, stored: Mapping[str, bytes]) -> bool:
    """Fill a new shard from the furthest whole checkpoint. False if there has never been one."""
    router = shard.router
    what = f"the state of {router.topic} partition {router.partition}"
    heads = [read_stored(what, stored[key], Head, VERSION) for key in stored if key.endswith(_HEAD)]
    if not heads:
        return False
    whole = [head for head in heads if head.keys() <= stored.keys()]
    if not whole:
        raise StreamTsError(
            f"{what} lacks records that its checkpoint names. If it does on the next start too, "
            "delete the changelog topic, and the state is rebuilt from the events topic"
        )
    head = max(whole, key=lambda head: (head.summary.position, head.summary.watermark))
    if head.summary.partitions != router.partitions:
        raise StreamTsError(
            f"topic {router.topic} has {router.partitions} partitions, but its state was built "
            f"with {head.summary.partitions}, and {COUNT_IS_FIXED}"
        )

    def block(number: int) -> bytes:
        return bytes(cramjam.lz4.decompress_block(stored[head.key(number)]))

    sections = {name: b"".join(map(block, blocks)) for name, blocks in head.pages.items()}
    chunks = ((chunk.queue, chunk.end, chunk.rows, block(chunk.block)) for chunk in head.chunks)
    restore = snapshot.restore if head.version == VERSION else first_version.restore
    restore(shard, head.summary, sections, chunks, sum(chunk.rows for chunk in head.chunks))
    return True
