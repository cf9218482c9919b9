"""The spellings that events may use for names, numbers, times and durations."""

import re
from datetime import UTC, datetime
from typing import Annotated

from msgspec import Meta

from stream_ts import limits
from stream_ts.errors import Refused

Name = Annotated[str, Meta(min_length=1, max_length=limits.NAME_CHARS)] | int | float
Id = Annotated[str, Meta(min_length=1, max_length=limits.ID_CHARS)] | int | float

_UNIT_SECONDS = {"ms": 0.001, "": 1, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_DURATION = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*(ms|s|m|h|d|w|)\s*", re.IGNORECASE)
_LONGEST_S = 3650 * 86_400
_LAST_EPOCH_S = 1e11
_TRUTH = {"true": 1.0, "false": 0.0}


def text(name: Name) -> str:
    """The one spelling of a name or id: 7, 7.0 and "7" are the same, "07" is another."""
    if isinstance(name, float) and name.is_integer():
        return str(int(name))
    return str(name)


def number(value: float | bool | str) -> float:
    """A reward's value, which may be quoted or a truth value."""
    try:
        return float(value)
    except ValueError:
        if (truth := _TRUTH.get(str(value).lower())) is None:
            raise Refused("bad_value", f"value must be a number, not {value!r:.60}") from None
        return truth


def duration_ms(duration: float | str, field: str = "duration") -> int:
    """Seconds, or text such as "90s", in milliseconds."""
    if isinstance(duration, str):
        match = _DURATION.fullmatch(duration)
        seconds = float(match[1]) * _UNIT_SECONDS[match[2].lower()] if match else 0
    else:
        seconds = duration
    if not 0.001 <= seconds <= _LONGEST_S:
        raise Refused(
            "bad_settings",
            f'{field} must be from 1ms to 3650d, in seconds or as text such as "90s", "10m", '
            f'"3h" or "7d", not {duration!r:.60}',
        )
    return round(seconds * 1000)


def time_ms(ts: float | str) -> int:
    """Epoch seconds or ISO 8601 (UTC unless it names a zone), in epoch milliseconds."""
    try:
        seconds = _parse_time(ts) if isinstance(ts, str) else ts
    except ValueError:
        seconds = -1
    if not 0 <= seconds < _LAST_EPOCH_S:
        raise Refused(
            "bad_time", f"ts must be epoch seconds (not milliseconds) or ISO 8601, not {ts!r:.60}"
        )
    return round(seconds * 1000)


def _parse_time(ts: str) -> float:
    if ts.replace(".", "", 1).isdigit():
        return float(ts)
    moment = datetime.fromisoformat(ts.strip().upper())
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
