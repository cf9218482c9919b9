"""SQL that reads numbers as people write them.

The spelling is settled for the whole file, from the text in the table `cells`. Each expression is
NULL for a cell that it cannot read.
"""

from stream_ts.errors import StreamTsError
from stream_ts.offline.tables.column import FALSE, PAID, SHOWN, TRUE
from stream_ts.offline.tables.sheet import Sheet

_POINT = r"[+-]?(\d*|[1-9]\d{0,2}(,\d{2,3})*,\d{3})(\.\d*)?([eE][+-]?\d+)?%?"
_COMMA = r"[+-]?(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?([eE][+-]?\d+)?%?"
_CURRENCY = r"[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|JPY|CAD|AUD|CHF|INR|BRL|SEK|NOK|DKK|PLN|CNY|kr\.?|zł"


def _bare(column: str) -> str:
    """Without spaces, apostrophes and currency signs, and with a plain minus sign."""
    junk = rf"[\pZ''\x{{2019}}]|{_CURRENCY}"
    return f"regexp_replace(replace({column}, chr(8722), '-'), '{junk}', '', 'g')"


def has_currency(sheet: Sheet) -> bool:
    """Whether the rewards are money. They must all be the same money."""
    (signs,) = sheet.first(
        f"""SELECT list(DISTINCT sign ORDER BY sign) FILTER (sign != '') FROM (
                SELECT regexp_extract(reward, '{_CURRENCY}') AS sign FROM
                (SELECT DISTINCT reward FROM cells) WHERE regexp_matches(reward, '[1-9]'))"""
    )
    if len(signs or ()) > 1:
        raise StreamTsError(
            f"the rewards are in {' and '.join(signs)}: convert them to one currency"
        )
    return bool(signs)


def decimal_mark(sheet: Sheet, are_sums: bool) -> str | None:
    """The mark, or None if no number depends on it.

    Where no cell shows it, a count such as 50.000 does: counts have no fractions.
    """
    points, commas, doubtful, count = sheet.first(
        f"""SELECT count_if(point AND NOT comma), count_if(comma AND NOT point),
                   arg_max(cell, cell LIKE '%,%') FILTER (point AND comma AND role = 'reward'),
                   max(cell) FILTER (point AND comma AND role IN ('tries', 'count'))
            FROM (SELECT *, regexp_full_match(cell, '{_POINT}') AS point,
                            regexp_full_match(cell, '{_COMMA}') AS comma
                  FROM (SELECT role, {_bare("written")} AS cell FROM (
                        SELECT DISTINCT role, written FROM cells UNPIVOT (written FOR role IN (
                            reward, propensity, tries, count, losses, wins))))
                  WHERE regexp_matches(cell, '[.,]'))""",
    )
    if points or commas:
        return "comma" if commas > points else "point"
    if count:
        return "point" if "," in count else "comma"
    if doubtful and (not sheet.decimal or ("," in doubtful and not are_sums)):
        raise StreamTsError(
            f"the reward {doubtful!r} could have a decimal mark or a thousands mark: "
            "say which with --decimal point or --decimal comma"
        )
    return sheet.decimal if are_sums else None


def number(column: str, mark: str | None) -> str:
    cell = _bare(column)
    pattern, thousands = (_COMMA, ".") if mark == "comma" else (_POINT, ",")
    digits = f"replace({cell}, '{thousands}', '')" if mark else cell
    value = f"try_cast(rtrim(replace({digits}, ',', '.'), '%') AS DOUBLE)"
    return f"""CASE WHEN regexp_full_match({column}, '\\d{{1,15}}') THEN {column}::DOUBLE
                    WHEN regexp_full_match({cell}, '{pattern}')
                    THEN {value} / if(ends_with({column}, '%'), 100, 1) END"""


def reward(mark: str | None) -> str:
    return f"""CASE WHEN lower(reward) IN {TRUE + PAID} THEN 1
                    WHEN lower(reward) IN {FALSE + SHOWN} THEN 0
                    ELSE {number("reward", mark)} END"""
