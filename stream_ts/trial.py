"""What the join tells counts, learners and `evaluate`: a change in one try of one arm."""

from stream_ts.arrays import record

# What one try is, and what a reward may be: the settings `trial` and `reward`.
TRIAL_DECISION, TRIAL_IMPRESSION, TRIAL_REWARD = range(3)
TRIALS = {"decision": TRIAL_DECISION, "impression": TRIAL_IMPRESSION, "reward": TRIAL_REWARD}
BINARY, FRACTION, AMOUNT = range(3)
REWARDS = {"binary": BINARY, "fraction": FRACTION, "amount": AMOUNT}

# The goal that is optimised. The others are numbered from 1.
MAIN_GOAL = 0

# Something went wrong with an event, which the report may warn of.
UNMATCHED_REWARD, TWO_ARMS, USER_MOVED, SEGMENT_OVERFLOW = range(1, 5)
INCIDENTS = 5

TRIAL = record(
    # Which try it is.
    experiment="<i4",
    segment="<i4",
    arm="<i4",
    position="<i4",
    time="<i8",  # Of the decision, in epoch milliseconds.
    key="<u8",  # The same for a try and all its payments.
    # What has changed.
    selections="<i4",
    goal="<i4",  # What the next four fields are about.
    wins="<f8",  # -1 after a full refund.
    total="<f8",
    squares="<f8",
    value="<f8",  # What the try has now earned in all.
    tries="<f8",
    losses="<i4",
    delay="<i8",  # From the decision to the payment.
    settled="?",  # Its outcome came with it, so it was never open.
    closed="?",
    incident="<u1",
    # For lift: whether the holdout's arm could have been chosen, and whether it was held out.
    compared="?",
    holdout="?",
    # Of a selection: its propensity, or 0, and whether another system chose it from all arms.
    checkable="?",
    propensity="<f8",
    row="<i4",  # Where the join keeps its features, or NONE.
    operation="<i4",  # What led to it.
)
