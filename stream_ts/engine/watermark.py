"""How far time has safely passed for a partition, so that no reward inside its window is missed.

Every input partition's owner states its `Progress`. Each statement stays true for ever, whoever
made it, so late or repeated ones do no harm.
"""

from collections.abc import Iterable

import msgspec

VERSION = 1


class Progress(msgspec.Struct):
    """Every record of this input that Kafka took before `until` lies below `position`.

    All that those records have for partition p of the events topic lies below `ends[p]` there.
    """

    version: int
    topic: str
    partition: int
    position: int
    until: int
    ends: list[int]


class Promise:
    """A time that holds once reading has reached an offset.

    The oldest unmet offer is kept, so a reader that is always a little behind still moves on.
    """

    def __init__(self, time: int = 0) -> None:
        self._time = time
        self._waiting = (0, 0)

    def offer(self, time: int, offset: int, position: int) -> None:
        self.at(position)
        if offset <= position:
            self._time = max(self._time, time)
        elif self._waiting[0] <= position:
            self._waiting = offset, time

    def at(self, position: int) -> int:
        offset, time = self._waiting
        if offset <= position:
            self._time = max(self._time, time)
        return self._time


class Watermark:
    """The time before which one partition of the events topic has read all that is meant for it."""

    def __init__(self, partition: int) -> None:
        self._partition = partition
        self._inputs: dict[tuple[str, int], Promise] = {}

    def hear(self, progress: Progress, position: int) -> None:
        promise = self._inputs.setdefault((progress.topic, progress.partition), Promise())
        promise.offer(progress.until, progress.ends[self._partition], position)

    def at(self, position: int, inputs: Iterable[tuple[str, int]]) -> int:
        """0 until each of `inputs` has been heard from."""
        return min(self._inputs[one].at(position) if one in self._inputs else 0 for one in inputs)
