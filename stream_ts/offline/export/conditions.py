"""Settles `if_revision` for a partial log, whose replay cannot know the revisions that it names."""

from contextlib import suppress
from typing import Any

import msgspec

from stream_ts.engine.batch import Origin
from stream_ts.errors import Refused
from stream_ts.events.codec import UNREADABLE, encode
from stream_ts.events.messages import Reject
from stream_ts.kafka.reading import Reader


class Conditions:
    """Goes by the conflicts that one partition of the rejects topic has."""

    def __init__(self, reader: Reader, topic: str, partition: int) -> None:
        self._conflicts: dict[tuple[Any, ...], Refused] = {}
        for records in reader.records(topic, partition, reader.spans(topic)[partition]):
            for raw in records.values:
                if raw and b'"conflict"' in raw:
                    self._note(raw)

    def settle(self, batch: Any) -> None:
        """Make each conditional change a plain one, or else the refusal that it met."""
        for index, event in enumerate(batch.events):
            if getattr(event, "if_revision", None) is None:
                continue
            if refusal := self._conflicts.get(_place(batch.origin(index))):
                batch.events[index] = refusal
            else:
                event.if_revision = None
                batch.raws[index] = encode(event)

    def _note(self, raw: bytes) -> None:
        with suppress(*UNREADABLE):
            reject = msgspec.json.decode(raw, type=Reject)
            if reject.reason == "conflict":
                self._conflicts[_place(reject.origin)] = Refused(reject.reason, reject.message)


def _place(origin: Origin) -> tuple[Any, ...]:
    return origin.get("topic"), origin.get("partition"), origin.get("offset")
