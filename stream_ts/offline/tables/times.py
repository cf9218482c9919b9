"""Find a table's time, which may be spread over columns, and read it as people write it."""

import time
from collections.abc import Iterator

from stream_ts.errors import StreamTsError
from stream_ts.offline.tables import names
from stream_ts.offline.tables.column import Column
from stream_ts.offline.tables.roles import Roles
from stream_ts.offline.tables.sheet import Sheet

_NAMED_MONTHS = ["%d %b %y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%b %Y", "%B %Y"]
_TWELVE_HOURS = ["%I:%M%p", "%I:%M:%S%p", "%I:%M:%S.%f%p"]
_CLOCK = r"[ T,]+(\d{1,2}:\d\d.*)$"
_SERIAL_EPOCH = 25_569
_LAST_MS = 10**14
# Digits alone are a time only if most fall between the year 2000 and two years from now.
_FIRST_MS, _AHEAD_MS = 946_684_800_000, 2 * 365 * 86_400_000
_COMPACT = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_NUMBER = "try_cast(replace(time, ',', '.') AS DOUBLE)"


def find_time(sheet: Sheet, roles: Roles) -> str:
    """Settles the role, and gives SQL for epoch milliseconds from `time`, the text of its cells."""
    if "time" in roles:
        if not (moment := _reading(sheet, roles)):
            raise StreamTsError(
                f"{roles['time'].name!r} holds no times: found {roles['time'].sample[0]!r:.60}, "
                "expected dates, or epoch times since the year 2000"
            )
        return moment
    for columns in _candidates(roles) if roles.is_open("time") else ():
        roles.take("time", *columns)
        if moment := _reading(sheet, roles):
            roles.take("time", *columns, *_clock(roles))
            return _reading(sheet, roles) or moment
        roles.release("time")
    return "NULL::BIGINT"


def time_cell(roles: Roles) -> str:
    """SQL for one text from the time's columns: a date or its three parts, and then its clock."""
    cells = [column.cell for column in roles.taken["time"]]
    columns, parts = roles.taken["time"], 1
    if len(columns) > 2 and columns[0].mostly(r"\d{4}"):
        parts = 3
    date = f"nullif(concat_ws('-', {', '.join(cells[:parts])}), '')"
    if len(cells) == parts:
        return date
    clock = f"concat_ws(':', {', '.join(cells[parts:])})"
    clock = rf"regexp_replace(regexp_replace({clock}, ' +- .*', ''), ':(\d)\b', ':0\1', 'g')"
    clock = rf"regexp_replace({clock}, '(?i)^(\d\d?)(\.0)?( ?[AP]M)?$', '\1:00\3')"
    date = rf"regexp_replace({date}, '^(\d{{4}})(\d\d)(\d\d)$', '\1-\2-\3')"
    return rf"trim(regexp_replace({date}, '[ T]00:00(:00)?$', '') || ' ' || {clock})"


def _candidates(roles: Roles) -> Iterator[list[Column]]:
    """A column with gaps, such as the time of a purchase, needs a usual name."""

    def is_whole(column: Column) -> bool:
        if roles.are_sums() and names.is_stamp(column.name):
            return False
        gaps = len(column.sample) - len(column.filled)
        return names.is_usual("time", column.name) or gaps <= roles.are_sums()  # One for a total.

    named = roles.ranked("time", is_whole)
    dates = [column for column in roles.free if column.is_date and is_whole(column)]
    yield from ([column] for column in dict.fromkeys(named + dates))
    by_key = {names.key(column.name): column for column in roles.free}
    if by_key.keys() >= {"year", "month", "day"}:
        yield [by_key["year"], by_key["month"], by_key["day"]]


def _clock(roles: Roles) -> list[Column]:
    """The columns that say when in the day, if the time so far is only a date."""
    if not all(column.mostly(r"[^:]*([ T]00:00(:00)?)?") for column in roles.taken["time"]):
        return []
    if roles["time"].mostly(r"\d{9,}.*|\d{5}[.,]\d+"):
        return []
    parts = {
        unit: [c for c in roles.free if names.words(c.name) in _spellings(unit) and c.filled]
        for unit in ("time", "hour", "minute", "second")
    }
    if clocks := [column for column in parts["time"] + parts["hour"] if column.is_clock]:
        return clocks[:1]
    found: list[Column] = []
    for unit in ("hour", "minute", "second"):
        pattern = r"([01]?\d|2[0-3])(\.0)?" if unit == "hour" else r"[0-5]?\d"
        options = parts[unit] + (parts["time"] if unit == "hour" else [])
        if not (fitting := [column for column in options if column.mostly(pattern)]):
            break
        found.append(fitting[0])
    return found


