"""Events that name an experiment or an arm that is not there yet.

On Kafka, the event that creates it may still be on its way from another partition. These wait
until the watermark shows that it is not, so whether they count depends only on times.
"""

from msgspec import Struct

from stream_ts import limits
from stream_ts.engine.batch import Batch, Origin
from stream_ts.errors import Refused
from stream_ts.events.codec import reject
from stream_ts.events.messages import Decision, Reject

REASONS = ("unknown_experiment", "unknown_arm", "unknown_goal")
# One producer's records can reach two partitions out of order by about this much.
GRACE_MS = 1000
_OVERHEAD_BYTES = 600


class ParkedEvent(Struct, array_like=True):
    time: int
    raw: bytes
    origin: Origin
    reason: str
    message: str
    logged: Decision | None


class Parked:
    def __init__(self, events: dict[str, list[ParkedEvent]]) -> None:
        self.events = events
        self.count = self._bytes = 0
        # Goes up whenever `events` changes.
        self.revision = 0
        for parked in events.values():
            self._tally(parked, 1)

    def add(self, experiment: str, event: ParkedEvent) -> bool:
        """False if there is no room."""
        if self._bytes > limits.PARKED_BYTES:
            return False
        self.events.setdefault(experiment, []).append(event)
        self._tally([event], 1)
        return True

    def release(self, experiment: str, time: int) -> Batch | None:
        """The events that settings which reached Kafka at `time` are in time for."""
        if not (taken := self._take(experiment, time, late=False)):
            return None
        raws, times = [event.raw for event in taken], [event.time for event in taken]
        batch = Batch.of(raws, lambda index: taken[index].origin, times)
        batch.logged = {index: event.logged for index, event in enumerate(taken) if event.logged}
        return batch

    def expire(self, watermark: int) -> list[Reject]:
        return [
            reject(Refused(event.reason, event.message), event.origin, event.raw)
            for experiment in list(self.events)
            for event in self._take(experiment, watermark, late=True)
        ]

    def _take(self, experiment: str, time: int, late: bool) -> list[ParkedEvent]:
        """Remove the events for which `time` is too late, or those for which it is not."""
        parked = self.events.get(experiment, [])
        taken = [event for event in parked if (time > event.time + GRACE_MS) == late]
        if taken:
            parked[:] = [event for event in parked if (time > event.time + GRACE_MS) != late]
            self._tally(taken, -1)
            if not parked:
                del self.events[experiment]
        return taken

    def _tally(self, events: list[ParkedEvent], sign: int) -> None:
        self.count += sign * len(events)
        self._bytes += sign * sum(len(event.raw) + _OVERHEAD_BYTES for event in events)
        self.revision += 1
