"""Beta-Bernoulli Thompson sampling: the prior, plus wins and losses."""

from stream_ts.compiled import Array, Record, kernel
from stream_ts.learners.contract import Learner, register
from stream_ts.learners.delay import restraint
from stream_ts.learners.layout import ROOT, cells_of
from stream_ts.learners.posterior import set_posteriors


@kernel
def believe(
    experiment: Record,
    segment: int,
    now: int,
    own: Array,
    overall: Array,
    in_flight: Array,
    policy: Record,
    posteriors: Array,
) -> None:
    arms, losses_on_account = cells_of(experiment, ROOT), restraint(experiment, in_flight)
    set_posteriors(experiment, arms, own, overall, losses_on_account, posteriors)


register(Learner("textbook", 1, believe))
