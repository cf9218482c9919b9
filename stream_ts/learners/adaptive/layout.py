"""What the adaptive learner stores. Times are epoch milliseconds."""

from stream_ts.arrays import record
from stream_ts.learners.layout import DELAY_BINS

EPOCHS = 10
FILTERS = 8

# An arm's log odds are mean + sqrt(variance) x its own standard normal + loading x one that all
# arms share. Doubt about the shared trend is in the loadings, so it favours no arm.
BELIEF = record(mean="<f8", variance="<f8", loading="<f8")

# The tries of a stretch of time, and what they have won so far.
EPOCH = record(
    start="<i8",
    end="<i8",
    middle="<f8",  # Their mean time.
    tries="<f8",
    settled="<f8",  # Those that came with their outcomes.
    wins="<f8",
    after_launch="?",  # It is the first since an arm joined.
    silent="?",  # Rewards stopped while it waited for them.
)

# How far the filters have come.
PROGRESS = record(
    weights=("<f8", FILTERS),
    age="<f8",  # The wins that the tries they have taken were expected to bring.
    time="<f8",
    drift="<f8",  # The variance that each arm's own changes have added up to.
)

STATE = record(
    epochs=(EPOCH, EPOCHS),
    queued="<i8",
    sealed="?",  # The next try starts an epoch.
    launched="?",  # An arm has joined since the last one started.
    wins_at_launch="<f8",
    waited="<i8",  # How old the last epoch to leave the queue was.
    progress=PROGRESS,  # Through the epochs that have left it.
    started_at="<i8",
    first_try_at="<i8",
    wins="<f8",
    # The last estimate, which also takes in the queue.
    estimated_at="<i8",
    stepped_at="<i8",  # NONE once a trial has followed.
    moved="<f8",  # Wins since, real and expected.
    due="<f8",
    awaited="<f8",  # The wins that open tries were still expected to bring.
    rate="<f8",
    average="<f8",  # Of the arms' log odds.
    level="<f8",  # The shared trend, in log odds from an arbitrary zero.
    drift="<f8",
    misfit="<f8",  # Of any arm's delays to the experiment's.
    # Silence, in the wins that should have come since the last one.
    heard_at="<i8",
    unanswered="<f8",  # What the tries made since will bring in the end.
    missing="<f8",
    usual_silence="<f8",
)

ARM_STATE = record(
    tries=("<f8", EPOCHS),
    wins=("<f8", EPOCHS),
    beliefs=(BELIEF, FILTERS),
    first_variance="<f8",  # Of its prior. It is 0 until one of its tries has left the queue.
    estimate=BELIEF,
    rate="<f8",  # As estimated while rewards were still coming.
    won="<f8",
    refunded="<f8",
    # Since ticks were of this length: its tries that waited for rewards, and their wins by delay.
    tick="<i8",
    awaiting="<f8",
    timed="<i8",
    delays=("<u4", DELAY_BINS),
    playing="?",
    unproven="?",  # The verdict waits for a few more of its tries.
)

# One segment's evidence on one arm, as it was worth at this level, drift and time.
CELL_STATE = record(wins="<f8", tries="<f8", level="<f8", drift="<f8", time="<i8")
