"""The arrays of one experiment. They are stored as they are laid out here.

Segment 0, the root, sees all traffic, and there is one more for each named segment. A *cell* is one
arm in one segment. Kernels get the EXPERIMENT record, and reach the rest through the functions at
the end. Times are epoch milliseconds.
"""

from typing import Any

import numpy as np

from stream_ts.arrays import record, view
from stream_ts.choice.layout import POLICY, POSTERIOR, SCORER
from stream_ts.compiled import Array, Record, kernel
from stream_ts.trial import INCIDENTS

ROOT = 0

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

EXPERIMENT = record(
    # Settings.
    window="<i8",
    tick="<i8",  # The width of the narrowest slot.
    half_life="<i8",  # 0 if the user set none.
    trial="<i4",
    reward="<i4",
    policy=POLICY,
    has_exploration="?",  # Whether the user set it.
    # The lengths of its arrays. Arms and segments include free places.
    arms="<i8",
    segment_count="<i8",
    period_count="<i8",
    period_room="<i8",
    goal_count="<i8",
    seen_segments="<i8",  # Named ones that have seen an event.
    clock="<i8",  # The latest time of this experiment's own events.
    period_end="<i8",
    paused="?",  # Set by the learner while rewards have stopped.
    has_bids="?",  # Whether a request has brought any.
    # The delay curve's data: tries in all, recent ones by age, and wins by delay.
    tried="<f8",
    recent=("<i4", RINGS * SLOTS),
    delays=("<f8", DELAY_BINS),
    win_rate="<f8",  # By the delay curve. It is set before each call of `believe` or `step`.
    slate_tries=("<i8", 2),  # Below the first position: without a segment, and with one.
    visibility=("<f8", POSITIONS),
    pooling="<f8",  # How many tries the other segments' evidence is worth at most.
    refit_due="<f8",
    step_due="<f8",
    lift_since="<i8",
    checked="<f8",  # How many decisions the CHECK records are about.
    # Addresses, which mean nothing once stored: the learner's kernels, and then the arrays.
    start="<i8",
    learn="<i8",
    step="<i8",
    believe="<i8",
    scorer=SCORER,
    segments="<i8",
    cells="<i8",
    frozen="<i8",
    goals="<i8",
    checks="<i8",
    periods="<i8",
    tallies="<i8",
    state="<i8",
    arm_state="<i8",
    cell_state="<i8",
    weights="<i8",
)

SEGMENT = record(
    next="<i4",  # Links the root to the segments that have seen an event.
    seen="<i4",
    active="<i8",  # When it last saw one.
    tick="<i8",  # Where the rings stand.
    landmark="<i8",  # The time at which a try has weight 1.
    moved="<f8",  # How much evidence has come, ever.
    # The frozen posteriors are refreshed when this segment or the root has moved this far...
    due="<f8",
    root_due="<f8",
    frozen_at="<i8",  # ...or when they are old.
    frozen_moved="<f8",
    policy=POLICY,
    # Where this segment's distribution table is cached. Meaningless once stored.
    table_start="<i4",
    table_room="<i4",
    table_nodes="<i4",
    table_round="<i4",
)

CELL = record(
    selections="<i8",
    wins="<i8",
    losses="<i8",
    pending="<i8",
    reward_total="<f8",
    # Evidence, weighted by time.
    tries=("<f8", POSITIONS),
    hits=("<f8", POSITIONS),
    total="<f8",
    squares="<f8",
    peak_at="<i8",  # The time of the last try whose reward made up most of `squares`, or 0.
    unpaid=("<i4", RINGS * SLOTS),  # Recent tries that have not won, by age.
    tick="<i8",  # Where those rings stand.
    # The arm's settings, in the root's cells only.
    prior=("<f8", 2),  # Beta(1, 1) unless `has_prior`.
    value="<f8",
    playing="?",
    has_prior="?",
)

