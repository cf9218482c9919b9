"""The adaptive learner."""

from stream_ts.learners.contract import Learner, register
from stream_ts.learners.textbook import believe

register(Learner("adaptive", 0, believe))
