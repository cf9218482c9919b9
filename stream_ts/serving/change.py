"""The one way to change an install: send the events, wait for the workers, and hear their word."""

import asyncio
import getpass
import time
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import suppress
from functools import partial

from stream_ts.engine.routing import home_of
from stream_ts.errors import Refused, StreamTsError
from stream_ts.events.codec import encode
from stream_ts.events.messages import Adjust, Delete, Experiment, Forget, Reset
from stream_ts.events.settings import Settings
from stream_ts.events.values import text
from stream_ts.kafka.admin import has_workers
from stream_ts.kafka.catch_up import reach_ends
from stream_ts.kafka.connection import Connection
from stream_ts.kafka.feed import ModelFeed
from stream_ts.kafka.reading import end_offsets, rejects_since
from stream_ts.kafka.sending import sender
from stream_ts.model.model import Model

Change = Experiment | Reset | Delete | Forget | Adjust


def local_author() -> str | None:
    """Who runs this command, for the log of changes."""
    with suppress(KeyError, OSError):  # A container's user may have no name.
        return getpass.getuser()
    return None


def make_changes(
    connection: Connection, changes: Sequence[Change], wait_s: float
) -> dict[str, Model]:
    """`Changer.make`, for a command. Returns the models as they were before."""

    async def make() -> dict[str, Model]:
        async with ModelFeed(connection) as feed:
            before = feed.models
            await Changer(connection, feed, partial(feed.poll, 0.2)).make(changes, wait_s)
            return before

    return asyncio.run(make())


class Changer:
    """`pause` waits a moment, during which the feed must be polled."""

    def __init__(
        self, connection: Connection, feed: ModelFeed, pause: Callable[[], Awaitable[None]]
    ) -> None:
        self._connection, self._feed, self._pause = connection, feed, pause

    async def make(self, changes: Sequence[Change], wait_s: float) -> None:
        """Return once the feed's models have every change. Raises `Refused` if a worker refused."""
        sent = {encode(change): text(change.experiment) for change in changes}
        rejected = self._feed.ledger()["rejected"]
        starts = await asyncio.to_thread(self._send, sent)
        if lacking := await self.catch_up(sent.values(), wait_s):
            raise await asyncio.to_thread(self._still_waiting, lacking, wait_s)
        refusals = []
        if self._feed.ledger()["rejected"] != rejected:
            refusals = await asyncio.to_thread(self._refusals, sent, starts)
        if refusals := refusals or self._overwritten(changes):
            listed = "".join(f"\n  {refusal}" for refusal in dict.fromkeys(map(str, refusals)))
            conflict = all(refusal.reason == "conflict" for refusal in refusals)
            others = " (any others were)" if len(changes) > 1 else ""
            raise Refused(
                "conflict" if conflict else "not_applied",
                f"these changes were not applied{others}:{listed}",
            )

    async def catch_up(self, names: Collection[str], wait_s: float) -> int:
        """Wait for these experiments' models to hold all that has been sent to their partitions.

        Returns how many records they still lack.
        """
        homes = {home_of(name, self._feed.partition_count) for name in names}
        deadline = time.monotonic() + wait_s
        return await reach_ends(self._connection, self._feed, self._pause, deadline, homes)

    def _send(self, sent: dict[bytes, str]) -> list[int]:
        """Returns the offsets from which any rejects of these events will be."""
        starts = end_offsets(self._connection, self._connection.topics.rejects)
        with sender(self._connection, self._feed.partition_count) as send:
            send((name, raw) for raw, name in sent.items())
        return starts

    def _still_waiting(self, lacking: int, waited_s: float) -> StreamTsError:
        cause = "no worker is running: start one with `stream-ts worker`"
        if has_workers(self._connection):
            cause = f"the workers are {lacking:,} records behind: watch `stream-ts status`"
        return StreamTsError(
            "the change is in Kafka and will take effect when a worker reaches it, "
            f"but after {waited_s:g} s {cause}"
        )

    def _refusals(self, sent: dict[bytes, str], starts: list[int]) -> list[Refused]:
        return [
            Refused(reject.reason, f"{name!r}: {reject.message}")
            for reject in rejects_since(self._connection, starts)
            if (name := sent.get((reject.original or "").encode()))
        ]

    def _overwritten(self, changes: Sequence[Change]) -> list[Refused]:
        """Settings that were sent whatever the revision, and are not the ones in force."""
        return [
            Refused(
                "not_applied", f"{change.experiment!r}: someone else changed it just afterwards"
            )
            for change in changes
            if isinstance(change, Experiment)
            and change.if_revision is None
            and not _is_live(change, self._feed.models.get(text(change.experiment)))
        ]


def _is_live(settings: Settings, model: Model | None) -> bool:
    fields = Settings.__struct_fields__
    return bool(model and all(getattr(model.settings, f) == getattr(settings, f) for f in fields))