# A goal other than the first, for one cell.
GOAL = record(wins="<i8", total="<f8")
# Of the decisions that were made elsewhere and gave this arm: how many, and the sums of 1 over
# their propensities and of its square.
CHECK = record(count="<f8", inverse="<f8", squares="<f8")

# A stretch of the experiment's history, and one arm's part of it.
PERIOD = record(
    start="<i8",
    end="<i8",
    tries="<f8",
    lift=("<f8", (2, 3)),  # For each group: tries, the sum of rewards, and of their squares.
    incidents=("<i8", INCIDENTS),
    favourite="<i4",  # The arm that its tallies' `blurred` is about.
    paused="?",  # Learning was, for some of it.
    left_out="?",  # Of the lift.
)
TALLY = record(
    selections="<i8",
    tries="<i8",
    wins="<i8",
    reward_total="<f8",
    p_best="<f8",
    # What to add to `tries` to compare arms fairly: for positions, and for trends inside it.
    adjustment="<f8",
    # What merging took from the surplus and the weight of the period's favourite against this arm,
    # as shares of what the two earned. See `comparing.py`.
    blurred=("<f4", 2),
)

EVIDENCE = record(tries="<f8", wins="<f8", total="<f8", squares="<f8")
COUNTS = record(selections="<i8", wins="<i8", losses="<i8", pending="<i8")


@kernel
def _row(address: int, row: int, rows: int, length: int, dtype: Any) -> Array:
    return view(address, rows * length, dtype)[row * length : (row + 1) * length]


@kernel
def group_of(position: int) -> int:
    return POSITION_GROUP[min(position, len(POSITION_GROUP) - 1)]


@kernel
def with_root(segment: int) -> range:
    """The root, and then the segment if it is another."""
    return range(ROOT, segment + 1, max(segment, 1))


@kernel
def segments_of(experiment: Record) -> Array:
    return view(experiment.segments, experiment.segment_count, SEGMENT)


@kernel
def cells_of(experiment: Record, segment: int) -> Array:
    return _row(experiment.cells, segment, experiment.segment_count, experiment.arms, CELL)


@kernel
def frozen_of(experiment: Record, segment: int) -> Array:
    """The posteriors that a segment's choices are drawn from."""
    return _row(experiment.frozen, segment, experiment.segment_count, experiment.arms, POSTERIOR)


@kernel
def goals_of(experiment: Record, segment: int, arm: int) -> Array:
    cell, cells = segment * experiment.arms + arm, experiment.segment_count * experiment.arms
    return _row(experiment.goals, cell, cells, experiment.goal_count, GOAL)


@kernel
def checks_of(experiment: Record) -> Array:
    return view(experiment.checks, experiment.arms, CHECK)


@kernel
def periods_of(experiment: Record) -> Array:
    return view(experiment.periods, experiment.period_count, PERIOD)


@kernel
def tallies_of(experiment: Record, period: int) -> Array:
    return _row(experiment.tallies, period, experiment.period_count, experiment.arms, TALLY)


@kernel
def state_of(experiment: Record, dtype: Any) -> Record:
    """The learner's own record. `dtype` must be the one that it declared, here and below."""
    return view(experiment.state, 1, dtype)[0]


@kernel
def arm_states_of(experiment: Record, dtype: Any) -> Array:
    return view(experiment.arm_state, experiment.arms, dtype)


@kernel
def cell_states_of(experiment: Record, segment: int, dtype: Any) -> Array:
    return _row(experiment.cell_state, segment, experiment.segment_count, experiment.arms, dtype)


@kernel
def weights_of(experiment: Record, dtype: Any) -> Record:
    return view(experiment.weights, 1, dtype)[0]


@kernel
def weights_in(weights: Array, dtype: Any) -> Record:
    """The same record, from the bytes that `score` is given."""
    return view(weights.ctypes.data, 1, dtype)[0]


@kernel
def arm_features_of(experiment: Record) -> Array:
    """Arm n's own features are words[words[n]:words[n + 1]]. Only a learner that scores has any."""
    return view(experiment.scorer.arm_features[0], experiment.scorer.arm_features[1], np.uint64)
