"""Beta-Bernoulli Thompson sampling: the prior, plus wins and losses."""

from stream_ts.compiled import Array, Record, kernel
from stream_ts.learners.amounts import scale_by_amounts
from stream_ts.learners.contract import Learner, register
from stream_ts.learners.delay import restraint
from stream_ts.learners.layout import ROOT, cells_of
from stream_ts.learners.posterior import borrowed_shares
from stream_ts.trial import AMOUNT


@kernel
def _successes(experiment: Record, found: Record) -> float:
    return float(min(found.wins if experiment.reward == AMOUNT else found.total, found.tries))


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
    """Add a segment's own evidence, and some of the others', to the priors in the root's cells."""
    arms, on_account = cells_of(experiment, ROOT), restraint(experiment, in_flight)
    shares = borrowed_shares(experiment, arms, own, overall)
    for arm in range(len(posteriors)):
        wins, share = _successes(experiment, own[arm]), shares[arm]
        other_tries = max(0.0, overall[arm].tries - own[arm].tries)
        other_wins = min(max(_successes(experiment, overall[arm]) - wins, 0.0), other_tries)
        other_losses = share * (other_tries - other_wins)
        one = posteriors[arm]
        one.alpha = arms[arm].prior[0] + wins + share * other_wins
        one.beta = arms[arm].prior[1] + (own[arm].tries - wins) + other_losses + on_account[arm]
    scale_by_amounts(experiment, own, overall, shares, posteriors)


register(Learner("textbook", 1, believe))
