"""Turn a table with columns for each arm into one with rows for each arm."""

import re

from stream_ts.errors import StreamTsError
from stream_ts.offline.tables import names
from stream_ts.offline.tables.column import Column
from stream_ts.offline.tables.columns import Columns
from stream_ts.offline.tables.roles import named_by_user
from stream_ts.offline.tables.sheet import Sheet
from stream_ts.offline.wording import listed

# For each arm, its columns: the reward's, and the tries' if the table has sums.
_Arms = dict[str, list[Column]]


def unpivot(sheet: Sheet, given: Columns) -> None:
    """Does nothing to a table that has a column for the arm."""
    if given.arm or given.reward:
        return
    taken = named_by_user(sheet, given)
    measures = [
        column
        for column in sheet.columns
        if column.is_measure and column not in taken and names.rank("time", column.name) is None
    ]
    arms = _pairs(measures) or _singles(measures, given.wide)
    used = [column for columns in arms.values() for column in columns]
    rest = [column for column in sheet.columns if column not in used]
    if given.wide and len(arms) < 2:
        raise StreamTsError("--wide needs a column of numbers for each of two arms or more")
    if not given.wide and (len(arms) < 2 or any(names.is_usual("arm", c.name) for c in rest)):
        return
    _rebuild(sheet, arms, rest)
    sheet.notes.append(f"took the columns {listed([c.name for c in used])} for one arm each")


def _pairs(measures: list[Column]) -> _Arms:
    """Columns such as "A visitors", "A clicks", "B visitors" and "B clicks"."""
    found: dict[str, dict[str, list[Column]]] = {}
    for column in measures:
        parts = re.findall(r"[^\W_]+", column.name)
        for role in ("reward", "tries"):
            label = [part for part in parts if names.rank(role, part) is None]
            if 0 < len(label) < len(parts) and not names.is_rate(column.name):
                found.setdefault(" ".join(label), {}).setdefault(role, []).append(column)
    arms = {
        arm: roles["reward"] + roles["tries"] for arm, roles in found.items() if len(roles) == 2
    }
    return arms if len(arms) > 1 and all(len(pair) == 2 for pair in arms.values()) else {}


def _singles(measures: list[Column], asked: bool) -> _Arms:
    """Columns such as "Ad 1" and "Ad 2", "control" and "new", or any that all hold 0 and 1."""
    stems = {re.sub(r"(\d+|\b[a-z])$", "", " ".join(names.words(c.name))) for c in measures}
    alike = "control" in stems or (len(stems) == 1 and not any(c.name.isdigit() for c in measures))
    outcomes = all(c.is_binary and names.rank("arm", c.name) is None for c in measures)
    has_reward = any(names.rank("reward", column.name) is not None for column in measures)
    distinct = len({column.name for column in measures}) == len(measures)
    if distinct and (asked or (not has_reward and (alike or outcomes))):
        return {column.name: [column] for column in measures}
    return {}


def _rebuild(sheet: Sheet, arms: _Arms, rest: list[Column]) -> None:
    """An empty cell is no try. What was one row's id now stands for several tries, so it goes."""
    rest = [column for column in rest if not column.is_label]
    stacks = list(zip(*arms.values(), strict=True))
    lists = ["?::VARCHAR[]", *(f"[{', '.join(c.cell for c in stack)}]" for stack in stacks)]
    cells = [*(f"unnest({one})" for one in lists), *(column.field for column in rest)]
    fields = ", ".join(f"c{at}" for at in range(len(cells)))
    sheet.db.execute(
        f"""CREATE OR REPLACE TABLE sheet AS SELECT row_number() OVER () AS n, *
            FROM (SELECT line, {", ".join(cells)} FROM sheet) AS long(line, {fields})
            WHERE c1 IS NOT NULL OR c{len(stacks)} IS NOT NULL""",
        [list(arms)],
    )
    header = ["arm", "reward"] if len(stacks) == 1 else ["arm", "rewards", "tries"]
    sheet.describe(header + [column.name for column in rest])
