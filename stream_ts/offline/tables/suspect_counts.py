"""Could a row stand for more tries, or for fewer, than it was taken to?"""

from collections.abc import Iterator

from stream_ts.offline.tables import names, spellings
from stream_ts.offline.tables.column import Column
from stream_ts.offline.tables.roles import Roles
from stream_ts.offline.tables.sheet import Sheet

SIGMAS = 4
_FEW_ROWS = 50
_GROWING_ROWS = 5


def number_in(roles: Roles, column: Column) -> str:
    mark = "comma" if column.mostly(r"[^.,]*|.*,\d\d?\D*|\d+(\.\d{3})+") else "point"
    return spellings.number(column.cell, roles.given.decimal or mark)


def other_leader(sheet: Sheet, value: str) -> str | None:
    """The arm that leads by another measure, in an experiment where that is another arm."""
    found = sheet.first(
        f"""SELECT arg_max(arm, other) FROM (
                SELECT experiment, arm, sum(reward) / sum(tries) AS mean, {value} AS other
                FROM joined GROUP BY experiment, arm) WHERE isfinite(other) GROUP BY experiment
            HAVING arg_max(mean, (other, mean)) < max(mean) AND min(other) < max(other) LIMIT 1"""
    )
    return found[0] if found else None


def unused_counts(sheet: Sheet, roles: Roles) -> Iterator[str]:
    """Columns that could say how many tries a row stands for."""
    if roles.given.tries is not None or roles.given.count is not None:
        return
    if roles.are_sums():
        for column in roles.ranked("tries", lambda one: one.is_whole and not one.is_label):
            if leader := other_leader(sheet, f"sum(reward) / sum({number_in(roles, column)})"):
                sheet.notes.append(
                    f"by {column.name!r} as the tries, the best arm would be {leader!r} "
                    "(see --tries)"
                )
        return
    rows, summed = sheet.first(
        "SELECT count(*), 2 * count_if(reward > 0) > count(*) AND NOT bool_and(reward IN (0, 1)) "
        "FROM typed"
    )
    found = [
        column.name
        for column in roles.free
        if column.is_whole
        and not (column.is_label or column.is_binary or names.rank("time", column.name) is not None)
        and _could_be_tries(sheet, roles, column, summed, rows)
    ]
    reward = roles["reward"].name
    if found or (
        summed and names.is_plural(reward) and not names.is_amount(reward) and _one_each(sheet)
    ):
        which = f"--tries {found[0]!r}" if found else "--tries and its column"
        yield (
            f"its rows could be sums of many tries: give {which} if so (--count, if that many "
            f"each had the row's {reward!r}), or --tries '' if each row is one try"
        )


def recounts(sheet: Sheet, roles: Roles, groupings: list[Column]) -> Iterator[str]:
    """Signs that rows count the same tries again, so that they must not be added up."""
    name = roles["tries"].name
    if names.is_running_total(name) and sheet.first(
        "SELECT 1 FROM typed GROUP BY experiment, arm, segment HAVING count(*) > 1"
    ):
        yield f"{name!r} is a running total: keep only each arm's last row, or give daily figures"
    elif roles.given.tries is None and _only_grows(sheet):
        yield (
            f"{name!r} and the rewards only ever grow, so they could be running totals: keep only "
            f"each arm's last row if so, or give --tries {name!r} if each row stands for itself"
        )
    for column in groupings:
        # A report with a row for each metric repeats the arm's visitors.
        (repeats,) = sheet.first(
            f"""SELECT bool_and(kinds > 1 AND sizes = 1) AND count(DISTINCT size) > 1 FROM (
                    SELECT count(DISTINCT {column.field}) AS kinds, count(DISTINCT tries) AS sizes,
                           max(tries) AS size
                    FROM joined GROUP BY experiment, arm, segment, time)"""
        )
        if repeats and not (column.is_date or names.rank("time", column.name) is not None):
            yield (
                f"each {column.name!r} has the same {name!r}, so it may count the same tries "
                f"again: give --experiment-column {column.name!r} to keep them apart, or "
                f"--ignore {column.name!r} to add them up"
            )


def _only_grows(sheet: Sheet) -> bool:
    """Whether every arm has many rows, none lower than the one before, that end well above."""
    (grows,) = sheet.first(
        f"""SELECT bool_and(grows) FROM (
                SELECT count(*) >= {_GROWING_ROWS} AND bool_and(rises)
                       AND max(tries) >= 3 * min(tries) AND max(reward) > 0 AS grows
                FROM (SELECT *, tries >= lag(tries) OVER own
                                AND reward >= lag(reward) OVER own AS rises FROM typed
                      WINDOW own AS (PARTITION BY experiment, arm, segment ORDER BY time, n))
                GROUP BY experiment, arm, segment)"""
    )
    return bool(grows)


def _one_each(sheet: Sheet) -> bool:
    """Whether each arm has one row, or one a day."""
    query = (
        "SELECT count(*) = count(DISTINCT (experiment, arm, segment, time // 86400000)) FROM typed"
    )
    return bool(sheet.first(query)[0])


def _could_be_tries(sheet: Sheet, roles: Roles, column: Column, summed: bool, rows: int) -> bool:
    count = number_in(roles, column)
    bounds, follows, least, most, spread, smallest_arm, is_fixed = sheet.first(
        f"""WITH counted AS (SELECT experiment, arm, reward, {count} AS x FROM joined)
            SELECT avg((x >= greatest(reward, {int(not summed)}))::INT) > 0.9,
                   corr(x, reward) BETWEEN 0.3 AND 1.1,
                   min(mean), max(mean), stddev_pop(x), min(size), bool_and(x = mean)
            FROM counted JOIN (SELECT arm, avg(x) AS mean, count(*) AS size FROM counted
                               GROUP BY arm) USING (arm)"""
    )
    if most is None:
        return False
    is_reward = names.rank("reward", column.name) is not None
    if summed and ((bounds and (follows or rows <= _FEW_ROWS)) or _one_each(sheet)):
        return bool(bounds or not is_reward)
    if names.is_only_a_count(column.name) or (least >= 10 and _is_split(sheet)):
        return True
    if is_fixed:  # Such as each arm's price.
        return False
    uneven = most - least > max(0.2 * most, SIGMAS * spread * (2 / smallest_arm) ** 0.5)
    if is_reward or not (uneven and bounds):
        return False
    readings = f"sum(reward) / sum({count})", f"sum(reward * {count}) / sum({count})"
    return any(other_leader(sheet, reading) for reading in readings)


def _is_split(sheet: Sheet) -> bool:
    """Whether each arm has one row for its wins and one for its losses."""
    query = """SELECT count(*) = count(DISTINCT (experiment, arm, time, reward))
                  AND count(*) = 2 * count(DISTINCT (experiment, arm, time)) FROM typed"""
    return bool(sheet.first(query)[0])
