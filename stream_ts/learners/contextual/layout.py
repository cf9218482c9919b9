"""The contextual learner's records. Their size is fixed, and they are stored as laid out here.

`WEIGHTS` is all that choices and reports need, and goes to clients. It is mostly zeros. `STATE` is
the evidence behind it, and stays with the worker. Times are epoch milliseconds.
"""

from stream_ts.arrays import record
from stream_ts.learners.adaptive import layout as adaptive

# A *field* is a feature's name. Those of requests come first, then those of arms.
REQUEST_FIELDS, ARM_FIELDS = 1024, 512
FIELDS = REQUEST_FIELDS + ARM_FIELDS
KNOTS, BATCH = 17, 64

# A *group* is the weights that have one prior variance, its *width*. An even group's weights are
# shared by all arms, and in the odd group after it each arm has its own. The intercepts come first,
# then three pairs for each field (its value, a number's coarse bends, its fine ones), then crosses.
SHARED_INTERCEPT, OWN_INTERCEPTS, FIRST_FIELD_GROUP = range(3)
FIELD_GROUPS, CROSSES = 6, 4096
FIRST_ARM_GROUP = FIRST_FIELD_GROUP + REQUEST_FIELDS * FIELD_GROUPS
FIRST_CROSS_GROUP = FIRST_FIELD_GROUP + FIELDS * FIELD_GROUPS
GROUPS = FIRST_CROSS_GROUP + 2 * CROSSES

TABLE = 1 << 17
ARMS = 1 << 14
EXAMPLES, AXES, SIGNALS = 4096, 48, 9
QUEUE, QUEUE_WORDS, DELAY_BINS = 1 << 14, 1 << 17, 160
SAMPLES, SAMPLE_WORDS, LABELS = 256, 48, 1024

FIELD = record(
    name="<u4",  # 0 in a free slot.
    rank="<u2",  # By relevance, among the fields of its side.
    axis="<u2",  # Its row of the examples' points, from 1. 0 if it has none.
    centre="<f8",
    spread="<f8",  # 0 for a category, and for a number that has not varied.
    knots=("<f8", KNOTS),  # A number's quantiles, evenly spaced.
)
FIELD_STATE = record(credit="<i8", numbers="<i8", batch=("<f8", BATCH))

# What the data alone say of one weight: a Gaussian, as its precision and precision times mean.
SITE = record(tag="<u4", group="<u2", credit="<u2", precision="<f4", pull="<f4")
# Its posterior: the mean in 1,024ths, and the deviation in 65,535ths of the prior's.
WEIGHT = record(tag="<u2", mean="<i2", deviation="<u2")
# `firsts` are the recent `uses` that found no weight. `relevance` is the variance that it explains.
GROUP = record(width="<f4", uses="<f4", firsts="<f4", relevance="<f4")

ARM = record(
    id="<u4",  # Names its own weights. Unlike its number, it is never given to another arm.
    recent="<f4",  # Its tries, fading over a few thousand.
    prior=("<f4", 2),  # Zeros unless the user set one.
    overall=("<f4", 2),  # The Beta of its rate if everyone got it. Zeros until that is worked out.
)

# Past tries, for finding a request's neighbours.
MEMORY = record(
    in_use="?",
    seen="<i8",
    blend=("<f8", SIGNALS),
    scales=("<f4", AXES),
    is_number=("u1", AXES),
    points=("u1", (AXES, EXAMPLES)),
    outcomes=(record(arm="<u4", tries="<f4", reward="<f4", expected="<f4"), EXAMPLES),
)
MEMORY_STATE = record(
    gains=("<f8", 2),  # In log likelihood: over the main regression, and over no features.
    covariance=("<f8", (SIGNALS, SIGNALS)),
    boosts=("<f8", AXES),
    times=("<i8", EXAMPLES),
)

# A recent request's words and then its arm's, and the text behind a common word or a name.
SAMPLE = record(features="<i4", own="<i4", words=("<u8", SAMPLE_WORDS))
LABEL = record(word="<u8", credit="<i8", text=("u1", 64))

WEIGHTS = record(
    in_use="?",  # Whether choices are made from these weights.
    proved="?",  # Whether features have been seen to change which arm is best.
    unit="<f8",
    arms=(ARM, ARMS),
    fields=(FIELD, FIELDS),
    widths=("<f4", GROUPS),  # 0 for a group too slight to change a choice.
    table=(WEIGHT, TABLE),
    memory=MEMORY,
    sampled="<i8",
    samples=(SAMPLE, SAMPLES),
    labels=(LABEL, LABELS),
)

# A try that waits for its reward. Its words and then its arm's start at `first`.
TRY = record(
    key="<u8",
    time="<i8",
    first="<i8",
    total="<f8",
    tries="<f4",
    stands_for="<f4",
    arm="<u4",
    arm_id="<u4",
    features="<u2",
    own="<u2",
)
WAITING = record(
    head="<i8",  # Tries, and then words, are numbered without end and lie in rings.
    tail="<i8",
    word_tail="<i8",
    load="<f8",  # The share of the rings that would be full if every try were let in.
    admitted="<f8",  # The share of tries that is.
    opened_at="<i8",  # Payments for earlier tries are passed over.
    hold="<i8",
    lag="<f8",  # The most tries that lately came between a try and its payment.
    delays=("<f8", DELAY_BINS),
    places=("<u2", 4 * QUEUE),  # By key.
    tries=(TRY, QUEUE),
    words=("<u8", QUEUE_WORDS),
)

STATE = record(
    adaptive=adaptive.STATE,  # It must be first: the adaptive learner reads it in place.
    last_arm_id="<i8",
    arm_counts=("<f4", ARMS),
    # What has been learned from: how many outcomes, their tries, and their rewards in units.
    learned="<i8",
    tries="<f8",
    won="<f8",
    missed="<f8",  # The tries that came before any features did.
    amounts=("<f8", 2),  # The sum of amounts, and of their squares.
    dispersion=("<f8", 2),  # Recent squared errors, and what wins and losses would give.
    review_due="<i8",
    reviewed_at="<i8",
    reviewed_tries="<f8",
    reviewed_won="<f8",
    usual=("<f8", 2),  # Tries and rewards before the last review, fading.
    payments=("<f8", 2),  # Recent rewards: those learned apart from their tries, and all.
    # Since the last review, of the part of the log odds that differs among arms: sums of its
    # powers 0, 1 and 2 weighted by information, and of its powers 0 and 1 weighted by error.
    calibration=("<f8", 5),
    doubt="<f8",
    fields=(FIELD_STATE, FIELDS),
    groups=(GROUP, GROUPS),
    sites=(SITE, TABLE),
    memory=MEMORY_STATE,
    waiting=WAITING,
)

# One input of the regression. `key` names its weight, together with the arm if `group` is odd.
TERM = record(key="<u8", x="<f4", group="<i4")
# A feature as read. A number has a `place` from 0 to 1. A category has -1, and a `value`.
READING = record(key="<u8", x="<f4", place="<f4", slot="<i4", value="<u4")
