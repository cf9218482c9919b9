"""A segment's posteriors lie between its own evidence and the whole experiment's beliefs.

Its own evidence follows what the filters find in all traffic: it moves with the shared trend, and
fades as arms drift.
"""

import math

from stream_ts.arrays import NONE
from stream_ts.compiled import Array, Record, kernel
from stream_ts.learners.adaptive.layout import CELL_STATE, STATE
from stream_ts.learners.layout import ROOT, cell_states_of, cells_of, segments_of, state_of
from stream_ts.learners.posterior import borrowed_shares
from stream_ts.learners.weighing import fading

# Without a user's prior, a segment's arm starts from the experiment's rate, worth this many wins.
_PRIOR_WINS = 0.5
_LARGEST_SHIFT = 20.0


@kernel
def _worth(experiment: Record, state: Record, cell: Record, now: int) -> tuple[float, float]:
    """A cell's wins and tries, as they count now."""
    wins, losses = cell.wins, max(0.0, cell.tries - cell.wins)
    if wins + losses == 0:
        return 0.0, 0.0
    kept = 1 / (1 + (state.drift - cell.drift) * wins * losses / (wins + losses))
    if experiment.half_life:
        kept *= 2.0 ** (min(cell.time - now, 0) / experiment.half_life)
    # The odds move with the level. The rarer outcome, which holds the information, keeps its count.
    odds = math.exp(min(max(state.level - cell.level, -_LARGEST_SHIFT), _LARGEST_SHIFT))
    if wins <= losses:
        return kept * wins, kept * (wins + losses / odds)
    return kept * wins * odds, kept * (wins * odds + losses)


@kernel
def add_to_segment(experiment: Record, segment: int, arm: int, wins: float, tries: float) -> None:
    state, cell = state_of(experiment, STATE), cell_states_of(experiment, segment, CELL_STATE)[arm]
    if cell.level != state.level or cell.drift != state.drift or experiment.half_life:
        cell.wins, cell.tries = _worth(experiment, state, cell, experiment.clock)
        cell.level, cell.drift, cell.time = state.level, state.drift, experiment.clock
    cell.wins += wins
    cell.tries += tries


@kernel
def _in_flight(experiment: Record, segment: int, arm: int, own: Record, now: int) -> float:
    """A segment's tries that are not yet evidence."""
    tries, seen = cells_of(experiment, segment)[arm].tries, 0.0
    for position in range(len(tries)):
        seen += tries[position] * experiment.visibility[position]
    fade = fading(experiment, segments_of(experiment)[segment], now)
    return float(max(0.0, seen * fade - own.tries))


@kernel
def specialise(
    experiment: Record, segment: int, now: int, own: Array, overall: Array, posteriors: Array
) -> Array:
    """Turn the experiment's posteriors into a segment's. Returns how much each arm borrowed."""
    state, cells = state_of(experiment, STATE), cells_of(experiment, ROOT)
    shares = borrowed_shares(experiment, cells, own, overall)
    for arm in range(len(posteriors)):
        one, share = posteriors[arm], shares[arm]
        alpha, beta = cells[arm].prior[0], cells[arm].prior[1]
        if not cells[arm].has_prior:
            strength = _PRIOR_WINS / min(one.alpha, one.beta)
            alpha, beta = one.alpha * strength, one.beta * strength
        if segment != NONE:
            cell = cell_states_of(experiment, segment, CELL_STATE)[arm]
            wins, tries = _worth(experiment, state, cell, now)
            alpha += wins
            beta += max(0.0, tries - wins - _in_flight(experiment, segment, arm, own[arm], now))
        one.alpha = share * one.alpha + (1 - share) * alpha
        one.beta = share * one.beta + (1 - share) * beta
    return shares
