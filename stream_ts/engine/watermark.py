"""How far time has safely passed for a partition, so that no reward inside its window is missed.

Every input partition's owner states its `Progress`. Each statement stays true for ever, whoever
made it, so late or repeated ones do no harm.
"""

from collections.abc import Iterable, Mapping

import msgspec

from stream_ts.engine.routing import input_name

VERSION = 1


class Gap(msgspec.Struct):
    """A partition of the events topic asks an input's owner to route again from offset `start`.

    Having read to `position`, it has nothing of that input past `after`, though more was sent. It
    keeps its time at `until` meanwhile, so that the missing rewards still count.
    """

    topic: str
    partition: int
    start: int
    after: int
    position: int
    until: int


class Progress(msgspec.Struct, omit_defaults=True):
    """Every record of this input that Kafka took before `until` lies below `position`.

    All that those records have for partition p of the events topic lies below `ends[p]` there, and
    the last of it came from offset `sent[p]`.
    """

    version: int
    topic: str
    partition: int
    position: int
    until: int
    ends: list[int]
    sent: list[int] = []
    # The topic's id, and the last record's offset and checksum, show that the log is the same.
    topic_id: str | None = None
    last_record: tuple[int, int] | None = None
    # Offsets that an operator has had rejected unread.
    skipped: list[int] = []
    # After a restore: for each partition of each earlier install, the last offset that it counted.
    counted: list[list[int]] = []
    # For the events topic only. Offsets below `rules_from` count as in 0.2.0, which wrote None.
    rules_from: int | None = None
    # The offset up to which 0.2.0 wrote this partition of the decisions topic.
    adopted_below: int = 0
    gaps: list[Gap] = []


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
    """The time before which one partition of the events topic has read all that is meant for it.

    `received` is kept up to date by the caller, with the last offset taken from each input.
    """

    def __init__(self, partition: int, received: Mapping[str, int]) -> None:
        self.gaps: dict[tuple[str, int], Gap] = {}
        self._partition, self._received = partition, received
        # For each input: the latest statement that holds here, and the oldest not yet read up to.
        self._met: dict[tuple[str, int], Progress] = {}
        self._waiting: dict[tuple[str, int], Progress] = {}

    def hear(self, progress: Progress, position: int) -> None:
        place = progress.topic, progress.partition
        if (waiting := self._waiting.get(place)) and self._check(waiting, position):
            del self._waiting[place]
        if not self._check(progress, position):
            self._waiting.setdefault(place, progress)

    def at(self, inputs: Iterable[tuple[str, int]]) -> int:
        """0 until each of `inputs` has been heard from."""
        return min(self._met[one].until if one in self._met else 0 for one in inputs)

    def _check(self, progress: Progress, position: int) -> bool:
        """Take a statement as met, or note a gap. False if it is too early to tell."""
        if position < progress.ends[self._partition]:
            return False
        place = progress.topic, progress.partition
        met, last = self._met.get(place), self._received.get(input_name(*place), -1)
        if progress.sent and last < progress.sent[self._partition]:
            start = max(last + 1, met.position if met and met.sent else 0)
            self.gaps[place] = Gap(*place, start, last, position, met.until if met else 0)
        else:
            self.gaps.pop(place, None)
            if met is None or progress.until >= met.until:
                self._met[place] = progress
        return True
