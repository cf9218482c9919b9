"""Leave out the rows of a report that add up other rows, or that hold no figures."""

from __future__ import annotations

from typing import TYPE_CHECKING

from stream_ts.offline.tables.column import BLANKS

if TYPE_CHECKING:
    from stream_ts.offline.tables.sheet import Sheet

# "Total", "Total: Account" and "Red Total", but not "Total Gym sale".
TOTAL = r"(?i)\s*((grand |sub-? ?)?totals?(\s*[-:(/].*| for .*)?|.+ total|sum|overall)\s*"
EVERYONE = r"(?i)\s*\(?all( \pL+)?\)?\s*"
_SIZE = "coalesce(tries, count, reward + losses)"
_NO_ARM = f"coalesce(arm IN {(*BLANKS, '(not set)')}, true)"


def drop_totals(sheet: Sheet, are_sums: bool) -> None:
    """Works on `typed`, where `labelled` and `is_all` mark the rows that sound like totals."""
    # A report may end with a line or two about itself.
    last = "(SELECT max(n) FROM typed WHERE NOT is_remark)"
    sheet.leave_out("typed", f"is_remark AND n > {last}", "a remark under the table")
    if are_sums:
        _drop_from_sums(sheet)
        return
    only_last = "n = (SELECT max(n) FROM typed) AND n = (SELECT min(n) FROM typed WHERE labelled)"
    sheet.leave_out("typed", only_last, "totals")


def _drop_from_sums(sheet: Sheet) -> None:
    sheet.leave_out("typed", "is_empty", "no tries")
    # An arm may be called "Total", and then has no more traffic than some other arm.
    plain = f"NOT labelled AND NOT {_NO_ARM}"
    sheet.db.execute(
        f"""CREATE TABLE totals AS SELECT n FROM typed QUALIFY
                (labelled AND NOT coalesce(regexp_full_match(arm, '(?i)total|sum|overall|.+ total'),
                                           false))
                OR (NOT ({plain}) AND {_SIZE} > coalesce(max({_SIZE}) FILTER ({plain}) OVER (
                    PARTITION BY experiment, time), 0))
                OR (lower(arm) LIKE '% total' AND list_contains(
                    list(DISTINCT lower(arm)) OVER (), lower(arm)[:-7]))"""
    )
    sheet.leave_out("typed", "n IN (FROM totals)", "totals")
    # "All users" may be an audience like any other, unless it holds the arm's other rows.
    sheet.leave_out(
        "typed",
        f"""n IN (SELECT n FROM typed QUALIFY is_all AND {_SIZE} / sum({_SIZE}) FILTER (NOT is_all)
                  OVER (PARTITION BY experiment, arm, time) BETWEEN 0.98 AND 1.02)""",
        "totals",
    )
    # In any language, a last row that equals the sum of the others is their total.
    sheet.leave_out(
        "typed",
        f"""n IN (SELECT n FROM typed QUALIFY n = max(n) OVER () AND count(*) OVER () > 2
                 AND count(*) OVER (PARTITION BY arm) = 1 AND 2 * {_SIZE} = sum({_SIZE}) OVER ()
                 AND abs(2 * reward - sum(reward) OVER ()) <= 1e-4 * reward)""",
        "it is the sum of the other rows",
    )
    sheet.leave_out("typed", "arm = '(not set)'", "traffic that had no arm")
