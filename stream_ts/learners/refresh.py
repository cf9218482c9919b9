"""Keep the frozen posteriors that choices are drawn from close to the evidence.

When to refresh depends on the experiment's own events and nothing else. A young experiment
refreshes on every outcome; a busy one, after a sixty-fourth of its evidence or a few dozen
outcomes, whichever is less; and any does when a second has passed.
"""

import numpy as np

from stream_ts.choice.draw import whole_table
from stream_ts.compiled import Array, Record, kernel, one_signature
from stream_ts.learners.delay import delay_curve, restraint
from stream_ts.learners.evidence import cells_of, touch
from stream_ts.learners.fitting import refit
from stream_ts.learners.layout import EVIDENCE, NONE, UNSHARED, Bandits
from stream_ts.learners.posterior import set_posteriors
from stream_ts.learners.weighing import evidence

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
    if root.moved >= experiment.refit_due:
        refit(experiment, segments, cells)

    curve = delay_curve(experiment, root.tick, now)
    overall, in_flight = evidence(experiment, root, cells, curve, now)
    own = overall
    if index != experiment.root:
        own = evidence(experiment, segment, cells, curve, now)[0]
    posteriors = cells_of(experiment, segment, bandits.frozen)
    held = restraint(experiment, curve, in_flight)
    set_posteriors(experiment, cells_of(experiment, root, cells), own, overall, held, posteriors)
    posteriors[0].share = UNSHARED

    most = max(32.0, float(arms))
    segment.due = segment.moved + _patience(arms, own, most)
    # A segment sees a small part of the root's traffic, so it can let more of that pass.
    segment.root_due = root.moved + _patience(arms, overall, np.inf) * (1 + experiment.segments / 8)
    segment.frozen_at, segment.table_nodes = now, 0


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


@one_signature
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
    curve = delay_curve(experiment, root.tick, now)
    arms = cells_of(experiment, root, bandits.cells)
    overall, in_flight = evidence(experiment, root, bandits.cells, curve, now)
    held = restraint(experiment, curve, in_flight)
    for row in range(len(indexes)):
        own = np.zeros(experiment.arms, EVIDENCE)
        if indexes[row] != NONE:
            segment = bandits.segments[indexes[row]]
            own = evidence(experiment, segment, bandits.cells, curve, now)[0] if row else overall
            for arm in range(experiment.arms):
                cell, count = bandits.cells[segment.first_cell + arm], counts[row, arm]
                count.selections, count.wins = cell.selections, cell.wins
                count.losses, count.pending = cell.losses, cell.pending
                found[row, arm] = own[arm]
        set_posteriors(experiment, arms, own, overall, held, posteriors[row])
