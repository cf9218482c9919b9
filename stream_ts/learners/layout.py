"""The arrays that hold what the bandits have learned. They are stored as they are laid out here.

An experiment has a root segment, which sees all its traffic, and one more for each named segment.
A segment has a run of cells, one for each arm. Times are epoch milliseconds.
"""

from typing import Any, NamedTuple

import numpy as np

from stream_ts.compiled import Array

NONE = -1

TRIAL_DECISION, TRIAL_IMPRESSION, TRIAL_REWARD = range(3)
TRIALS = {"decision": TRIAL_DECISION, "impression": TRIAL_IMPRESSION, "reward": TRIAL_REWARD}
BINARY, FRACTION, AMOUNT = range(3)
REWARDS = {"binary": BINARY, "fraction": FRACTION, "amount": AMOUNT}

# Recent tries are counted by age in rings of slots. Each ring's slots are four times as wide as
# the last one's, and the widest ring spans the window.
RINGS, SLOTS = 6, 8
TICKS_PER_WINDOW = (SLOTS - 1) * 4 ** (RINGS - 1)
DELAY_BINS = 27

# Slate positions share a visibility within these groups: 1, 2, 3, 4, 5, 6-7, 8-10, and the rest.
POSITION_GROUP = (0, 1, 2, 3, 4, 5, 5, 6, 6, 6, 7)
POSITIONS = 8

# The two groups that a holdout compares.
BANDIT, HELD_OUT = range(2)


def record(**fields: Any) -> np.dtype[np.void]:
    """A structured type with C alignment."""
    return np.dtype(list(fields.items()), align=True)


# All that choosing needs, beside the posteriors.
POLICY = record(seed="<u8", floor="<f8", exploration="<f8", holdout="<f8", holdout_arm="<i8")

EXPERIMENT = record(
    window="<i8",
    tick="<i8",  # The width of the narrowest slot.
    half_life="<i8",  # 0 if evidence never fades.
    trial="<i4",
    reward="<i4",
    arms="<i4",  # Removed ones included.
    root="<i4",
    segments="<i8",  # Those that have seen an event.
    clock="<i8",  # The latest time of this experiment's own events.
    # The delay curve's data: tries in all, recent ones by age, and wins by delay.
    tried="<f8",
    recent=("<i4", RINGS * SLOTS),
    delays=("<f8", DELAY_BINS),
    slate_tries=("<i8", 2),  # Below the first position: without a segment, and with one.
    visibility=("<f8", POSITIONS),
    pooling="<f8",  # How many tries the other segments' evidence is worth at most.
    refit_due="<f8",
    lift_since="<i8",
    lift=("<f8", (2, 3)),  # For each group: tries, the sum of rewards, and of their squares.
)

SEGMENT = record(
    experiment="<i4",
    first_cell="<i4",
    next="<i4",  # Links the root to the segments that have seen an event.
    seen="<i4",
    tick="<i8",  # Where the rings stand.
    landmark="<i8",  # The time at which a try has weight 1.
    moved="<f8",  # How much evidence has come, ever.
    # The frozen posteriors are refreshed when this segment or the root has moved this far...
    due="<f8",
    root_due="<f8",
    frozen_at="<i8",  # ...or when they are old.
    # Where this segment's distribution table is cached. Meaningless once stored.
    table_start="<i4",
    table_room="<i4",
    table_nodes="<i8",
)

CELL = record(
    selections="<i8",
    wins="<i8",
    losses="<i8",
    pending="<i8",
    # Evidence, weighted by time.
    tries=("<f8", POSITIONS),
    hits=("<f8", POSITIONS),
    total="<f8",
    squares="<f8",
    unpaid=("<i4", RINGS * SLOTS),  # Recent tries that have not won, by age.
    # The arm's settings, in the root's cells only.
    prior=("<f8", 2),
    value="<f8",
    playing="<i8",
)

# An arm's mean reward is `unit` times a Beta(alpha, beta) rate. It is ranked by `scale` times that
# rate, and `scale` is 0 if it cannot be chosen.
POSTERIOR = record(alpha="<f8", beta="<f8", unit="<f8", scale="<f8", share="<f8")

# The first frozen share, until a plain request needs the shares worked out.
UNSHARED = -1.0

EVIDENCE = record(tries="<f8", wins="<f8", total="<f8", squares="<f8")
COUNTS = record(selections="<i8", wins="<i8", losses="<i8", pending="<i8")
SLOT = record(arm="<i8", propensity="<f8")


class Bandits(NamedTuple):
    """Every experiment of one engine. `policies` runs beside `experiments`, `frozen` by `cells`."""

    experiments: Array
    policies: Array
    segments: Array
    cells: Array
    frozen: Array
    tables: Array  # A cache; its first element, as an integer, says how much of it is used.
