"""What passes between Python and the compiled loop: operations in, answers out."""

from stream_ts.arrays import NONE, Hash, packing, record
from stream_ts.choice.offer import Asking

# The kinds of operation. Each event becomes one.
SKIP = 0  # It has been refused.
REQUEST = 1
RECORD = 2  # A decision that was made elsewhere.
IMPRESSION = 3
REWARD = 4
USER_REWARD = 5
OUTCOME = 6  # A reward that is a try by itself.
OUTCOME_THEN_REQUEST = 7  # With `choose_on_reward`.


class Operation(Asking, gc=False):
    """Its operands are those of `Asking`, and then the slots of the choice that is `given`."""

    kind: int = SKIP
    experiment: int = 0
    segment: int = 0
    overflow: bool = False  # Its segment is past the limit, so it has the root.
    words: int = 0  # The length of all its operands.
    # These and `key` are filled in as it is run.
    time: int = 0
    check: int = 0
    has_user: bool = False
    user_check: int = 0
    # A choice that stands in place of the engine's own: how many slots, and its rows' flags.
    given: int = 0
    flags: int = 0
    proposed: bool = False  # It is published, and yields to a sticky user's arm unless `shown`.
    shown: bool = False
    # A reward or an impression.
    arm: int = NONE
    value: float = 0.0
    goal: int = 0
    adds: bool = False
    tag: Hash = 0  # The same for a reward and its repeats.
    receipt: float = 0.0  # From the hash of its `reward_id`, if it has one.
    has_id: bool = False
    next_key: Hash = 0  # With `next_check`: the id of the request that follows an outcome.
    next_check: int = 0


OPERATION, pack = packing(Operation)

# The 128-bit hash of an operation's id.
HASH = record(key="<u8", check="<u4", unused="<u4")

# A decision to publish, or a refusal if `outcome` is one. A slate has the next `length` positions.
ANSWER = record(
    operation="<i4",
    outcome="<i4",
    experiment="<i4",
    segment="<i4",
    arm="<i4",
    length="<i2",
    holdout="?",
    returning="?",
    propensity="<f8",
)
POSITION = record(experiment="<i4", arm="<i4", propensity="<f8")

# For each experiment's number: where its EXPERIMENT record is, and whether it has changed since its
# model was last taken, and since it was last saved.
PLACE = record(address="<i8", unpublished="?", unsaved="?")

MACHINE = record(
    # How far the program has run.
    operation="<i8",
    operand="<i8",
    answer_count="<i8",
    position_count="<i8",
    answers_before="<i8",  # Those of operations that have ended.
    trials_read="<i8",
    event=OPERATION,  # The operation in hand.
    operands="<i8",  # The address of its operands.
    is_running="?",  # Whether it has been taken up and has no outcome yet.
    silent="?",  # Whether a request that comes with its choice gets no other.
    # Addresses and lengths.
    store="<i8",
    places=("<i8", 2),
    answers=("<i8", 2),
    positions=("<i8", 2),
    tables=("<i8", 2),
    slots=("<i8", 2),  # Room for the longest slate.
)
