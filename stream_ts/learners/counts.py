"""Exact counts, which are the same under every learner: by arm, segment, goal and period."""

from stream_ts.compiled import Record, kernel
from stream_ts.learners.layout import (
    BANDIT,
    HELD_OUT,
    ROOT,
    cells_of,
    checks_of,
    goals_of,
    group_of,
    periods_of,
    segments_of,
    tallies_of,
    with_root,
)
from stream_ts.learners.periods import period_at
from stream_ts.trial import MAIN_GOAL


@kernel
def _count_cells(experiment: Record, trial: Record) -> None:
    for index in with_root(trial.segment):
        cell = cells_of(experiment, index)[trial.arm]
        cell.selections += trial.selections
        cell.wins += int(trial.wins)
        cell.losses += trial.losses
        cell.pending += int(trial.tries - trial.wins) - trial.losses
        cell.reward_total += trial.total


@kernel
def _count_goal(experiment: Record, trial: Record) -> None:
    for index in with_root(trial.segment):
        goal = goals_of(experiment, index, trial.arm)[trial.goal - 1]
        goal.wins += int(trial.wins)
        goal.total += trial.total


@kernel
def _count_period(experiment: Record, trial: Record) -> None:
    index = period_at(experiment, trial.time)
    period, tally = periods_of(experiment)[index], tallies_of(experiment, index)[trial.arm]
    period.tries += trial.tries
    tally.selections += trial.selections
    tally.tries += int(trial.tries)
    tally.adjustment += trial.tries * (experiment.visibility[group_of(trial.position)] - 1)
    tally.wins += int(trial.wins)
    tally.reward_total += trial.total
    is_compared = trial.compared and trial.position == 0 and trial.time >= experiment.lift_since
    if is_compared and not period.left_out:
        value = cells_of(experiment, ROOT)[trial.arm].value
        group = HELD_OUT if trial.holdout else BANDIT
        period.lift[group, 0] += trial.tries
        period.lift[group, 1] += trial.total * value
        period.lift[group, 2] += trial.squares * value * value


@kernel
def _check_propensity(experiment: Record, trial: Record) -> None:
    check, inverse = checks_of(experiment)[trial.arm], 1 / max(trial.propensity, 1e-12)
    check.count += 1
    check.inverse += inverse
    check.squares += inverse * inverse
    experiment.checked += 1


@kernel
def count(experiment: Record, trial: Record) -> None:
    if trial.incident:
        periods_of(experiment)[period_at(experiment, trial.time)].incidents[trial.incident] += 1
    elif trial.goal != MAIN_GOAL:
        _count_goal(experiment, trial)
    else:
        _count_cells(experiment, trial)
        if not trial.closed:
            segments_of(experiment)[trial.segment].active = experiment.clock
            _count_period(experiment, trial)
        if trial.checkable and trial.propensity > 0:
            _check_propensity(experiment, trial)
