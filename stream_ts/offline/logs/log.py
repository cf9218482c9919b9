"""Reads a JSON Lines log, an export or a hand-written one, in the order to replay it in."""

from collections.abc import Iterable, Iterator
from io import BufferedReader
from itertools import chain, compress, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from stream_ts import limits
from stream_ts.arrays import NONE
from stream_ts.compiled import Array
from stream_ts.errors import Refused, StreamTsError
from stream_ts.events.lines import line_blocks
from stream_ts.events.messages import RULES, Adjust, Experiment, Request, Rules
from stream_ts.events.values import time_ms
from stream_ts.offline.files import Progress, opened, unreported
from stream_ts.offline.logs.format import (
    LoggedDecision,
    decode_lines,
    moment,
    read_header,
    under_rules,
)
from stream_ts.offline.logs.pairing import Pairer, take_marked
from stream_ts.offline.logs.stretch import Stretch
from stream_ts.offline.spool import in_lists, sorted_on_disk

# Small enough for a stretch's objects to stay in the processor's cache.
_BLOCK_BYTES, _STRETCH_LINES = 256 * 1024, 2048
_NO_TIMES = np.empty(0)
# An export spells out the bytes of an unreadable record, at up to six characters each.
_EXPORT_LINE_BYTES = 7 * limits.REJECT_BYTES

# Lines that are not blank, and their numbers.
_Block = tuple[list[bytes], Array]


