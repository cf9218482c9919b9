"""Stop where a column that was ignored could change the answer.

Each test looks at the figures, and passes over differences that chance would explain. They share
the table `joined`, which has each row beside its text; of a very large table, a random sample.
"""

from collections.abc import Iterator

from stream_ts.offline.tables import names, spellings
from stream_ts.offline.tables.column import Column
from stream_ts.offline.tables.roles import Roles
from stream_ts.offline.tables.sheet import Sheet

_SIGMAS = 4
_FEW_ROWS = 50
_PERIODS = 24
_ATTRIBUTES = {"status", "state", "type", "format", "strength", "delivery", "winner", "url"}
_MOST_CELLS = 10_000_000
_MOMENTS = """sum(tries) AS size, sum(reward) / sum(tries) AS mean,
    greatest(sum(squares) / sum(tries) - (sum(reward) / sum(tries)) ** 2, 0) AS variance"""


def objections(sheet: Sheet, roles: Roles, weighs: bool) -> Iterator[str]:
    """`weighs` says that the caller corrects by propensities for who was shown what."""
    step = sheet.first("SELECT count(*) FROM typed")[0] * len(sheet.columns) // _MOST_CELLS + 1
    sheet.db.execute(
        f"""CREATE TABLE joined AS SELECT * EXCLUDE (context, offer)
            FROM typed JOIN sheet USING (n, line) WHERE hash(n) % {step} = 0"""
    )
    yield from _counts(sheet, roles)
    groupings = _groupings(sheet, roles)
    if "tries" in roles:
        yield from _recounts(sheet, roles, groupings)
    if weighs and "propensity" in roles:
        return
    nested = [] if "propensity" in roles else [c for c in groupings if _is_above_arms(sheet, c)]
    for column in nested:
        yield (
            f"each arm is found under one {column.name!r} only, and these differ too much to be "
            f"pooled unasked: give --experiment-column {column.name!r} if each is a test by "
            f"itself, or --ignore {column.name!r}"
        )
    if not _is_explained(sheet, roles):
        for column in groupings:
            if column not in nested and (reversal := _reversal(sheet, column.cell)):
                option = "--time" if column.is_date else "--segment-column"
                if getattr(roles.given, "time" if column.is_date else "segment") == "":
                    option = "--experiment-column"
                yield (
                    f"{reversal} for the same {column.name!r}: give {option} {column.name!r} to "
                    f"keep its values apart, or --ignore {column.name!r} to pool them"
                )


def remarks(sheet: Sheet, roles: Roles) -> Iterator[str]:
    """What else the ignored columns say, where the choice that was made is the usual one."""
    for column in roles.ranked("reward", lambda one: one.is_measure):
        value = f"sum({_number(roles, column)}) / sum(tries)"
        if "count" not in roles and (leader := _other_leader(sheet, value)):
            yield f"by {column.name!r}, the best arm would be {leader!r} (see --reward)"
    for column in roles.free:
        if roles.are_sums() and names.is_id(column.name) and _divides_arms(sheet, column):
            both = f"{roles['arm'].name}+{column.name}"
            yield f"rows that differ in {column.name!r} were added up (--arm {both!r} parts them)"
        is_user = names.key(column.name).removesuffix("id") in ("user", "visitor", "customer", "u")
        if is_user and "id" not in roles and not roles.are_sums():
            query = f"SELECT count({column.field}) - count(DISTINCT {column.field}) FROM sheet"
            if repeats := sheet.first(query)[0]:
                yield (
                    f"{repeats:,} rows repeat a {column.name!r}, and count as tries of their own "
                    f"(--id {column.name!r} counts each once)"
                )


def _divides_arms(sheet: Sheet, column: Column) -> bool:
    query = f"FROM joined GROUP BY experiment, arm HAVING count(DISTINCT {column.field}) > 1"
    return sheet.first(f"SELECT 1 {query}") is not None


def _number(roles: Roles, column: Column) -> str:
    mark = "comma" if column.mostly(r"[^.,]*|.*,\d\d?\D*|\d+(\.\d{3})+") else "point"
    return spellings.number(column.cell, roles.given.decimal or mark)


