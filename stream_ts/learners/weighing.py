"""Read recorded tries and wins back as evidence: faded, and discounted for delay and position.

With a half-life, an event at time t has weight 2^((t - landmark) / half_life), and sums are scaled
back when read (Cormode et al.'s forward decay), so the order of events does not matter.
"""

import numpy as np

from stream_ts.compiled import Array, Record, kernel
from stream_ts.learners.delay import age, undecided
from stream_ts.learners.layout import EVIDENCE, POSITIONS, cells_of, segments_of


@kernel
def weight(experiment: Record, segment: Record, time: int) -> float:
    if experiment.half_life == 0:
        return 1.0
    return float(2.0 ** ((time - segment.landmark) / experiment.half_life))


@kernel
def fading(experiment: Record, segment: Record, now: int) -> float:
    """What turns a segment's stored sums into their worth at `now`."""
    return 1 / weight(experiment, segment, now)


@kernel
def age_cell(cell: Record, tick: int) -> None:
    """Bring a cell's rings up to its segment's tick. When that is done changes nothing."""
    if cell.tick != tick:
        age(cell.unpaid, cell.tick, tick)
        cell.tick = tick


@kernel
def evidence(experiment: Record, index: int, curve: Array, now: int) -> tuple[Array, Array]:
    """Each arm's evidence at `now`, and the tries left out of it because they may yet win."""
    segment, cells = segments_of(experiment)[index], cells_of(experiment, index)
    found, in_flight = np.zeros(experiment.arms, EVIDENCE), np.zeros(experiment.arms)
    factors = undecided(experiment, curve, segment.tick, now) if len(curve) else curve
    fade = fading(experiment, segment, now)
    for arm in range(experiment.arms):
        cell = cells[arm]
        tries = seen = wins = not_yet = 0.0
        for position in range(POSITIONS):
            tries += cell.tries[position]
            seen += cell.tries[position] * experiment.visibility[position]
            wins += cell.hits[position]
        if tries > 0:
            age_cell(cell, segment.tick)
            for slot in range(len(factors)):
                if cell.unpaid[slot]:
                    not_yet += factors[slot] * cell.unpaid[slot]
            one = found[arm]
            one.wins = wins * fade
            one.tries = max(one.wins, (tries * fade - max(0.0, not_yet)) * (seen / tries))
            one.total, one.squares = cell.total * fade, cell.squares * fade
            in_flight[arm] = max(0.0, seen * fade - one.tries) if not_yet > 0 else 0.0
    return found, in_flight
