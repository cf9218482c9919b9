"""Stop where a column that was ignored could change the answer.

Each test looks at the figures, and passes over differences that chance would explain. They share
the table `joined`, which has each row beside its text; of a very large table, a random sample.
"""

from collections.abc import Iterator

from stream_ts.offline.tables import names
from stream_ts.offline.tables.column import Column
from stream_ts.offline.tables.roles import Roles
from stream_ts.offline.tables.sheet import Sheet
from stream_ts.offline.tables.suspect_counts import number_in, other_leader, recounts, unused_counts
from stream_ts.offline.tables.suspect_groups import groupings_of, unlike_groups

_MOST_CELLS = 10_000_000


def objections(sheet: Sheet, roles: Roles, weighs: bool) -> Iterator[str]:
    """`weighs` says that the caller corrects by propensities for who was shown what."""
    step = sheet.first("SELECT count(*) FROM typed")[0] * len(sheet.columns) // _MOST_CELLS + 1
    sheet.db.execute(
        f"""CREATE TABLE joined AS SELECT * EXCLUDE (context, offer)
            FROM typed JOIN sheet USING (n, line) WHERE hash(n) % {step} = 0"""
    )
    yield from unused_counts(sheet, roles)
    groupings = groupings_of(sheet, roles)
    if "tries" in roles:
        yield from recounts(sheet, roles, groupings)
    if not (weighs and "propensity" in roles):
        yield from unlike_groups(sheet, roles, groupings)


def remarks(sheet: Sheet, roles: Roles) -> Iterator[str]:
    """What else the ignored columns say, where the choice that was made is the usual one."""
    for column in roles.ranked("reward", lambda one: one.is_measure):
        value = f"sum({number_in(roles, column)}) / sum(tries)"
        if "count" not in roles and (leader := other_leader(sheet, value)):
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
