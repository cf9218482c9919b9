"""Read events from a user's own topics, in the user's own JSON shape."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, Literal

import msgspec

from stream_ts import limits
from stream_ts.errors import Refused
from stream_ts.events.codec import UNREADABLE, encode, too_large
from stream_ts.events.messages import Click, Decision, Impression, Request, Reward
from stream_ts.events.values import text, time_ms

_TYPES = {kind.__name__.lower(): kind for kind in (Request, Decision, Impression, Reward, Click)}
# A record that lacks one of these is refused: left out, `value` would be a win.
_NEEDED = ("experiment", "id", "value")


class Source(msgspec.Struct, forbid_unknown_fields=True, dict=True):
    """One [sources.NAME] table.

    `fields` gives the dotted path of each event field, and `constants` the value of others. Only
    records that match all of `where`, and are no older than `since`, are read.
    """

    topic: str
    type: Literal["request", "decision", "impression", "reward", "click"]
    fields: dict[str, str] = {}
    constants: dict[str, Any] = {}
    where: dict[str, str | int | float | bool] = {}
    since: Any = 0

    def __post_init__(self) -> None:
        known = [field for field in msgspec.structs.fields(_TYPES[self.type]) if field.name != "ts"]
        names, given = [field.name for field in known], [*self.fields, *self.constants]
        for name in given:
            if name not in names:
                raise ValueError(f"a {self.type} has no field {name!r}: it has {', '.join(names)}")
            if given.count(name) > 1:
                raise ValueError(f"{name!r} is in both fields and constants")
        for field in known:
            if field.required and field.name not in given:
                raise ValueError(f"a {self.type} needs {field.name!r} in fields or constants")
        self.since_ms  # noqa: B018

    @cached_property
    def since_ms(self) -> int:
        return time_ms(self.since if isinstance(self.since, int | float) else str(self.since))

    def matches(self, record: Any) -> bool:
        return all(
            (found := _at(record, path)) is not None and text(found) == text(wanted)
            for path, wanted in self.where.items()
        )

    def event(self, record: Any) -> dict[str, Any] | Refused:
        event = {"type": self.type, **self.constants}
        for name, path in self.fields.items():
            if (found := _at(record, path)) is not None:
                event[name] = found
            elif name in _NEEDED:
                return Refused("missing_field", f"the record has no {path!r} to take {name} from")
        return event


def _at(record: Any, path: str) -> Any:
    """What a dotted path leads to, or None. A number indexes a list; a key may itself have dots."""
    if type(record) is dict and path in record:
        return record[path]
    for step in path.split("."):
        if type(record) is dict:
            record = record.get(step)
        elif type(record) is list and step.isdecimal() and int(step) < len(record):
            record = record[int(step)]
        else:
            return None
    return record


def translate(
    sources: list[Source], raw: bytes | None, time: int
) -> Iterator[tuple[str, bytes] | Refused]:
    """For each source that takes a record: its event's experiment and bytes, or why it has none."""
    sources = [source for source in sources if time >= source.since_ms]
    if not sources:
        return
    try:
        record = msgspec.json.decode(raw or b"")
        for source in sources:
            if source.matches(record):
                event = source.event(record)
                if isinstance(event, Refused):
                    yield event
                elif len(encoded := encode(event)) > limits.EVENT_BYTES:
                    yield too_large(encoded)
                else:
                    yield text(event["experiment"]), encoded
    except UNREADABLE as error:
        yield Refused("bad_json", str(error))
