"""The latest rejects, for the console. Their events are left out, since they may be personal."""

import asyncio
from contextlib import suppress

import msgspec

from stream_ts.events.codec import UNREADABLE
from stream_ts.events.messages import Reject
from stream_ts.events.values import Name, text
from stream_ts.kafka.connection import Connection
from stream_ts.kafka.reading import last_records

_LISTED = 50
_MESSAGE_CHARS = 500


class Rejected(msgspec.Struct):
    """Why an event was refused. `time` is in epoch seconds."""

    time: float
    reason: str
    message: str
    experiment: str | None
    origin: dict[str, object]


class _Addressed(msgspec.Struct):
    experiment: Name


class LatestRejects:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._reading = asyncio.Lock()
        self._counted = 0
        self._latest: list[Rejected] = []

    async def as_of(self, counted: int) -> list[Rejected]:
        """Newest first. Kafka is read again only once the ledger has `counted` another number."""
        async with self._reading:
            if counted != self._counted:
                self._latest, self._counted = await asyncio.to_thread(self._read), counted
        return self._latest

    def _read(self) -> list[Rejected]:
        records = last_records(self._connection, self._connection.topics.rejects, _LISTED)
        latest = sorted(records, key=lambda record: record[0])[::-1][:_LISTED]
        return [_summary(time_ms, raw) for time_ms, raw in latest]


def _summary(time_ms: int, raw: bytes) -> Rejected:
    reject, experiment = msgspec.json.decode(raw, type=Reject), None
    with suppress(*UNREADABLE):
        experiment = text(msgspec.json.decode(reject.original or "", type=_Addressed).experiment)
    message = reject.message[:_MESSAGE_CHARS]
    return Rejected(time_ms / 1000, reject.reason, message, experiment, reject.origin)
