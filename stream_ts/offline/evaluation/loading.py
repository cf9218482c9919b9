"""From what the user typed to the rows of a log and a policy's choices on them."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from stream_ts.errors import StreamTsError
from stream_ts.events.config import load_policies
from stream_ts.events.values import text
from stream_ts.offline.evaluation.from_events import read_events
from stream_ts.offline.evaluation.from_table import read_table
from stream_ts.offline.evaluation.learner import learning
from stream_ts.offline.evaluation.target import Target, one_arm, uniform
from stream_ts.offline.evaluation.trials import Trials
from stream_ts.offline.files import Progress, format_of, unreported
from stream_ts.offline.logs.log import Log
from stream_ts.offline.tables.columns import Columns
from stream_ts.offline.tables.table import open_table
from stream_ts.offline.wording import listed, name_lines

Policy = Callable[[Trials, Progress], Target]


def load_policy(given: str) -> Policy:
    if given.lower() == "uniform":
        return lambda trials, _: uniform(trials)
    if given.lower().startswith("arm:"):
        return lambda trials, _: one_arm(trials, given[len("arm:") :])
    if not Path(given).exists():
        raise StreamTsError(
            f"--policy must be uniform, arm:NAME or a TOML file, and there is no file {given!r}"
        )

    def learn(trials: Trials, progress: Progress) -> Target:
        experiments = {text(one.experiment): one for one in load_policies(given, trials.arms)}
        if not experiments:
            raise StreamTsError(f"{given} has no settings: give one, such as exploration = 0.5")
        name = next(iter(experiments)) if len(experiments) == 1 else trials.experiment
        if name not in experiments:
            raise StreamTsError(
                f"{given} has the experiments {listed(list(experiments))}: keep only the one to "
                "evaluate, or give it the name that it has in the log"
            )
        return learning(trials, experiments[name], progress)

    return learn


def load_trials(
    path: Path,
    columns: Columns,
    experiment: str | None = None,
    include_open: bool = False,
    progress: Progress = unreported,
    goal: str | None = None,
) -> Trials:
    if format_of(path) != "events":
        if goal:
            raise StreamTsError(f"{path} is a table, which has no goals: use --reward")
        with open_table(path, columns, progress, weighs=True) as table:
            return read_table(str(path), table, experiment)
    if columns != Columns():
        raise StreamTsError(
            f"{path} is a log of events: the options that name columns are for tables"
        )
    trials = read_events(Log(path, progress=progress), experiment, include_open, goal)
    if not len(trials.rows):
        problem = f"{path} has no tries of experiment {trials.experiment!r} to evaluate on"
        raise StreamTsError("; ".join([problem, *trials.notes]))
    return trials


def with_propensities(file: str, trials: Trials, skip: bool) -> Trials:
    """Stop at rows that have no usable propensity or, if asked, leave them out."""
    # Below this, the square of a weight would overflow.
    bad = ~(trials.rows["propensity"] >= 1e-100)
    if not bad.any():
        return trials
    lines = np.unique(trials.rows["line"][bad]).tolist()
    where = name_lines(lines, len(lines), trials.unit)
    problem = f"{file}, {where}: the propensity is missing, or no number above 0 and at most 1"
    if bad.all():
        raise StreamTsError(
            f"{problem}. No row has one. Nothing can be estimated without the chance with which "
            "each arm was shown; in a table, name its column with --propensity. If every arm had "
            "the same chance, as in most A/B tests, say so with --even-split"
        )
    if not skip:
        raise StreamTsError(
            f"{problem}: put it right, or leave such rows out with --skip-bad-propensities, "
            "which is sound only if they are like the rest"
        )
    return trials.without(bad, f"left out {where}, for a missing or impossible propensity")
