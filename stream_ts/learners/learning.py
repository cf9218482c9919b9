"""What an experiment does as time passes and trials come, whichever its learner."""

import numpy as np

from stream_ts.arrays import NONE
from stream_ts.choice.chances import chances_of_best, playing
from stream_ts.choice.layout import POLICY, POSTERIOR
from stream_ts.choice.table import CHOICE_STEP, tabulate
from stream_ts.compiled import Array, Record, kernel, one_signature
from stream_ts.learners.contract import call_learn, call_step
from stream_ts.learners.counts import count
from stream_ts.learners.evidence import add_earnings, add_try, rebase, touch
from stream_ts.learners.layout import EVIDENCE, ROOT, cells_of, segments_of, tallies_of
from stream_ts.learners.periods import lengthen, open_period
from stream_ts.learners.refresh import believe, root_evidence, step
from stream_ts.learners.weighing import evidence
from stream_ts.trial import MAIN_GOAL


@kernel
def _close_period(experiment: Record) -> None:
    """Note each arm's chance of being best at the last period's end."""
    now, policy = experiment.period_end, np.empty(1, POLICY)
    policy[0], posteriors = experiment.policy, np.zeros(experiment.arms, POSTERIOR)
    _, overall, in_flight = root_evidence(experiment, now)
    believe(experiment, ROOT, now, (overall, overall, in_flight), policy[0], posteriors)
    arms, tallies = playing(posteriors), tallies_of(experiment, experiment.period_count - 1)
    if len(arms):
        chances = chances_of_best(tabulate(posteriors, 1.0, 0.0, CHOICE_STEP, False)[1], arms)
        for index in range(len(arms)):
            tallies[arms[index]].p_best = chances[index]


@kernel
def needs_period(experiment: Record, time: int) -> bool:
    """Whether `move_clock` may need more room for periods than there is."""
    return bool(time >= experiment.period_end and experiment.period_count >= experiment.period_room)


@kernel
def move_clock(experiment: Record, time: int) -> None:
    if time >= experiment.period_end:
        if experiment.period_count == 0:
            open_period(experiment, time)
        elif not lengthen(experiment, time):
            _close_period(experiment)
            open_period(experiment, time)
    experiment.clock = max(experiment.clock, time)


@kernel
def take_trial(experiment: Record, trial: Record, features: Array, own_features: Array) -> None:
    count(experiment, trial)
    if trial.goal != MAIN_GOAL or not (trial.tries or trial.total):
        return
    if trial.tries:
        add_try(experiment, trial)
    if trial.total:
        add_earnings(experiment, trial)
    if experiment.learn:
        call_learn(experiment.learn, (experiment, trial, features, own_features))
    if experiment.step and segments_of(experiment)[ROOT].moved >= experiment.step_due:
        step(experiment, root_evidence(experiment, experiment.clock)[1])


@one_signature
@kernel
def catch_up(experiments: Array, time: int, indexes: Array) -> None:
    """Make new evidence in these segments weigh 1, and their next choices see it."""
    experiment = experiments[0]
    move_clock(experiment, time)
    for index in indexes:
        touch(experiment, index)
        rebase(experiment, index)
        segments_of(experiment)[index].due = experiment.refit_due = 0


@one_signature
@kernel
def start_learner(experiments: Array) -> None:
    experiment = experiments[0]
    if experiment.start:
        overall = root_evidence(experiment, experiment.clock)[1]
        call_step(experiment.start, (experiment, experiment.clock, overall))


@one_signature
@kernel
def teach(experiments: Array, trials: Array, words: Array, ends: Array) -> None:
    """Tell the learner of settled trials that are already in the shared evidence.

    `ends` cuts `words` into each trial's features, and then its arm's.
    """
    experiment = experiments[0]
    for index in range(len(trials) if experiment.learn else 0):
        first, middle, last = ends[2 * index], ends[2 * index + 1], ends[2 * index + 2]
        call_learn(
            experiment.learn, (experiment, trials[index], words[first:middle], words[middle:last])
        )
    if experiment.step:
        step(experiment, root_evidence(experiment, experiment.clock)[1])


@one_signature
@kernel
def summarise(
    experiments: Array, indexes: Array, now: int, outputs: tuple[Array, Array, Array, Array, Array]
) -> None:
    """Fill a row of each output for each segment, and change nothing that is learned from.

    The root comes first. NONE stands for a segment that has seen nothing.
    """
    experiment = experiments[0]
    counts, totals, found, policies, posteriors = outputs
    now = max(now, experiment.clock)
    curve, overall, in_flight = root_evidence(experiment, now)
    for row in range(len(indexes)):
        index = indexes[row]
        if index == NONE:
            own = np.zeros(experiment.arms, EVIDENCE)
        else:
            own = overall if index == ROOT else evidence(experiment, index, curve, now)[0]
            for arm, cell in enumerate(cells_of(experiment, index)):
                one = counts[row, arm]
                one.selections, one.wins = cell.selections, cell.wins
                one.losses, one.pending = cell.losses, cell.pending
                totals[row, arm], found[row, arm] = cell.reward_total, own[arm]
        policies[row] = experiment.policy
        believe(experiment, index, now, (own, overall, in_flight), policies[row], posteriors[row])
