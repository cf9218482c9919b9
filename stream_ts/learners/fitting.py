"""What an experiment learns across its arms: how visible positions are, how alike segments are."""

import math

import numpy as np

from stream_ts.arrays import NONE
from stream_ts.compiled import Record, kernel
from stream_ts.learners.delay import delay_curve
from stream_ts.learners.freaks import capped
from stream_ts.learners.layout import POSITIONS, ROOT, cells_of, segments_of
from stream_ts.learners.posterior import in_units, units
from stream_ts.learners.weighing import evidence, fading

# Each refit starts from the last, so a few rounds are enough.
_ROUNDS = 4
_REFIT_SHARE, _REFIT_MOST = 1 / 32, 1000.0
# A position is taken to be as visible as the one above it, with the weight of this many wins.
_VISIBILITY_PRIOR = 2.0
# Segments are taken to differ by this many standard errors more than they appear to.
_CAUTION = 0.5
UNFITTED_POOLING, _MOST_POOLING = 20.0, 1e18


@kernel
def refit(experiment: Record) -> None:
    """Fit again, and set how far evidence may move before the next time."""
    root = segments_of(experiment)[ROOT]
    if experiment.slate_tries[0] + experiment.slate_tries[1] > 0:
        _fit_visibility(experiment)
    if experiment.seen_segments > 1:
        _fit_pooling(experiment)
    cost = experiment.arms * (experiment.seen_segments + 1) / 8
    experiment.refit_due = root.moved + max(cost, min(root.moved * _REFIT_SHARE, _REFIT_MOST))


@kernel
def _fit_visibility(experiment: Record) -> None:
    """Fit wins = tries x visibility(position) x rate(arm), by turns, with the first position 1.

    Where most slates have a segment, each segment's arm has its own rate; otherwise an arm that is
    only placed high where it does well would make low positions look hidden.
    """
    segmented = experiment.slate_tries[1] > experiment.slate_tries[0]
    visibility, segments = experiment.visibility, segments_of(experiment)
    for _ in range(_ROUNDS):
        wins, expected = np.zeros(POSITIONS), np.zeros(POSITIONS)
        index = segments[ROOT].next if segmented else ROOT
        while index != NONE:
            fade = fading(experiment, segments[index], experiment.clock)
            for cell in cells_of(experiment, index):
                hits = seen = 0.0
                for at in range(POSITIONS):
                    hits += cell.hits[at]
                    seen += cell.tries[at] * visibility[at]
                if hits > 0 and seen > 0:
                    for at in range(POSITIONS):
                        wins[at] += cell.hits[at] * fade
                        expected[at] += cell.tries[at] * fade * hits / seen
            index = segments[index].next if segmented else NONE
        first = above = (wins[0] + _VISIBILITY_PRIOR) / (expected[0] + _VISIBILITY_PRIOR)
        for at in range(1, POSITIONS):
            above = (wins[at] + _VISIBILITY_PRIOR) / (expected[at] + _VISIBILITY_PRIOR / above)
            visibility[at] = min(max(1e-9, above / first), 1e9)


@kernel
def _fit_pooling(experiment: Record) -> None:
    """Estimate how far an arm's rate varies between segments, from the chi-squared statistic.

    With an intraclass correlation of r, the other segments are worth a prior of 1/r - 1 tries.
    """
    segments = segments_of(experiment)
    root, now = segments[ROOT], experiment.clock
    curve = delay_curve(experiment, root.tick, now)
    overall = evidence(experiment, ROOT, curve, now)[0]
    unit = units(experiment, capped(experiment, ROOT, overall, overall, now))
    # For each arm, over segments: how many, tries, wins, tries squared, wins squared over tries.
    sums = np.zeros((experiment.arms, 5))
    index = root.next
    while index != NONE:
        found = capped(experiment, index, evidence(experiment, index, curve, now)[0], overall, now)
        for arm in range(experiment.arms):
            tries, wins = found[arm].tries, in_units(found[arm], unit[arm])
            if tries >= 1:
                sums[arm, 0] += 1
                sums[arm, 1] += tries
                sums[arm, 2] += wins
                sums[arm, 3] += tries * tries
                sums[arm, 4] += wins * wins / tries
        index = segments[index].next

    excess = freedom = leverage = 0.0
    for arm in range(experiment.arms):
        count, tries, wins = sums[arm, 0], sums[arm, 1], sums[arm, 2]
        if count > 1 and 0 < wins / tries < 1:  # The rate of a win that has all but faded is 0.
            rate = wins / tries
            excess += (sums[arm, 4] - wins * rate) / (rate * (1 - rate)) - (count - 1)
            freedom += count - 1
            leverage += tries - sums[arm, 3] / tries - (count - 1)
    if leverage > 0:
        correlation = (max(excess, 0.0) + _CAUTION * math.sqrt(2 * freedom)) / leverage
        experiment.pooling = min(max(1 / correlation - 1, 1.0), _MOST_POOLING)
