"""Could the arms have met different audiences, or never have met at all?"""

from collections.abc import Iterator

from stream_ts.offline.tables import names
from stream_ts.offline.tables.column import Column
from stream_ts.offline.tables.roles import Roles
from stream_ts.offline.tables.sheet import Sheet
from stream_ts.offline.tables.suspect_counts import SIGMAS

_PERIODS = 24
_ATTRIBUTES = {"status", "state", "type", "format", "strength", "delivery", "winner", "url"}
_MOMENTS = """sum(tries) AS size, sum(reward) / sum(tries) AS mean,
    greatest(sum(squares) / sum(tries) - (sum(reward) / sum(tries)) ** 2, 0) AS variance"""


def groupings_of(sheet: Sheet, roles: Roles) -> list[Column]:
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


def unlike_groups(sheet: Sheet, roles: Roles, groupings: list[Column]) -> Iterator[str]:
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
                       > count(*) + {SIGMAS} * sqrt(2 * count(*))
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
                  > {SIGMAS**2} * greatest(own.variance, rival.variance)
                  * greatest(1 / weight - 1 / own.size - 1 / rival.size, 0.25 / weight)
            QUALIFY 20 * count(DISTINCT test) OVER () >= (SELECT count(*) FROM leaders)
            ORDER BY lead LIMIT 1"""
    )
    return found and f"{found[0]!r} leads when all rows are pooled, but {found[1]!r} does better"
