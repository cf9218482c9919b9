"""What choosing takes and gives. POLICY and POSTERIOR are stored as they are laid out here."""

import numpy as np

from stream_ts.arrays import Hook, record

# All that choosing needs, beside the posteriors. A declared winner is a holdout of everyone.
POLICY = record(
    seed="<u8",
    floor="<f8",
    exploration="<f8",
    holdout="<f8",
    holdout_arm="<i8",
    uniform="<f8",  # The share of the rest that the learner wants spread evenly.
    optimism="<f8",  # How many standard deviations of the log odds every draw is raised by.
    concluded="<i4",
    uneven="<i2",  # Whether some arms' rewards seem to come later than others'.
    rough="<i2",  # Whether draws may come from `rough.py`'s table.
    level_doubt="<f8",  # For the report: a variance of log odds that all arms share.
)

# An arm's mean reward is `unit` times a Beta(alpha, beta) rate. It is ranked by `scale` times that
# rate, and `scale` is 0 if it cannot be chosen. Its optimism is the policy's times `hope`.
POSTERIOR = record(alpha="<f8", beta="<f8", unit="<f8", scale="<f8", share="<f8", hope="<f8")
# The first arm's share, until a plain request needs the shares worked out.
UNSHARED = -1.0

# An arm on offer. Its `value` for this request is 0 if it has only its usual one, and its features
# for this request are words[first:last].
CANDIDATE = record(arm="<i8", value="<f8", first="<i8", last="<i8")
SLOT = record(arm="<i8", propensity="<f8")

# A learner's kernel that turns features into posteriors for one request:
# score(weights, arm_features, features, candidates, words, posteriors).
SCORE = Hook([np.uint8], [np.uint64], [np.uint64], [CANDIDATE], [np.uint64], [POSTERIOR])
# Its address, which is 0 for a learner without one, and the address and length of what it reads.
SCORER = record(score="<i8", weights=("<i8", 2), arm_features=("<i8", 2))
call_score = SCORE.call
