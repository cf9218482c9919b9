"""Reads a table of impressions as a log: each row is a decision, paid at once or never."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
import numpy as np

from stream_ts.errors import StreamTsError
from stream_ts.events.messages import Decision, Experiment, Reward, Slot
from stream_ts.offline.files import unreported
from stream_ts.offline.logs.stretch import Stretch
from stream_ts.offline.tables.table import Impressions, Table

_WINDOW_MS = 1000


class TableLog:
    """Rows that name no experiment belong to `experiment`. Rows with one id can be a slate."""

    header = None

    def __init__(self, table: Table, name: str, experiment: str) -> None:
        if table.smallest_reward < 0:
            raise StreamTsError(
                f"{name} has rewards as low as {table.smallest_reward:g}, and an experiment counts "
                "only rewards of 0 or more: shift the column, or name another with --reward"
            )
        self.name, self._table, self._experiment = name, table, experiment
        self.progress: Callable[[float], None] = unreported
        reward = "fraction" if table.largest_reward <= 1 else "amount"
        if reward == "amount":
            table.notes.append(f"rewards reach {table.largest_reward:g}, so they count as amounts")
        shared = {
            "window": _WINDOW_MS / 1000,
            "reward": "binary" if table.whole_rewards else reward,
        }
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

    def stretches(self) -> Iterator[Stretch]:
        done, settings = 0, self._settings
        for chunk in self._table.chunks():
            # Without times, a row comes a millisecond after the last, so that windows still close.
            count = len(chunk.line)
            times = chunk.time if chunk.time[0] >= 0 else np.arange(done, done + count)
            events: list[Any] = list(settings)
            rows = [0] * len(events)
            for row, event in self._events(chunk):
                rows.append(row)
                events.append(event)
            stretch = Stretch(
                [b""] * len(events), events, [None] * len(events), chunk.line[rows], times[rows]
            )
            done, settings = done + count, []
            if done == self._table.rows:
                stretch.ticks[None] = int(times[-1]) + _WINDOW_MS
            self.progress(done / self._table.rows)
            yield stretch

    def _events(self, chunk: Impressions) -> Iterator[tuple[int, Decision | Reward]]:
        arms, rewards, lines = chunk.arm.tolist(), chunk.reward.tolist(), chunk.line.tolist()
        names, segments = chunk.experiment.tolist(), chunk.segment.tolist()
        for rows in _showings(chunk):
            first = rows[0]
            name, id = names[first] or self._experiment, str(lines[first])
            slate = [Slot(arms[row]) for row in rows] if len(rows) > 1 else None
            yield min(rows), Decision(name, id, arms[first], None, slate, segments[first])
            for row in rows:
                if rewards[row]:
                    yield min(rows), Reward(name, id, arms[row], rewards[row])


def _showings(chunk: Impressions) -> list[list[int]]:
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
