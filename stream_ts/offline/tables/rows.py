"""Turn the text of a sheet into the checked table `typed`, with a field for each role."""

from stream_ts import limits
from stream_ts.errors import StreamTsError
from stream_ts.offline.tables import names, spellings
from stream_ts.offline.tables.column import BLANKS
from stream_ts.offline.tables.columns import ROLES
from stream_ts.offline.tables.roles import Roles
from stream_ts.offline.tables.sheet import Sheet
from stream_ts.offline.tables.times import time_cell
from stream_ts.offline.tables.totals import EVERYONE, TOTAL, drop_totals

_MOST_TRIES = 1e13
_COUNTS = ("tries", "count", "losses", "wins")
_EXPECTED = {
    "arm": f"a name of 1 to {limits.NAME_CHARS} characters",
    "reward": "a number, true or false (see --decimal, and --empty-reward for empty cells)",
    "tries": "a whole number of 0 or more (--tries '' ignores the column)",
    "count": "a whole number of 0 or more (--count '' ignores the column)",
    "losses": "a number of 0 or more",
    "wins": "a number of 0 or more (--wins '' ignores the column)",
    "time": "a date and time or an epoch time (see --day-first; --time '' ignores the column)",
    "position": f"a whole number from 0 to {limits.SLATE_LENGTH} (--position '' ignores it)",
    "experiment": "a name (--experiment-column '' ignores the column)",
}


def convert(sheet: Sheet, roles: Roles, moment: str) -> None:
    """`moment` is SQL for a row's time. The table `cells` keeps the text."""
    _gather(sheet, roles)
    mark = roles.given.decimal or spellings.decimal_mark(sheet, roles.are_sums())
    numbers = {role: spellings.number(role, mark) for role in (*_COUNTS, "propensity")}
    numbers["reward"] = f"if(reward IS NULL, ?::DOUBLE, {spellings.reward(mark)})"
    numbers["position"] = "try_cast(replace(position, ',', '.') AS DOUBLE)"
    sheet.db.execute(
        f"""CREATE TABLE typed AS SELECT * REPLACE (
                if(abs(reward) <= {limits.REWARD_VALUE}, reward, NULL) AS reward,
                {_within("tries", _MOST_TRIES)}, {_within("count", _MOST_TRIES)},
                {_within("position", limits.SLATE_LENGTH)},
                if(losses BETWEEN 0 AND {_MOST_TRIES}, losses, NULL) AS losses,
                if(wins BETWEEN 0 AND {_MOST_TRIES}, wins, NULL) AS wins,
                if(propensity > 0 AND propensity <= 1, propensity, 'NaN') AS propensity,
                if(length(arm) <= {limits.NAME_CHARS}, arm, NULL) AS arm,
                coalesce(weight::DOUBLE, 1) AS weight),
                coalesce(count = 0, has_no_counts AND coalesce(reward, 0) = 0) AS is_empty
            FROM (SELECT * REPLACE (
                {", ".join(f"{sql} AS {role}" for role, sql in numbers.items())}, {moment} AS time),
                regexp_full_match(concat(tries, count, losses), '[0.,]*') AS has_no_counts
            FROM cells)""",
        [roles.given.empty_reward],
    )
    drop_totals(sheet, roles.are_sums())
    if not sheet.first("SELECT count(*) FROM typed")[0]:
        raise StreamTsError("; ".join(["it has no tries", *sheet.notes]))
    for role in _EXPECTED:
        if role in roles:
            _check(sheet, role)


def _within(role: str, most: float) -> str:
    return f"if({role} BETWEEN 0 AND {most} AND {role} % 1 = 0, {role}, NULL) AS {role}"


def _gather(sheet: Sheet, roles: Roles) -> None:
    cells = dict.fromkeys((*ROLES, "offer", "weight", "context"), "NULL")
    for role, columns in roles.taken.items():
        joined = f"nullif(concat_ws(' / ', {', '.join(column.cell for column in columns)}), '')"
        cells[role] = columns[0].cell if len(columns) == 1 else joined
    for role in ("reward", *_COUNTS):
        cells[role] = f"if({cells[role]} IN {BLANKS}, NULL, {cells[role]})"
    if "time" in roles:
        cells["time"] = time_cell(roles)
    features = roles.taken.get("features", [])
    if cells.pop("features", None):
        cells["context"] = _context(roles)
    fields = [column.field for column in sheet.columns]
    # A column in which most cells say "total" is about something else.
    labels = [c.field for c in sheet.columns[:8] if not c.mostly(TOTAL)] + [cells["arm"]]
    labelled = " OR ".join(f"regexp_full_match({label}, '{TOTAL}')" for label in labels)
    is_all = " OR ".join(f"regexp_full_match({label}, '{EVERYONE}')" for label in labels)
    # A remark is a sentence in the first cell, with nothing beside it.
    is_remark = rf"regexp_matches(c0, '\pL.* .* ') AND concat({', '.join(fields)}) = c0"
    sheet.db.execute(
        f"""CREATE TABLE cells AS SELECT n, line, coalesce({labelled}, false) AS labelled,
                coalesce({is_remark}, false) AS is_remark, coalesce({is_all}, false) AS is_all,
                {", ".join(f"({sql})::VARCHAR AS {role}" for role, sql in cells.items())}
            FROM sheet""",
        [column.name for column in features],
    )


def _context(roles: Roles) -> str:
    """SQL for a row's features, as in a request. It takes their names as parameters."""
    pairs = []
    for column in roles.taken["features"]:
        value = column.cell
        if column.is_number and not names.is_id(column.name):
            mark = "comma" if column.mostly(r"[^.,]*|[^.]*,(\d\d?|\d{4,})\D*") else "point"
            number = spellings.number(column.cell, roles.given.decimal or mark)
            value = f"list_filter([{number}], lambda x: isfinite(x))[1]"
        pairs.append(f"?, {value}")
    return f"json_object('features', json_object({', '.join(pairs)}))"


def _check(sheet: Sheet, role: str) -> None:
    """Stop unless every row has a value, or none has one and the role can do without."""
    optional = role in ("time", "position", "experiment")
    if optional and not sheet.first(f"SELECT count({role}) FROM cells")[0]:
        return
    if lines := sheet.lines("typed", f"{role} IS NULL"):
        (cell,) = sheet.first(
            f"SELECT {role} FROM cells WHERE n = (SELECT min(n) FROM typed WHERE {role} IS NULL)"
        )
        raise StreamTsError(
            f"cannot read the {role} on {lines}: found "
            f"{f'{cell!r:.60}' if cell else 'an empty cell'}, expected {_EXPECTED[role]}"
        )
