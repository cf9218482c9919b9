"""The default learner: Thompson sampling that allows for trends, drift and tracking outages.

Tries wait for their rewards in `epochs`. A bank of Kalman `filters` on the arms' log odds then
takes the epochs in order, each filter assuming its own speeds of change. Time is measured in wins,
so nothing depends on the amount of traffic or the length of a day.
"""

from stream_ts.learners.adaptive.adoption import start
from stream_ts.learners.adaptive.layout import ARM_STATE, CELL_STATE, STATE
from stream_ts.learners.adaptive.learner import believe, learn, step
from stream_ts.learners.contract import Learner, register

register(
    Learner(
        "adaptive",
        1,
        believe,
        start,
        learn,
        step,
        state=STATE,
        arm_state=ARM_STATE,
        cell_state=CELL_STATE,
    )
)
