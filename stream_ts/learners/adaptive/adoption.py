"""Begin from what the experiment has already counted, as at an upgrade or after a repair.

The history's periods are taken in order, so that past trends are allowed for too.
"""

import numpy as np

from stream_ts.arrays import NONE, clear
from stream_ts.compiled import Array, Record, kernel
from stream_ts.learners.adaptive.epochs import add_tries, add_wins
from stream_ts.learners.adaptive.estimate import retire, update
from stream_ts.learners.adaptive.filters import set_first_weights
from stream_ts.learners.adaptive.layout import ARM_STATE, CELL_STATE, STATE
from stream_ts.learners.adaptive.segments import add_to_segment
from stream_ts.learners.delay import delay_curve
from stream_ts.learners.layout import (
    ROOT,
    arm_states_of,
    cell_states_of,
    cells_of,
    periods_of,
    segments_of,
    state_of,
    tallies_of,
)
from stream_ts.learners.weighing import evidence
from stream_ts.trial import AMOUNT


@kernel
def _successes(experiment: Record, wins: float, total: float) -> float:
    return max(0.0, wins if experiment.reward == AMOUNT else total)


@kernel
def _sums_by_period(experiment: Record, overall: Array, now: int) -> Array:
    """Tries and wins, by period and arm, that add up to no more than the evidence.

    The last row is for all evidence that is in no finished period. Faded evidence is all there.
    """
    periods, count = periods_of(experiment), 0
    for period in periods:
        count += period.end + experiment.window <= now and not experiment.half_life
    sums = np.zeros((count + 1, experiment.arms, 2))
    for arm, found in enumerate(overall):
        whole = found.tries, _successes(experiment, found.wins, found.total)
        for kind in range(2):
            counted = 0.0
            for index in range(count):
                tally = tallies_of(experiment, index)[arm]
                wins = _successes(experiment, float(tally.wins), tally.reward_total)
                sums[index, arm, kind] = wins if kind else max(0.0, tally.tries)
                counted += sums[index, arm, kind]
            sums[count, arm, kind] = max(0.0, whole[kind] - counted)
            for index in range(count):
                scale = min(1.0, whole[kind] / counted) if counted else 0.0
                sums[index, arm, kind] *= 0.0 if periods[index].left_out else scale
    return sums


@kernel
def _add_sums(experiment: Record, sums: Array, time: int) -> None:
    state, arms = state_of(experiment, STATE), arm_states_of(experiment, ARM_STATE)
    for arm in range(len(arms)):
        tries, wins = sums[arm, 0], sums[arm, 1]
        if max(tries, wins) > 1e-6:
            add_tries(experiment, state, arms, arm, time, max(tries, wins), True)
            add_wins(state, arms[arm], time, 0, wins)
            arms[arm].won += wins
    state.heard_at = time


@kernel
def _adopt_segments(experiment: Record, curve: Array, now: int) -> None:
    index = segments_of(experiment)[ROOT].next
    while index != NONE:
        found, in_flight = evidence(experiment, index, curve, now)
        for arm, one in enumerate(found):
            clear(cell_states_of(experiment, index, CELL_STATE)[arm])
            wins = _successes(experiment, one.wins, one.total)
            add_to_segment(experiment, index, arm, wins, one.tries + in_flight[arm])
        index = segments_of(experiment)[index].next


@kernel
def start(experiment: Record, now: int, overall: Array) -> None:
    state, arms = state_of(experiment, STATE), arm_states_of(experiment, ARM_STATE)
    clear(state)
    for arm, cell in enumerate(cells_of(experiment, ROOT)):
        clear(arms[arm])
        arms[arm].playing = cell.playing
    set_first_weights(state.progress.weights)
    experiment.paused, state.started_at, state.stepped_at = False, now, NONE
    curve = delay_curve(experiment, segments_of(experiment)[ROOT].tick, now)
    sums, periods = _sums_by_period(experiment, overall, now), periods_of(experiment)
    for row in range(len(sums) - 1):
        _add_sums(experiment, sums[row], periods[row].start)
        retire(experiment, curve, now)
    # The open tries share an epoch with the recent wins, some of which are theirs.
    state.sealed = True
    _add_sums(experiment, sums[-1], now)
    for arm, tries in enumerate(evidence(experiment, ROOT, curve, now)[1]):
        if tries > 0:
            add_tries(experiment, state, arms, arm, now, tries, False)
    if state.queued:
        update(experiment, curve, now, now)
    _adopt_segments(experiment, curve, now)