def _other_leader(sheet: Sheet, value: str) -> str | None:
    """The arm that leads by another measure, in an experiment where that is another arm."""
    found = sheet.first(
        f"""SELECT arg_max(arm, other) FROM (
                SELECT experiment, arm, sum(reward) / sum(tries) AS mean, {value} AS other
                FROM joined GROUP BY experiment, arm) WHERE isfinite(other) GROUP BY experiment
            HAVING arg_max(mean, (other, mean)) < max(mean) AND min(other) < max(other) LIMIT 1"""
    )
    return found[0] if found else None


def _counts(sheet: Sheet, roles: Roles) -> Iterator[str]:
    """Columns that could say how many tries a row stands for."""
    if roles.given.tries is not None or roles.given.count is not None:
        return
    if roles.are_sums():
        for column in roles.ranked("tries", lambda one: one.is_whole and not one.is_label):
            if leader := _other_leader(sheet, f"sum(reward) / sum({_number(roles, column)})"):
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


def _recounts(sheet: Sheet, roles: Roles, groupings: list[Column]) -> Iterator[str]:
    """Signs that rows count the same tries again, so that they must not be added up."""
    name = roles["tries"].name
    if names.is_running_total(name) and sheet.first(
        "SELECT 1 FROM typed GROUP BY experiment, arm, segment HAVING count(*) > 1"
    ):
        yield f"{name!r} is a running total: keep only each arm's last row, or give daily figures"
    for column in groupings:
        # A report with a row for each metric repeats the arm's visitors.
        (repeats,) = sheet.first(
            f"""SELECT bool_and(kinds > 1 AND sizes = 1) AND count(DISTINCT size) > 1 FROM (
                    SELECT count(DISTINCT {column.field}) AS kinds, count(DISTINCT tries) AS sizes,
                           max(tries) AS size FROM joined GROUP BY experiment, arm, segment, time)"""
        )
        if repeats and not (column.is_date or names.rank("time", column.name) is not None):
            yield (
                f"each {column.name!r} has the same {name!r}, so it may count the same tries "
                f"again: give --experiment-column {column.name!r} to keep them apart, or "
                f"--ignore {column.name!r} to add them up"
            )


def _one_each(sheet: Sheet) -> bool:
    """Whether each arm has one row, or one a day."""
    query = (
        "SELECT count(*) = count(DISTINCT (experiment, arm, segment, time // 86400000)) FROM typed"
    )
    return bool(sheet.first(query)[0])


def _could_be_tries(sheet: Sheet, roles: Roles, column: Column, summed: bool, rows: int) -> bool:
    count = _number(roles, column)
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
    uneven = most - least > max(0.2 * most, _SIGMAS * spread * (2 / smallest_arm) ** 0.5)
    if is_reward or not (uneven and bounds):
        return False
    readings = f"sum(reward) / sum({count})", f"sum(reward * {count}) / sum({count})"
    return any(_other_leader(sheet, reading) for reading in readings)


def _is_split(sheet: Sheet) -> bool:
    """Whether each arm has one row for its wins and one for its losses."""
    query = """SELECT count(*) = count(DISTINCT (experiment, arm, time, reward))
                  AND count(*) = 2 * count(DISTINCT (experiment, arm, time)) FROM typed"""
    return bool(sheet.first(query)[0])


def _groupings(sheet: Sheet, roles: Roles) -> list[Column]:
    """The ignored columns that sort the rows into groups, and are no outcome."""
    columns = [
        column
        for column in roles.free
        if len(column.values) > 1
        and (not column.is_number or column.is_whole)
        and not (column.is_number and names.is_plural(column.name))
        and not (column.is_measure and names.rank("reward", column.name) is not None)
    ]
    counts = "".join(f", approx_count_distinct({column.field})" for column in columns)
    rows, *distinct = sheet.first(f"SELECT count(*){counts} FROM joined")
    return [one for one, count in zip(columns, distinct, strict=True) if count <= 0.7 * rows]


