"""Keep the frozen posteriors that choices are drawn from close to the evidence.

When to refresh depends on the experiment's own events and nothing else. A young experiment
refreshes on every outcome; a busy one, after a sixty-fourth of its evidence or a few dozen
outcomes, whichever is less; and any does when a second has passed. A refresh costs in proportion to
the arms, so one with more than a thousand also waits for a try for each hundred arms, or, after a
minute, for each thousand.
"""

import numpy as np

from stream_ts.choice.layout import UNSHARED
from stream_ts.choice.request import tidy
from stream_ts.compiled import Array, Record, kernel
from stream_ts.learners.contract import call_believe, call_step
from stream_ts.learners.delay import delay_curve
from stream_ts.learners.evidence import OPEN_TRY, touch
from stream_ts.learners.fitting import refit
from stream_ts.learners.freaks import capped
from stream_ts.learners.layout import ROOT, cells_of, frozen_of, segments_of
from stream_ts.learners.weighing import evidence

_STALE_MS, _WIDE_STALE_MS = 1000, 60_000
_EVIDENCE_SHARE = 1 / 64
_HOPE_STEPS = 1024  # With all its digits, it would double what a large model takes to publish.
_WIDE, _WIDE_ARMS_A_TRY = 1000, 100


@kernel
def is_stale(experiment: Record, index: int) -> bool:
    segments = segments_of(experiment)
    segment, age = segments[index], experiment.clock - segments[index].frozen_at
    if segment.moved >= segment.due or segments[ROOT].moved >= segment.root_due:
        return True
    tries = (segment.moved - segment.frozen_moved) / OPEN_TRY
    if experiment.arms <= _WIDE or tries * _WIDE_ARMS_A_TRY >= experiment.arms:
        return bool(age >= _STALE_MS)
    return bool(age >= _WIDE_STALE_MS and tries * _WIDE >= experiment.arms)


@kernel
def _patience(arms: int, found: Array, most: float) -> float:
    """How far evidence may move before a refresh, which costs more the more arms there are."""
    tries = 0.0
    for one in found:
        tries += one.tries
    return max(1.0, (arms - 12) / 4, min(tries * _EVIDENCE_SHARE, most))


@kernel
def root_evidence(experiment: Record, now: int) -> tuple[Array, Array, Array]:
    """The delay curve, all traffic's evidence, and the tries left out of that."""
    curve = delay_curve(experiment, segments_of(experiment)[ROOT].tick, now)
    experiment.win_rate = min(curve[-1], 1.0) if len(curve) else 0.0
    overall, in_flight = evidence(experiment, ROOT, curve, now)
    return curve, overall, in_flight


@kernel
def believe(
    experiment: Record,
    index: int,
    now: int,
    evidences: tuple[Array, Array, Array],
    policy: Record,
    posteriors: Array,
) -> None:
    """Ask the learner, given the segment's evidence, the root's, and the tries in flight.

    `policy` must start as the experiment's.
    """
    own, overall, in_flight = evidences
    own = capped(experiment, index, own, overall, now)
    overall = own if index == ROOT else capped(experiment, ROOT, overall, overall, now)
    for one in posteriors:
        one.hope = 1.0
    call_believe(
        experiment.believe, (experiment, index, now, own, overall, in_flight, policy, posteriors)
    )
    if experiment.has_exploration or not 0.0001 <= policy.exploration <= 100:
        policy.exploration = experiment.policy.exploration
    if experiment.has_exploration or not 0 <= policy.optimism <= 10:
        policy.optimism = 0.0
    policy.uniform = min(policy.uniform, 1.0) if policy.uniform > 0 else 0.0
    arms = cells_of(experiment, ROOT)
    for arm in range(len(arms)):
        tidy(posteriors[arm], arms[arm].value * arms[arm].playing)
        hope = posteriors[arm].hope
        posteriors[arm].hope = np.rint(hope * _HOPE_STEPS) / _HOPE_STEPS if 0 <= hope <= 10 else 1.0
    posteriors[0].share = UNSHARED


@kernel
def step(experiment: Record, overall: Array) -> None:
    call_step(experiment.step, (experiment, experiment.clock, overall))
    patience = _patience(experiment.arms, overall, max(32.0, float(experiment.arms)))
    experiment.step_due = segments_of(experiment)[ROOT].moved + 2 * patience


@kernel
def refresh(experiment: Record, index: int) -> None:
    """Freeze a segment's posteriors as they are now."""
    root, segment = segments_of(experiment)[ROOT], segments_of(experiment)[index]
    now, arms = experiment.clock, experiment.arms
    touch(experiment, index)
    if root.moved >= experiment.refit_due:
        refit(experiment)
    curve, overall, in_flight = root_evidence(experiment, now)
    own = overall if index == ROOT else evidence(experiment, index, curve, now)[0]
    if experiment.step:
        step(experiment, overall)
    segment.policy = experiment.policy
    posteriors = frozen_of(experiment, index)
    believe(experiment, index, now, (own, overall, in_flight), segment.policy, posteriors)

    segment.due = segment.moved + _patience(arms, own, max(32.0, float(arms)))
    # A segment sees a small part of the root's traffic, so it can let more of that pass.
    share = 1 + experiment.seen_segments / 8
    segment.root_due = root.moved + _patience(arms, overall, np.inf) * share
    segment.frozen_at, segment.frozen_moved, segment.table_nodes = now, segment.moved, 0
