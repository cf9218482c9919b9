"""Take the arms' rates from a table, of one test or of many."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from stream_ts import limits
from stream_ts.compiled import Array
from stream_ts.errors import StreamTsError
from stream_ts.offline.simulation.world import World
from stream_ts.offline.tables.columns import Columns
from stream_ts.offline.tables.table import Table, open_table

# A world is steady and has one segment, so these are used only if the user names them.
_POOLED = ("time", "segment", "position", "propensity")


def read_worlds(
    path: Path, columns: Columns | None = None, say: Callable[[str], object] = str
) -> dict[str, World]:
    """For each test, a world with its traffic and observed rates. `say` is told how it was read."""
    columns = columns or Columns()
    unused = {role: "" for role in _POOLED if getattr(columns, role) is None}
    with open_table(path, replace(columns, **unused)) as table:  # type: ignore[arg-type]
        if table.smallest_reward < 0:
            raise StreamTsError(f"{path} has rewards below 0: name another column with --reward")
        for line in (table.summary, *table.notes):
            say(line)
        tests = _totals(table)
    if (most := max(map(len, tests.values()))) > limits.ARMS:
        raise StreamTsError(f"{path} has a test with {most} arms: the limit is {limits.ARMS}")
    return {test: _world(tests[test], table.kind == "amount") for test in sorted(tests)}


def _totals(table: Table) -> dict[str, dict[str, Array]]:
    """Each arm's tries, wins and reward."""
    tests: dict[str, dict[str, Array]] = defaultdict(lambda: defaultdict(lambda: np.zeros(3)))
    for chunk in table.chunks():
        figures = np.column_stack([chunk.tries, chunk.wins, chunk.reward]) * chunk.weight[:, None]
        for test, arm, row in zip(chunk.experiment, chunk.arm, figures, strict=True):
            tests[test or "test"][arm] += row
    return tests


def _world(arms: dict[str, Array], has_amounts: bool) -> World:
    names = sorted(arms)
    tries, wins, reward = np.array([arms[name] for name in names]).T
    rates = np.minimum((wins if has_amounts else reward) / np.maximum(tries, 1), 1)
    world = World.steady(rates, round(tries.sum()), names)
    if not has_amounts:
        return world
    return replace(world, amounts=np.divide(reward, wins, out=np.ones(len(names)), where=wins > 0))
