"""The contextual learner."""

from stream_ts.learners.contract import Learner, register
from stream_ts.learners.textbook import believe

register(Learner("contextual", 0, believe))
