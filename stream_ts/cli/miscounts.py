"""Finds the lines that would not count on Kafka as they do in their file."""

import asyncio
from functools import cached_property
from typing import Any

import msgspec

from stream_ts.errors import Refused, StreamTsError
from stream_ts.events.codec import decode
from stream_ts.events.messages import Decision, Experiment, Impression, Request, Reward, Rules
from stream_ts.events.values import text, time_ms
from stream_ts.kafka.connection import Connection
from stream_ts.offline.logs.format import read_header

_REMEMBERED = 2_000_000  # Ids and users.
_TELLING_FIELDS = b'"ts"', b'"arms"', b'"answer"', b'"export"', b'"rules"'
_AS_TRAFFIC = "To play it as new traffic, with other counts, give --speed (inf for all at once)"


class _Marked(msgspec.Struct):
    """An export marks the decisions that its workers made."""

    answer: Any = False


def is_answer(event: object, line: bytes) -> bool:
    return isinstance(event, Decision) and msgspec.json.decode(line, type=_Marked).answer is True


class Miscounts:
    """On Kafka an event's time is when it arrives, and a worker answers each request afresh."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._windows: dict[str, int] = {}
        self._times: dict[int, int] = {}  # By a hash of the experiment and the id or user.

    def check(self, number: int, line: bytes) -> None:
        """Give it every line, in order. Raises for one that would miscount."""
        if number == 1 and line.startswith(b"stream_ts backup "):
            raise StreamTsError("it is a backup, not events: use `stream-ts restore`")
        if not any(map(line.__contains__, _TELLING_FIELDS)):
            return
        event = decode(line)
        is_header = isinstance(event, Refused) and read_header(f"line {number}", line)
        if is_header or isinstance(event, Rules) or is_answer(event, line):
            raise StreamTsError(
                f"line {number} is from an export. Sent again, its requests would get new arms and "
                "its times would be lost, so the counts would be wrong. To move an install, use "
                f"`stream-ts backup` and `stream-ts restore`. {_AS_TRAFFIC}"
            )
        if isinstance(event, Experiment):
            self._windows[text(event.experiment)] = event.window_ms()
        elif isinstance(event, Request | Decision | Impression | Reward) and self._is_late(event):
            raise StreamTsError(
                f"line {number} has a ts that is a window or more from an earlier line's with its "
                "id or user. Kafka goes by the time of arrival, so it would count as inside that "
                f"window. To count the file by its own times, use `stream-ts replay`. {_AS_TRAFFIC}"
            )

    def _is_late(self, event: Request | Decision | Impression | Reward) -> bool:
        if event.ts is None:
            return False
        try:
            now, name = time_ms(event.ts), text(event.experiment)
        except Refused:  # On Kafka, an unreadable ts does no harm.
            return False
        user = getattr(event, "user", None)
        by_user = hash((name, "user", text(user))) if user is not None else 0
        room = len(self._times) < _REMEMBERED
        if event.id is None:
            then = self._times.get(by_user, now)
        else:
            by_id = hash((name, "id", text(event.id)))
            then = self._times.setdefault(by_id, now) if room else self._times.get(by_id, now)
            if by_user and not isinstance(event, Reward) and (room or by_user in self._times):
                self._times[by_user] = now
        if then == now:
            return False
        window = self._windows.get(name) or self._live_windows.get(name)
        return window is not None and abs(now - then) >= window

    @cached_property
    def _live_windows(self) -> dict[str, int]:
        from stream_ts.kafka.feed import ModelFeed  # Slow to import, and seldom needed.

        async def read() -> dict[str, int]:
            async with ModelFeed(self._connection) as feed:
                return {name: model.settings.window_ms() for name, model in feed.models.items()}

        return asyncio.run(read())
