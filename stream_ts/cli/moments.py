"""Times and periods on the command line."""

from typing import Any

import click

from stream_ts.errors import Refused
from stream_ts.events.values import time_ms


class _Moment(click.ParamType):
    name = "time"

    def convert(self, value: Any, param: Any, ctx: Any) -> int:
        try:
            return time_ms(value.strip())
        except Refused:
            self.fail(
                f"{value!r} is no time: expected epoch seconds, or ISO 8601 such as 2025-03-01, "
                "2025-03-01T14:30 (UTC) or 2025-03-01T14:30+01:00"
            )


class _Period(click.ParamType):
    name = "from..to"

    def convert(self, value: Any, param: Any, ctx: Any) -> tuple[int, int]:
        if len(ends := value.split("..")) != 2:
            self.fail(f"{value!r} is no period: expected two times with '..' between them")
        start, end = (MOMENT.convert(each, param, ctx) for each in ends)
        if start >= end:
            self.fail(f"{value!r} must end after it starts")
        return start, end


# Both give epoch milliseconds.
MOMENT, PERIOD = _Moment(), _Period()
