"""SQL that reads numbers and times as people write them.

Each function looks at the text in the table `cells`, settles the spelling for the whole file, and
returns an expression that is NULL for a cell that it cannot read. No user's text enters the SQL.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from stream_ts.errors import StreamTsError
from stream_ts.offline.tables.columns import Columns

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_POINT = r"[+-]?(\d*|[1-9]\d{0,2}(,\d{3})+)(\.\d*)?([eE][+-]?\d+)?%?"
_COMMA = r"[+-]?(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?([eE][+-]?\d+)?%?"
_NAMED_MONTHS = ["%d %b %y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y"]
_TWELVE_HOURS = ["%I:%M%p", "%I:%M:%S%p", "%I:%M:%S.%f%p"]
_CLOCK = r"[ T,]+(\d{1,2}:\d\d.*)$"
_SERIAL_DAYS = 36_526, 73_050  # The years 2000 to 2099, as spreadsheets count.
_SERIAL_EPOCH = 25_569
_LAST_MS = 10**14


def first_row(db: DuckDBPyConnection, query: str) -> Any:
    return db.execute(query).fetchone()


def _bare(column: str) -> str:
    """Without spaces and apostrophes, and with a plain minus sign."""
    return rf"regexp_replace(replace({column}, chr(8722), '-'), '[\pZ'']', '', 'g')"


def decimal_mark(db: DuckDBPyConnection, columns: Columns, usual: str | None) -> str | None:
    """The mark, or None if no number depends on it. `usual` settles a doubtful 1.234."""
    if columns.decimal:
        return columns.decimal
    points, commas, doubtful = first_row(
        db,
        f"""SELECT count_if(point AND NOT comma), count_if(comma AND NOT point),
                   arg_max(cell, cell LIKE '%,%') FILTER (point AND comma AND is_reward)
            FROM (SELECT *, regexp_full_match(cell, '{_POINT}') AS point,
                            regexp_full_match(cell, '{_COMMA}') AS comma
                  FROM (SELECT DISTINCT {_bare("reward")} AS cell, true AS is_reward FROM cells
                        UNION ALL SELECT DISTINCT {_bare("propensity")}, false FROM cells)
                  WHERE regexp_matches(cell, '[.,]'))""",
    )
    if points or commas:
        return "comma" if commas > points else "point"
    if doubtful and ("," in doubtful or not usual):
        raise StreamTsError(
            f"the reward {doubtful!r} could have a decimal mark or a thousands mark: "
            "say which with --decimal point or --decimal comma"
        )
    return None


def number(column: str, mark: str | None) -> str:
    cell = _bare(column)
    pattern, thousands = (_COMMA, ".") if mark == "comma" else (_POINT, ",")
    digits = f"replace({cell}, '{thousands}', '')" if mark else cell
    value = f"try_cast(rtrim(replace({digits}, ',', '.'), '%') AS DOUBLE)"
    return f"""CASE WHEN regexp_full_match({cell}, '{pattern}')
                    THEN {value} / if({column} LIKE '%\\%' ESCAPE '\\', 100, 1) END"""


def reward(mark: str | None) -> str:
    return f"""CASE WHEN lower(reward) IN ('true', 't', 'yes', 'y') THEN 1
                    WHEN lower(reward) IN ('false', 'f', 'no', 'n') THEN 0
                    ELSE {number("reward", mark)} END"""


def time_ms(db: DuckDBPyConnection, columns: Columns, notes: list[str]) -> str:
    """Epoch milliseconds. A time that names no zone is UTC."""
    count = "try_cast(replace(time, ',', '.') AS DOUBLE)"
    least, most, middle, numeric, compact = first_row(
        db,
        rf"""SELECT min({count}), max({count}), approx_quantile({count}, 0.5),
                    2 * count({count}) > count(time),
                    bool_and(regexp_full_match(time, '(19|20)\d\d[01]\d[0-3]\d(\d{{6}})?'))
             FROM cells""",
    )
    if compact:
        moment = "epoch_ms(try_strptime(time, ['%Y%m%d', '%Y%m%d%H%M%S']))"
    elif not numeric:
        moment = _written_time(_day_first(db, columns))
    elif _SERIAL_DAYS[0] <= least and most <= _SERIAL_DAYS[1]:
        notes.append("the times were read as a spreadsheet's day numbers")
        moment = f"round(({count} - {_SERIAL_EPOCH}) * 86400000)"
    else:
        per_second = next((unit for unit in (1, 1e3, 1e6) if (middle or 0) < 1e11 * unit), 1e9)
        moment = f"round({count} * {1000 / per_second})"
    return f"CASE WHEN {moment} BETWEEN 0 AND {_LAST_MS} THEN {moment}::BIGINT END"


def _day_first(db: DuckDBPyConnection, columns: Columns) -> bool:
    if columns.day_first is not None:
        return columns.day_first
    first, second, dotted, doubtful = first_row(
        db,
        r"""SELECT max(part.a::INT), max(part.b::INT), bool_and(part.mark = '.'),
                   arg_min(time, line) FILTER (part.a::INT != part.b::INT)
            FROM (SELECT line, time, regexp_extract(
                      time, '^(\d\d?)([-/.]) ?(\d\d?)[-/.]', ['a', 'mark', 'b']) AS part FROM cells)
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
    formats = [f"{order} %y", f"{order} %Y", "%Y %m %d", *_NAMED_MONTHS]
    date = rf"regexp_replace(upper(time), '^(MON|TUE|WED|THU|FRI|SAT|SUN)\w*|{_CLOCK}', '', 'g')"
    date = rf"try_strptime(trim(regexp_replace({date}, '[-/., ]+', ' ', 'g')), {formats})"
    clock = rf"regexp_replace(regexp_extract(upper(time), '{_CLOCK}', 1), '\pZ|UTC|GMT', '', 'g')"
    twelve_hours = f"strftime(try_strptime({clock}, {_TWELVE_HOURS}), '%H:%M:%S.%f')"
    seconds = rf"regexp_replace(replace({clock}, ',', '.'), '^(\d+:\d\d)([-+Z]|$)', '\1:00\2')"
    rebuilt = f"rtrim(strftime({date}, '%Y-%m-%d ') || coalesce({twelve_hours}, {seconds}))"
    iso = r"CASE WHEN regexp_matches(time, '^\d{4}-') THEN try_cast(time AS TIMESTAMPTZ) END"
    return f"epoch_ms(coalesce({iso}, try_cast({rebuilt} AS TIMESTAMPTZ)))"