class Log:
    """`header` is None unless it is an export. `name` is what messages call the file.

    An export is read in its own order, in which only ticks may close windows. Any other log is
    read in time order. `progress` is told what share of the file has been read.
    """

    def __init__(
        self, path: Path, name: str | None = None, progress: Progress = unreported
    ) -> None:
        self.path, self.name, self.progress = path, name or str(path), progress
        self._longest = _EXPORT_LINE_BYTES
        first = next((raws[0] for raws, _ in self._blocks() if raws), b"")
        self.header = read_header(self.name, first)
        self._is_sorted, self._needs_pairing = True, False
        if not self.header:
            self._longest = limits.EVENT_BYTES
            self._survey()

    def stretches(self) -> Iterator[Stretch]:
        """The whole log. It can be read any number of times."""
        blocks = self._blocks()
        if self.header:
            return self._promised(_marked(self._decoded(_without_first(blocks))))
        stretches = _marked(self._decoded(blocks if self._is_sorted else self._sorted(blocks)))
        return Pairer().pair(stretches) if self._needs_pairing else stretches

    def _survey(self) -> None:
        """Find out whether this is a log at all, and what it takes to read it."""
        kinds: set[type] = set()
        first, latest, follows = "it is empty", 0, False
        for stretch in self._decoded(self._blocks()):
            if not kinds and isinstance(event := stretch.events[0], Refused):
                first = f"line {stretch.lines[0]}: {event.message:.200}"
            kinds |= (found := set(map(type, stretch.events)))
            follows |= Experiment in found and any(stretch.column("choose_on_reward"))
            self._is_sorted &= bool(np.all(np.diff(stretch.times, prepend=latest) >= 0))
            latest = stretch.times[-1]
        if kinds <= {Refused}:
            raise StreamTsError(
                f"{self.name} has no events ({first}): expected one JSON event a line, such as "
                '{"type": "request", "experiment": "home", "id": "r-1"}'
            )
        self._needs_pairing = LoggedDecision in kinds and (Request in kinds or follows)

    def _blocks(self) -> Iterator[_Block]:
        count = 0
        stream: Any
        with opened(self.path) as (stream, share):
            # The buffer makes each read a whole block, also of a gzipped file.
            for raws in line_blocks(BufferedReader(stream), self._longest, _BLOCK_BYTES):
                lines = np.arange(count + 1, (count := count + len(raws)) + 1)
                if not all(raws) or any(map(bytes.isspace, raws)):
                    filled = list(map(bool, map(bytes.strip, raws)))
                    raws, lines = list(compress(raws, filled)), lines[filled]
                self.progress(share())
                yield raws, lines

    def _decoded(self, blocks: Iterable[_Block]) -> Iterator[Stretch]:
        time = 0
        for stretch in self._by_rules(self._unbroken(blocks)):
            stretch.times = self._times(stretch, time)
            time = stretch.times[-1]
            yield stretch

    def _by_rules(self, blocks: Iterable[_Block]) -> Iterator[Stretch]:
        """Stretches with no times yet. A change of rules is the first line of one."""
        rules = 1 if self.header and self.header.version == 1 else None
        for raws, lines in blocks:
            events, changes = decode_lines(raws, self._longest), {}
            if Rules in map(type, events):
                changes = {at: one.version for at, one in enumerate(events) if type(one) is Rules}
            for start, end in pairwise(sorted({0, *changes, len(raws)})):
                rules = self._next_rules(rules, changes.get(start), lines[start])
                some, read = raws[start:end], events[start:end]
                read = read if rules == RULES else under_rules(rules, some, read)
                yield Stretch(
                    some, read, [None] * len(some), lines[start:end], _NO_TIMES, rules=rules
                )

    def _next_rules(self, rules: int | None, stated: int | None, line: int) -> int:
        if stated and rules and stated < rules:
            raise StreamTsError(
                f"{self.name}, line {line}: rules {stated} cannot follow rules {rules}: "
                'put {"type": "rules", "version": 1} before every event, or leave it out'
            )
        return stated or rules or RULES

    def _unbroken(self, blocks: Iterable[_Block]) -> Iterator[_Block]:
        """The same lines, in blocks that are not empty and part no answer from its event."""
        raws: list[bytes] = []
        lines = np.empty(0, np.int64)
        for more, numbers in blocks:
            raws, lines = raws + more, np.concatenate([lines, numbers])
            if len(raws) > 2:
                last = decode_lines(raws[-1:], self._longest)[0]
                cut = len(raws) - (not getattr(last, "answer", False))
                yield raws[:cut], lines[:cut]
                raws, lines = raws[cut:], lines[cut:]
        if raws:
            yield raws, lines

    def _times(self, stretch: Stretch, before: int) -> Array:
        """Each line's time. One with no `ts` has that of the line before."""
        stamps = stretch.column("ts")
        if set(map(type, stamps)) == {float}:
            seconds = np.array(stamps)
            if seconds.min() >= 0 and seconds.max() < 1e11:
                return np.array(np.rint(seconds * 1000), np.int64)
        times = np.full(len(stamps), NONE)
        for index, stamp in enumerate(stamps):
            if stamp is not None:
                try:
                    before = time_ms(stamp)
                except Refused as refusal:
                    stretch.events[index] = refusal
            elif type(stretch.events[index]) is Refused:
                self._refuse_header(stretch.raws[index], stretch.lines[index])
            times[index] = before
        return times

    def _refuse_header(self, raw: bytes, line: int) -> None:
        if read_header(self.name, raw):
            raise StreamTsError(
                f"{self.name}, line {line}: an export's header must be the first line: "
                "replay each export by itself, with its lines in their own order"
            )

    def _sorted(self, blocks: Iterable[_Block]) -> Iterator[_Block]:
        rows = chain.from_iterable(
            zip(stretch.times.tolist(), stretch.lines.tolist(), stretch.raws, strict=True)
            for stretch in self._decoded(blocks)
        )
        for block in in_lists(sorted_on_disk(rows), _STRETCH_LINES):
            yield [raw for _, _, raw in block], np.array([line for _, line, _ in block])

    def _promised(self, stretches: Iterable[Stretch]) -> Iterator[Stretch]:
        """An export's stretches, as long as they keep the promises of its ticks."""
        promise = 0
        for stretch in stretches:
            if len(early := np.flatnonzero(stretch.times < promise)):
                raise StreamTsError(
                    f"{self.name}, line {stretch.lines[early[0]]}: its time is before a tick "
                    f"further up, at {moment(promise)}: keep an export's lines in their own order, "
                    "or remove its header to have them sorted by time"
                )
            promise = max(promise, stretch.ticks.get(None, 0))
            yield stretch


def _marked(stretches: Iterable[Stretch]) -> Iterator[Stretch]:
    """An adjust starts a stretch, so that it finds the losses that the ticks before it bring."""
    for stretch in stretches:
        if Adjust not in map(type, stretch.events):
            yield take_marked(stretch)
            continue
        cuts = [index for index, event in enumerate(stretch.events) if type(event) is Adjust]
        for start, end in pairwise(sorted({0, *cuts, len(stretch.events)})):
            yield take_marked(stretch.only(np.arange(start, end)))


def _without_first(blocks: Iterator[_Block]) -> Iterator[_Block]:
    raws, lines = next(block for block in blocks if block[0])
    return chain([(raws[1:], lines[1:])], blocks)
