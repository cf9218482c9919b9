"""Keep the frozen posteriors that choices are drawn from close to the evidence.

When to refresh depends on the experiment's own events and nothing else. A young experiment
refreshes on every outcome; a busy one, after a sixty-fourth of its evidence or a few dozen
outcomes, whichever is less; and any does when a second has passed.
"""

import numpy as np

from stream_ts.bandit.choice import set_plain_shares, whole_table
from stream_ts.bandit.compiled import Array, Record, kernel
from stream_ts.bandit.delay import delay_curve
from stream_ts.bandit.evidence import cells_of, evidence, touch
from stream_ts.bandit.fitting import fit_pooling, fit_visibility
from stream_ts.bandit.layout import EVIDENCE, NONE, TRIAL_REWARD, Bandits
from stream_ts.bandit.posterior import set_posteriors

_STALE_MS = 1000
_EVIDENCE_SHARE = 1 / 64


@kernel
def is_stale(experiment: Record, segments: Array, index: int) -> bool:
    segment = segments[index]
    return bool(
        segment.moved >= segment.due
        or segments[experiment.root].moved >= segment.root_due
        or experiment.clock - segment.frozen_at >= _STALE_MS
    )


@kernel
def _curve(experiment: Record, root: Record, now: int) -> Array:
    """Empty if no try is ever open."""
    if experiment.trial == TRIAL_REWARD:
        return np.empty(0)
    return delay_curve(experiment, root.tick, now)


@kernel
def _patience(arms: int, found: Array, most: float) -> float:
    """How far evidence may move before a refresh, which costs more the more arms there are."""
    tries = 0.0
    for one in found:
        tries += one.tries
    return max(1.0, (arms - 12) / 4, min(tries * _EVIDENCE_SHARE, most))


@kernel
def refresh(bandits: Bandits, index: int) -> None:
    """Freeze a segment's posteriors as they are now."""
    segments, cells = bandits.segments, bandits.cells
    segment = segments[index]
    experiment = bandits.experiments[segment.experiment]
    root, now, arms = segments[experiment.root], experiment.clock, experiment.arms
    touch(experiment, segments, cells, index)
    curve = _curve(experiment, root, now)
    refit = root.moved >= experiment.refit_due
    if refit and experiment.slate_tries[0] + experiment.slate_tries[1] > 0:
        fit_visibility(experiment, segments, cells)
    if refit and experiment.segments > 1:
        fit_pooling(experiment, segments, cells, curve)

    overall = evidence(experiment, root, cells, curve, now)
    own = overall if index == experiment.root else evidence(experiment, segment, cells, curve, now)
    posteriors = cells_of(experiment, segment, bandits.frozen)
    set_posteriors(experiment, cells_of(experiment, root, cells), own, overall, posteriors)
    set_plain_shares(bandits.policies[segment.experiment], posteriors)

    most = max(32.0, float(arms))
    segment.due = segment.moved + _patience(arms, own, most)
    # A segment sees a small part of the root's traffic, so it can let more of that pass.
    segment.root_due = root.moved + _patience(arms, overall, np.inf) * (1 + experiment.segments / 8)
    segment.frozen_at, segment.table_nodes = now, 0
    if refit:
        cost = arms * (experiment.segments + 1) / 8
        experiment.refit_due = root.moved + max(cost, 2 * _patience(arms, overall, 500.0))


@kernel
def cached_table(bandits: Bandits, index: int) -> Array:
    """The whole table of a segment's frozen posteriors. The cache starts afresh when it is full."""
    segment, tables = bandits.segments[index], bandits.tables
    experiment = bandits.experiments[segment.experiment]
    if segment.table_nodes == 0:
        posteriors = cells_of(experiment, segment, bandits.frozen)
        table = whole_table(bandits.policies[segment.experiment], posteriors).ravel()
        if len(table) > segment.table_room:
            used, room = tables[:1].view(np.int32), len(table) * 5 // 4
            if 1 + used[0] + room > len(tables):
                used[0] = 0
                for other in bandits.segments:
                    other.table_room = other.table_nodes = 0
            segment.table_start, segment.table_room = 1 + used[0], room
            used[0] += room
        for at in range(len(table)):
            tables[segment.table_start + at] = table[at]
        segment.table_nodes = len(table) // experiment.arms
    end = segment.table_start + experiment.arms * segment.table_nodes
    return tables[segment.table_start : end].reshape(np.int64(experiment.arms), segment.table_nodes)


@kernel
def summarise(
    bandits: Bandits, indexes: Array, now: int, counts: Array, found: Array, posteriors: Array
) -> None:
    """Fill a row of each output for each of one experiment's segments, and change no state.

    The root comes first. NONE stands for a segment that has seen nothing.
    """
    root = bandits.segments[indexes[0]]
    experiment = bandits.experiments[root.experiment]
    now = max(now, experiment.clock)
    curve = _curve(experiment, root, now)
    arms = cells_of(experiment, root, bandits.cells)
    overall = evidence(experiment, root, bandits.cells, curve, now)
    for row in range(len(indexes)):
        own = np.zeros(experiment.arms, EVIDENCE)
        if indexes[row] != NONE:
            segment = bandits.segments[indexes[row]]
            own = evidence(experiment, segment, bandits.cells, curve, now) if row else overall
            for arm in range(experiment.arms):
                cell, count = bandits.cells[segment.first_cell + arm], counts[row, arm]
                count.selections, count.wins = cell.selections, cell.wins
                count.losses, count.pending = cell.losses, cell.pending
                found[row, arm] = own[arm]
        set_posteriors(experiment, arms, own, overall, posteriors[row])
