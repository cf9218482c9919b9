"""Thompson sampling on features of requests and arms. docs/contextual.md describes the model."""

from stream_ts.learners.adaptive.layout import ARM_STATE, CELL_STATE
from stream_ts.learners.contextual.layout import STATE, WEIGHTS
from stream_ts.learners.contextual.learner import believe, learn, start, step
from stream_ts.learners.contextual.report import describe
from stream_ts.learners.contextual.scoring import score
from stream_ts.learners.contract import Learner, register

register(
    Learner(
        "contextual",
        1,
        believe,
        start=start,
        learn=learn,
        step=step,
        score=score,
        describe=describe,
        state=STATE,
        arm_state=ARM_STATE,
        cell_state=CELL_STATE,
        weights=WEIGHTS,
    )
)
