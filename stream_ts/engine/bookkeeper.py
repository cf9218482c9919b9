"""Owns the join's arrays: makes room in them and runs programs over them."""

import struct
from collections.abc import Iterator, Sequence

import numpy as np
from xxhash import xxh3_128_digest

from stream_ts import limits
from stream_ts.compiled import Array
from stream_ts.engine import layout
from stream_ts.engine.layout import Book, grown
from stream_ts.engine.machine import ROOM, run
from stream_ts.engine.program import Program
from stream_ts.errors import Refused
from stream_ts.join.join import close_windows
from stream_ts.join.rows import rehash
from stream_ts.learners.layout import NONE, Bandits


class Bookkeeper:
    def __init__(self) -> None:
        self.book = Book(
            rows=np.zeros(1024, layout.ROW),
            buckets=np.full(1024, NONE, np.int32),
            lanes=np.zeros(0, layout.LANE),
            changes=np.zeros(1024, np.int32),
            accounts=np.zeros(0, layout.ACCOUNT),
            totals=np.zeros(1, layout.TOTALS),
        )
        self.totals = self.book.totals[0]
        self.totals["due"], self.totals["free"] = layout.NEVER, NONE
        self._lanes: dict[int, int] = {}
        self._answers = np.zeros(4096, layout.ANSWER)

    def lane(self, window: int) -> int:
        """The number of the lane for a length of window. It is made on first use."""
        if (number := self._lanes.get(window)) is None:
            number = self._lanes[window] = len(self._lanes)
            self.book = self.book._replace(lanes=grown(self.book.lanes, number + 1))
            self.book.lanes[number] = window, 0, 0, NONE, NONE, NONE
            self.totals["lanes"] = number + 1
        return number

    def check_window(self, window: int) -> None:
        if window not in self._lanes and len(self._lanes) >= limits.WINDOW_LENGTHS:
            raise Refused(
                "too_many_windows",
                f"a partition allows {limits.WINDOW_LENGTHS} different lengths of window: "
                "use one that another experiment has",
            )

    def open_account(self, experiment: int, window: int) -> None:
        lane = self.lane(window)
        self.book = self.book._replace(accounts=grown(self.book.accounts, experiment + 1))
        self.book.accounts[experiment]["lane"] = lane

    def make_room(self, rows: int) -> None:
        """See that this many more rows, and one operation after them, will fit."""
        book, needed = self.book, int(self.totals["rows"]) + rows + ROOM
        if needed <= min(len(book.rows), len(book.buckets)):
            return
        pool = grown(book.rows, needed)
        changes = np.zeros(len(pool), np.int32)
        changes[: self.totals["changes"]] = book.changes[: self.totals["changes"]]
        self.book = book._replace(rows=pool, changes=changes)
        if needed > len(book.buckets):
            buckets = np.full(1 << needed.bit_length(), NONE, np.int32)
            self.book = self.book._replace(buckets=buckets)
            rehash(self.book)

    def run(
        self, bandits: Bandits, program: Program, times: Sequence[int], closes: bool, silent: bool
    ) -> Iterator[Array]:
        """Run a program to its end, giving its answers in lots, each valid until the next."""
        # Bytes take a fraction of the time that numpy's arrays take to make.
        arguments = (
            struct.pack(f"{len(program.codes)}q", *program.codes),
            b"".join(map(xxh3_128_digest, map(str.encode, program.ids))),
            struct.pack(f"{len(program.operands)}d", *program.operands),
            struct.pack(f"{len(times)}q", *times),
            closes,
            silent,
            bytearray(layout.CURSOR.itemsize),
            self._answers,
        )
        while True:
            count, ended = run(bandits, self.book, *arguments)
            yield self._answers[:count]
            if ended:
                return
            self.make_room(0)

    def close(self, bandits: Bandits, watermark: int) -> None:
        self.totals["watermark"] = max(self.totals["watermark"], watermark)
        self.totals["clock"] = max(self.totals["clock"], watermark)
        if watermark >= self.totals["due"]:
            close_windows(bandits, self.book, watermark)