def _is_above_arms(sheet: Sheet, column: Column) -> bool:
    """Whether arms come in groups, such as tests or campaigns, whose rates differ."""
    if column.is_measure or _ATTRIBUTES & {*names.words(column.name)}:
        return False
    found = sheet.first(
        f"""WITH rows AS (SELECT *, {column.cell} AS grouping FROM joined),
            homes AS (SELECT count(DISTINCT grouping) AS homes FROM rows GROUP BY experiment, arm),
            whole AS (SELECT experiment, {_MOMENTS} FROM rows GROUP BY experiment),
            parts AS (SELECT experiment, count(DISTINCT arm) AS arms, {_MOMENTS} FROM rows
                      GROUP BY experiment, grouping)
            SELECT (SELECT avg((homes = 1)::INT) >= 0.8 FROM homes)
                   AND count_if(arms > 1) > count(DISTINCT whole.experiment) + (
                       count(whole.experiment) = 0)::INT
                   AND 2 * count_if(arms > 1) >= count(*)
                   AND sum(parts.size * (parts.mean - whole.mean) ** 2 / nullif(whole.variance, 0))
                       > count(*) + {_SIGMAS} * sqrt(2 * count(*))
            FROM parts JOIN whole ON parts.experiment IS NOT DISTINCT FROM whole.experiment"""
    )
    return bool(found[0])


def _is_explained(sheet: Sheet, roles: Roles) -> bool:
    """Whether a column that is in use already shows that pooled counts mislead. If so, say it."""
    first, last = sheet.first("SELECT min(time), max(time) FROM typed")
    strata = {"segment": "segment", "position": "position"}
    if first is not None:
        strata["time"] = f"(time - {first}) * {_PERIODS} // {last - first + 1}"
    for role, stratum in strata.items():
        if role in roles and (reversal := _reversal(sheet, stratum)):
            sheet.notes.append(f"{reversal} for the same {role}")
            return True
    return False


def _reversal(sheet: Sheet, stratum: str) -> str | None:
    """Simpson's paradox: an arm that leads overall and not within strata (by Mantel-Haenszel).

    Strata without a single reward are a sign that the column is itself an outcome. Among
    many experiments, one in twenty must show it.
    """
    found = sheet.first(
        f"""WITH rows AS (SELECT coalesce(experiment, '') AS test, arm, tries, reward, squares,
                                 coalesce(({stratum})::VARCHAR, '') AS stratum FROM joined),
            cells AS (SELECT test, stratum, arm, {_MOMENTS} FROM rows GROUP BY test, stratum, arm),
            arms AS (SELECT test, arm, {_MOMENTS} FROM rows GROUP BY test, arm),
            leaders AS (FROM arms QUALIFY 1 = row_number() OVER (
                PARTITION BY test ORDER BY mean - sqrt(variance / size) DESC, arm)),
            pairs AS (SELECT test, rival.arm, own.mean - rival.mean AS lead,
                             own.mean + rival.mean = 0 AS barren,
                             1 / (1 / own.size + 1 / rival.size) AS weight
                      FROM cells AS own SEMI JOIN leaders USING (test, arm)
                      JOIN cells AS rival USING (test, stratum) WHERE own.arm != rival.arm),
            within AS (SELECT test, arm, weighted_avg(lead, weight) AS lead, sum(weight) AS weight,
                              weighted_avg(barren::INT, weight) AS barren
                       FROM pairs WHERE weight > 0 GROUP BY test, arm)
            SELECT own.arm, rival.arm FROM within JOIN arms AS rival USING (test, arm)
            JOIN leaders AS own USING (test)
            WHERE lead < 0 AND barren < 0.5 AND own.mean > rival.mean
              AND weight * rival.mean ** 2 >= 2 * rival.variance
              AND (own.mean - rival.mean - lead) ** 2
                  > {_SIGMAS**2} * greatest(own.variance, rival.variance)
                  * greatest(1 / weight - 1 / own.size - 1 / rival.size, 0.25 / weight)
            QUALIFY 20 * count(DISTINCT test) OVER () >= (SELECT count(*) FROM leaders)
            ORDER BY lead LIMIT 1"""
    )
    return found and f"{found[0]!r} leads when all rows are pooled, but {found[1]!r} does better"