def _spellings(unit: str) -> list[tuple[str, ...]]:
    short = {"time": "timestamp", "hour": "hr", "minute": "min", "second": "sec"}[unit]
    return [(unit,), (short,), (unit, "of", "day"), (unit, "of", "the", "day"), ("event", unit)]


def _reading(sheet: Sheet, roles: Roles) -> str | None:
    """SQL that reads most of the cells as plausible times, if there is any. UTC unless they say."""
    sheet.db.execute(
        f"""CREATE OR REPLACE TABLE times AS SELECT time, min(line) AS line
            FROM (SELECT {time_cell(roles)} AS time, line FROM sheet)
            WHERE time IS NOT NULL GROUP BY time"""
    )
    numeric, digits = sheet.first(
        f"SELECT 2 * count({_NUMBER}) > count(*), mode(length(time)) FROM times"
    )
    first, last = 0, _LAST_MS
    if numeric:
        moments = list(_numeric_times(digits, roles["time"].name))
        first, last = _FIRST_MS, round(time.time() * 1000) + _AHEAD_MS
    else:
        given = roles.given.day_first
        moments = [_written_time(_day_first(sheet) if given is None else given)]
    fits = (f"avg(coalesce({one} BETWEEN {first} AND {last}, false)::INT)" for one in moments)
    shares = sheet.first(
        f"SELECT {', '.join(fits)} FROM (FROM times ORDER BY hash(time) LIMIT 999)"
    )
    share, moment = max(zip(shares, moments, strict=True), key=lambda pair: pair[0] or 0)
    if (share or 0) < 0.5:
        return None
    return f"CASE WHEN {moment} BETWEEN {first} AND {_LAST_MS} THEN {moment}::BIGINT END"


def _numeric_times(digits: int, name: str) -> Iterator[str]:
    """The ways to read a number as a time, the likeliest first."""
    formats = [_COMPACT[digits]] if digits in _COMPACT else []
    if digits == 8:  # Avazu's hours have two digits for the year.
        formats.insert(0 if "hour" in names.words(name) else 1, "%y%m%d%H")
    for one in formats:
        yield f"epoch_ms(try_strptime(time, '{one}'))"
    for per_ms in (1e-3, 1, 1e3, 1e6):
        yield f"round({_NUMBER} / {per_ms})"
    if names.is_usual("time", name) or {"date", "day"} & {*names.words(name)}:
        yield f"round(({_NUMBER} - {_SERIAL_EPOCH}) * 86400000)"  # A spreadsheet's day number.


def _day_first(sheet: Sheet) -> bool:
    first, second, dotted, doubtful = sheet.first(
        r"""SELECT max(part.a::INT), max(part.b::INT), bool_and(part.mark = '.'),
                   arg_min(time, line) FILTER (part.a::INT != part.b::INT)
            FROM (SELECT line, time, regexp_extract(
                      time, '^(\d\d?)([-/.]) ?(\d\d?)[-/.]', ['a', 'mark', 'b']) AS part FROM times)
            WHERE part.a != ''""",
    )
    if doubtful and max(first, second) <= 12 and not dotted:
        raise StreamTsError(
            f"the time {doubtful!r:.60} could have its day or its month first: "
            "say which with --day-first or --month-first"
        )
    return not doubtful or second <= 12


def _written_time(day_first: bool) -> str:
    order = "%d %m" if day_first else "%m %d"
    formats = [f"{order} %y", f"{order} %Y", "%Y %m %d", *_NAMED_MONTHS, "%Y %b %d"]
    date = rf"regexp_replace(upper(time), '^(MON|TUE|WED|THU|FRI|SAT|SUN)\w*|{_CLOCK}', '', 'g')"
    date = rf"regexp_replace({date}, '^(\d{{4}}-\d\d)$', '\1-01')"
    date = rf"try_strptime(trim(regexp_replace({date}, '[-/., ]+', ' ', 'g')), {formats})"
    clock = rf"regexp_replace(regexp_extract(upper(time), '{_CLOCK}', 1), '\pZ|UTC|GMT', '', 'g')"
    twelve_hours = f"strftime(try_strptime({clock}, {_TWELVE_HOURS}), '%H:%M:%S.%f')"
    seconds = rf"regexp_replace(replace({clock}, ',', '.'), '^(\d+:\d\d)([-+Z]|$)', '\1:00\2')"
    rebuilt = f"rtrim(strftime({date}, '%Y-%m-%d ') || coalesce({twelve_hours}, {seconds}))"
    iso = r"CASE WHEN regexp_matches(time, '^\d{4}-') THEN try_cast(time AS TIMESTAMPTZ) END"
    return f"epoch_ms(coalesce({iso}, try_cast({rebuilt} AS TIMESTAMPTZ)))"
