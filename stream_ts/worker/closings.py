"""When windows may close in a stretch of the events topic that is being counted again.

The watermarks of the first reading are gone. Without them, every window would stay open to the end
of the log, and a repair would come before the losses that it takes out. A routed event can land far
behind its time, so a time is safe only once all later records have been seen.
"""

from collections import deque
from collections.abc import Iterable

from stream_ts.engine.routing import BACKUP, PREFIX, Records, Routed, receive
from stream_ts.engine.shard import Shard
from stream_ts.engine.watermark import Progress, Watermark
from stream_ts.errors import StreamTsError

_REPAIR = b'"adjust"'
# Windows get a chance to close after this many events, and before each repair.
_BLOCK_EVENTS = 8192


class Closings:
    """`add` every record from the shard's position up to `end`, then `take`."""

    def __init__(self, shard: Shard, heard: Iterable[Progress]) -> None:
        self._router, self._heard = shard.router, list(heard)
        self.end = max(progress.ends[self._router.partition] for progress in self._heard)
        self._received = dict(shard.received)
        # Each block's first offset, and the earliest time in it.
        self._blocks: list[list[int]] = []
        self._room = 0
        self._is_restored, self._is_rebuild = False, not shard.engine.read

    def add(self, records: Records) -> None:
        for offset, time, raw in zip(records.offsets, records.times, records.values, strict=True):
            events = [raw or b""]
            if events[0].startswith(PREFIX):
                routed = receive(events[0], time, self._received)
                if isinstance(routed, Routed):
                    self._is_restored |= routed.topic == BACKUP and not routed.events
                    events, time = routed.events, min(routed.times, default=time)
            if self._room <= 0 or _REPAIR in b"".join(events):
                self._blocks.append([offset, time])
                self._room = _BLOCK_EVENTS
            self._room -= len(events)
            if time < self._blocks[-1][1]:
                self._blocks[-1][1] = time

    def take(self) -> deque[tuple[int, int]]:
        """Offsets in order, each with a time before which no event is still to come."""
        if self._is_restored and self._is_rebuild:
            raise StreamTsError(
                f"topic {self._router.topic} partition {self._router.partition} has no checkpoint, "
                "and its counts began in a backup, so its events cannot rebuild them: restore "
                "a backup again, under another --name"
            )
        watermark = Watermark(self._router.partition, self._received)
        for progress in self._heard:
            watermark.hear(progress, self.end)
        safe = watermark.at((progress.topic, progress.partition) for progress in self._heard)
        closings: deque[tuple[int, int]] = deque()
        for offset, earliest in reversed(self._blocks):
            closings.appendleft((offset, safe := min(safe, earliest)))
        return closings
