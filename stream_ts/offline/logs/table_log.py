"""Reads a table as a log. A row is a decision that is paid at once or never, or else sums."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import count, groupby
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from stream_ts.errors import StreamTsError
from stream_ts.events.messages import Adjust, Decision, Experiment, Reward, Slot
from stream_ts.offline.files import unreported
from stream_ts.offline.logs.stretch import Stretch
from stream_ts.offline.tables.changes import Sum, changes_of, sums_of
from stream_ts.offline.tables.context import Context
from stream_ts.offline.tables.table import Rows, Table

_WINDOW_MS = 1000
_DAY_MS = 86_400_000
_STRETCH_EVENTS = 100_000
_MOST_WEIGHT = 1000

# An event, its line and its time.
_Item = tuple[Any, int, int]


class TableLog:
    """Rows that name no experiment belong to `experiment`. Rows with one id can be a slate.

    `left_out` counts the tries in sums that fell inside the periods given to `leave_out`.
    """

    header = None

    def __init__(self, table: Table, name: str, experiment: str, contextual: bool = False) -> None:
        if table.smallest_reward < 0:
            raise StreamTsError(
                f"{name} has rewards as low as {table.smallest_reward:g}, and an experiment counts "
                "only rewards of 0 or more: shift the column, or name another with --reward"
            )
        if table.largest_weight > _MOST_WEIGHT + 1:
            raise StreamTsError(
                f"{name} has a line that stands for {table.largest_weight:,.0f} decisions: the "
                f"limit is {_MOST_WEIGHT:,}, a pdrop of 0.999"
            )
        self.name, self.table, self._experiment = name, table, experiment
        self.progress: Callable[[float], None] = unreported
        self.left_out = 0
        self._periods: Sequence[tuple[int, int]] = ()
        self._contextual = contextual
        self._owed = defaultdict[Any, float](float)
        if table.kind == "amount":
            table.notes.append("the rewards count as amounts")
        shared: dict[str, Any] = {"window": _WINDOW_MS / 1000, "reward": table.kind}
        if contextual:
            shared["learner"] = "contextual"
        try:
            self._settings = [
                msgspec.convert(
                    shared | {"experiment": own or experiment, "arms": arms}, Experiment
                )
                for own, arms in table.arms.items()
            ]
        except msgspec.ValidationError as error:
            raise StreamTsError(
                f"{name} does not fit an experiment ({error}): check --arm and --experiment-column"
            ) from None

    def leave_out(self, periods: Sequence[tuple[int, int]]) -> None:
        """Only sums are left out here. Decisions are left out as those of any log are."""
        if periods and not self.table.has_times:
            raise StreamTsError(f"--without needs the times of {self.name}: name them with --time")
        if not self.table.has_clock and any(end % _DAY_MS for one in periods for end in one):
            raise StreamTsError(
                f"{self.name} has only dates, so --without cannot take part of a day: give whole "
                "days, or name the hour's column too, as in --time date+hour"
            )
        self._periods = periods

    def stretches(self) -> Iterator[Stretch]:
        items: list[_Item] = []
        for item in self._adjustments() if self.table.are_sums else self._decisions():
            if not items:
                items = [(settings, item[1], item[2]) for settings in self._settings]
            elif len(items) >= _STRETCH_EVENTS:
                yield _stretch(items)
                items = []
            items.append(item)
        last = _stretch(items or [(settings, 0, 0) for settings in self._settings])
        last.ticks[None] = int(last.times[-1]) + _WINDOW_MS
        yield last

    def _adjustments(self) -> Iterator[_Item]:
        """One event for each time and experiment."""
        every = sums_of(self.table.chunks())
        sums = [one for one in every if not self._is_left_out(one.time)]
        self.left_out = round(sum(one.tries for one in every) - sum(one.tries for one in sums))
        sums.sort(key=lambda one: (one.time, one.experiment or ""))
        changes = changes_of(sums)
        for (time, name), group in groupby(sums, attrgetter("time", "experiment")):
            rows: list[Sum] = list(group)
            ts = None if time < 0 else time / 1000
            event = Adjust(
                name or self._experiment, f"sums:{time}", [next(changes) for _ in rows], ts
            )
            yield event, rows[0].line, max(time, 0)

    def _is_left_out(self, time: int) -> bool:
        return any(start <= time < end for start, end in self._periods)

    def _decisions(self) -> Iterator[_Item]:
        done, ids = 0, map(str, count())
        for chunk in self.table.chunks():
            rewards, lines, arms = chunk.reward.tolist(), chunk.line.tolist(), chunk.arm.tolist()
            # Without times, a row comes a millisecond after the last, so that windows still close.
            times = chunk.time.tolist() if self.table.has_times else range(done, done + len(lines))
            for rows in self._copies(chunk):
                decision, first = self._decision(chunk, rows, next(ids)), min(rows)
                yield decision, lines[first], times[first]
                for row in rows:
                    if rewards[row]:
                        reward = Reward(decision.experiment, decision.id, arms[row], rewards[row])
                        yield reward, lines[first], times[first]
            done += len(lines)
            self.progress(done / self.table.rows)

    def _copies(self, chunk: Rows) -> Iterator[list[int]]:
        """A row of a sampled log is repeated for those that it stands for."""
        if self.table.largest_weight == 1:
            yield from _showings(chunk)
            return
        for row, weight in enumerate(chunk.weight.tolist()):
            key = chunk.arm[row], chunk.reward[row] > 0
            copies = round(self._owed[key] + weight)
            self._owed[key] += weight - copies
            yield from [[row]] * copies

    def _decision(self, chunk: Rows, rows: list[int], id: str) -> Decision:
        first, name = rows[0], chunk.experiment[rows[0]] or self._experiment
        slate = [Slot(chunk.arm[row]) for row in rows] if len(rows) > 1 else None
        decision = Decision(name, id, chunk.arm[first], None, slate, chunk.segment[first])
        if self._contextual:
            context = Context.of(chunk.context[first])
            decision.features = context.features
            decision.candidates = context.candidates_for(chunk.arm[rows].tolist())
        return decision


def _stretch(items: list[_Item]) -> Stretch:
    events, lines, times = zip(*items, strict=True)
    size = len(events)
    return Stretch([b""] * size, list(events), [None] * size, np.array(lines), np.array(times))


def _showings(chunk: Rows) -> list[list[int]]:
    """The rows of each decision, by position. Rows that make no whole slate stand alone."""
    if not chunk.position.any():
        return [[row] for row in range(len(chunk.line))]
    positions, arms = chunk.position.tolist(), chunk.arm.tolist()
    by_id: dict[Any, list[int]] = defaultdict(list)
    for row, key in enumerate(zip(chunk.id, chunk.experiment, chunk.segment, strict=True)):
        by_id[row if key[0] is None else key].append(row)
    showings = []
    for rows in by_id.values():
        rows.sort(key=positions.__getitem__)
        is_whole = [positions[row] for row in rows] == list(range(len({arms[row] for row in rows})))
        showings += [rows] if is_whole else [[row] for row in rows]
    return sorted(showings, key=min)
