"""A shard's state as bytes, and back. `checkpoint.py` cuts these up and stores them."""

from collections.abc import Iterable, Iterator

import msgspec
import numpy as np

from stream_ts.compiled import Array
from stream_ts.engine import layout
from stream_ts.engine.experiments import Entry
from stream_ts.engine.held import Held, HeldEvent
from stream_ts.engine.shard import Shard
from stream_ts.join.rows import put_back, take_changed, take_unsaved

CHUNK_ROWS = 16_384


class Summary(msgspec.Struct):
    """The small part of the state. `lanes` has each one's window and count of closed rows."""

    partitions: int
    position: int
    watermark: int
    clock: int
    read: int
    ledger: list[int]
    marks: dict[str, int]
    lanes: list[tuple[int, int]]


def summary_of(shard: Shard) -> Summary:
    engine, totals = shard.engine, shard.engine.keeper.totals
    return Summary(
        partitions=shard.router.partitions,
        position=shard.position,
        watermark=int(totals["watermark"]),
        clock=int(totals["clock"]),
        read=engine.read,
        ledger=totals["ledger"].tolist(),
        marks=dict(shard.marks),
        lanes=engine.keeper.book.lanes[["window", "closed"]][: totals["lanes"]].tolist(),
    )


def _arrays(shard: Shard) -> dict[str, Array]:
    experiments = shard.engine.experiments
    bandits, count = experiments.bandits, len(experiments.entries)
    return {
        "experiments": bandits.experiments[:count],
        "policies": bandits.policies[:count],
        "segments": bandits.segments[: len(experiments.labels)],
        "cells": bandits.cells[: experiments.cell_count],
        "frozen": bandits.frozen[: experiments.cell_count],
        "accounts": shard.engine.keeper.book.accounts[:count],
    }


def sections_of(shard: Shard, revisions: dict[str, int]) -> Iterator[tuple[str, memoryview]]:
    """All but the summary and the rows, by name. Some are left out if `revisions` is up to date."""
    for name, array in _arrays(shard).items():
        yield name, array.view(np.uint8).data
    experiments, held = shard.engine.experiments, shard.engine.held
    for name, revision, content in (
        ("entries", experiments.revision, experiments.entries),
        ("held", held.revision, held.events),
    ):
        if revisions.get(name) != revision:
            revisions[name] = revision
            yield name, memoryview(msgspec.msgpack.encode(content))


def forget_saved(shard: Shard) -> None:
    """Make `new_rows` start again from the oldest open row."""
    book, totals = shard.engine.keeper.book, shard.engine.keeper.totals
    book.lanes["unsaved"] = book.lanes["head"]
    book.rows["flags"][: totals["touched"]] &= ~np.uint16(layout.SAVED | layout.CHANGED)
    totals["changes"] = 0


def new_rows(shard: Shard) -> Iterator[tuple[int, int, Array]]:
    """Rows added or changed since the last call, in chunks.

    Each comes with its lane, and with how many rows that lane had opened by the chunk's end.
    """
    book, totals = shard.engine.keeper.book, shard.engine.keeper.totals
    changed = np.zeros(totals["changes"], layout.ROW)
    changed = changed[: take_changed(book, changed)]
    for lane in range(totals["lanes"]):
        opened = int(book.lanes[lane]["opened"])
        chunks = []
        while book.lanes[lane]["unsaved"] >= 0:
            rows = np.empty(CHUNK_ROWS, layout.ROW)
            chunks.append(rows[: take_unsaved(book, lane, rows)])
        end = opened - sum(map(len, chunks))
        mine = changed[changed["lane"] == lane]
        for start in range(0, len(mine), CHUNK_ROWS):
            yield lane, end, mine[start : start + CHUNK_ROWS]
        for rows in chunks:
            end += len(rows)
            yield lane, end, rows


def restore(
    shard: Shard,
    summary: Summary,
    sections: dict[str, bytes],
    chunks: Iterable[tuple[int, int, Array]],
    rows: int,
) -> None:
    """Fill a new shard. `chunks` are as `new_rows` gave them, and hold at most `rows` open rows."""
    engine, keeper = shard.engine, shard.engine.keeper
    arrays = {
        name: np.frombuffer(bytearray(sections[name]), empty.dtype)
        for name, empty in _arrays(shard).items()
    }
    keeper.book = keeper.book._replace(accounts=arrays.pop("accounts"))
    entries = msgspec.msgpack.decode(sections["entries"], type=dict[str, Entry])
    engine.experiments.restore(entries, arrays)
    engine.held = Held(msgspec.msgpack.decode(sections["held"], type=dict[str, list[HeldEvent]]))
    shard.position, shard.marks, engine.read = summary.position, summary.marks, summary.read
    for field in ("watermark", "clock", "ledger"):
        keeper.totals[field] = getattr(summary, field)
    for window, _ in summary.lanes:
        keeper.lane(window)
    keeper.make_room(rows)
    for lane, end, saved in chunks:
        first = end - np.count_nonzero(saved["flags"] & layout.CHANGED == 0)
        put_back(keeper.book, lane, saved, int(summary.lanes[lane][1] - first))
