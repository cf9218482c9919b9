"""Learn how long rewards take to come, and so how much of a loss a silent try is so far.

The curve is a histogram of delays on a logarithmic scale. Each bin's wins are divided by the tries
that are old enough to have reached it, so the excess of short delays early on does not bend it.

A try that has been silent for a time by which a share F of rewards come counts as
F(1 - p) / (1 - pF) of a loss, where p is the experiment's win rate. That is the maximum-likelihood
weight; for small p it is the F of Vernade, Cappé and Perchet (2017).

Ages are in ticks. Every ring counts all the tries in its span, so ageing only empties slots.
"""

import math

import numpy as np

from stream_ts.compiled import Array, Record, kernel
from stream_ts.learners.layout import DELAY_BINS, RINGS, SLOTS
from stream_ts.trial import TRIAL_REWARD

# A bin that few tries have reached is taken to hold this much of the bin before it.
_TAIL = 0.7
# Open tries count against an arm until they are as many as would bring this many wins...
_RESTRAINT_WINS = 3.0
# ...though only half as many while the experiment's rate rests on this many.
_SURE_WINS = 5.0
_EDGES = np.array([0.0] + [2 ** (edge / 2) for edge in range(DELAY_BINS)])


@kernel
def count_recent(rings: Array, now: int, tick: int, change: int) -> None:
    """Add `change` tries made at `tick` to rings that stand at `now`."""
    for ring in range(RINGS):
        slot = tick >> 2 * ring
        if (now >> 2 * ring) - slot < SLOTS:
            at = ring * SLOTS + slot % SLOTS
            rings[at] = max(0, rings[at] + change)


@kernel
def age(rings: Array, before: int, now: int) -> None:
    """Empty the slots that come round again between two ticks."""
    for ring in range(RINGS):
        old, new = before >> 2 * ring, now >> 2 * ring
        if old == new:
            break
        for slot in range(max(old + 1, new - SLOTS + 1), new + 1):
            rings[ring * SLOTS + slot % SLOTS] = 0


@kernel
def delay_bin(ticks: float) -> float:
    """Where a delay lies among the bins. The first holds all that is shorter than a tick."""
    return 0.0 if ticks < 1 else min(1 + 2 * math.log2(ticks), DELAY_BINS - 1e-9)


@kernel
def _younger(rings: Array, stand: int, now: float, ticks: float) -> float:
    """How many tries are less than `ticks` old, read from the narrowest ring that reaches."""
    ring = 0
    while ring < RINGS - 1 and ticks > (SLOTS - 1) << 2 * ring:
        ring += 1
    count = 0.0
    for back in range(SLOTS):
        slot = (stand >> 2 * ring) - back
        start, end = slot << 2 * ring, min((slot + 1) << 2 * ring, now)
        if end <= now - ticks:
            break
        inside = 1.0 if start >= now - ticks else (end - now + ticks) / (end - start)
        count += rings[ring * SLOTS + slot % SLOTS] * inside
    return count


@kernel
def delay_curve(experiment: Record, stand: int, now: int) -> Array:
    """The share of tries that win by the end of each bin. `stand` is the root's tick.

    Empty if no try is ever open.
    """
    if experiment.trial == TRIAL_REWARD:
        return np.empty(0)
    curve = np.empty(DELAY_BINS)
    wins = 0.0
    for at in range(DELAY_BINS):
        wins += experiment.delays[at]
    tried = experiment.tried + 1
    guess_weight = tried / (wins + 1)
    rate = total = younger = 0.0
    for at in range(DELAY_BINS):
        if at == 0:
            rate = experiment.delays[0] / tried
        else:
            before = younger
            younger = _younger(experiment.recent, stand, now / experiment.tick, _EDGES[at + 1])
            reached = max(0.0, experiment.tried - (before + younger) / 2)
            guess = _TAIL * rate if at > 1 else 0.0
            rate = (experiment.delays[at] + guess_weight * guess) / (reached + guess_weight)
        # One imagined win, spread over all bins, stands in until there are real ones.
        total += rate + 1 / (DELAY_BINS * tried)
        curve[at] = total
    return curve


@kernel
def undecided(experiment: Record, curve: Array, stand: int, now: int) -> Array:
    """Factors that turn rings standing at `stand` into the tries that are not yet losses.

    A slot's factor is its own share less that of the wider slot that also counts its tries.
    """
    shares = np.zeros(RINGS * SLOTS)
    factors = np.zeros(RINGS * SLOTS)
    rate = min(curve[-1], 0.99)
    ticks = now / experiment.tick
    for ring in range(RINGS - 1, -1, -1):
        for back in range(SLOTS):
            slot = (stand >> 2 * ring) - back
            at, start = ring * SLOTS + slot % SLOTS, slot << 2 * ring
            if now - start * experiment.tick < experiment.window:
                middle = ticks - (start + min((slot + 1) << 2 * ring, ticks)) / 2
                position = delay_bin(middle)
                whole = int(position)
                come = curve[whole]
                if whole > 0:
                    come -= (whole + 1 - position) * (curve[whole] - curve[whole - 1])
                come /= curve[-1]
                shares[at] = (1 - come) / (1 - rate * come)
                if experiment.half_life:
                    shares[at] *= 2.0 ** (-middle * experiment.tick / experiment.half_life)
            factors[at] = shares[at]
            if ring < RINGS - 1:
                factors[at] -= shares[(ring + 1) * SLOTS + (slot >> 2) % SLOTS]
    return factors


@kernel
def restraint(experiment: Record, in_flight: Array) -> Array:
    """How many of each arm's undecided tries count as losses all the same.

    A flat prior makes a new arm look far better than any real one, so it would take all traffic
    until its first results came, which is much more than it takes to judge it. A few dozen losses
    on account stop that, hardly move an arm with a record, and go as the tries are decided.
    """
    if experiment.trial == TRIAL_REWARD:
        return in_flight
    wins, rate = 0.0, experiment.win_rate
    for at in range(DELAY_BINS):
        wins += experiment.delays[at]
    most = _RESTRAINT_WINS * (1 - rate) / rate * wins / (wins + _SURE_WINS)
    held = np.empty(len(in_flight))
    for arm in range(len(held)):
        held[arm] = min(in_flight[arm], most)
    return held
