"""A log's tries one by one, with their features, to warm-start a contextual experiment."""

from collections.abc import Iterator, Sequence

from stream_ts.events.messages import Change
from stream_ts.offline.evaluation.trials import Trials
from stream_ts.offline.tables.changes import Sum, changes_of

_FIELDS = ["line", "time", "arm", "segment", "context", "reward", "weight"]


def lessons(trials: Trials, without: Sequence[tuple[int, int]]) -> list[Change] | None:
    """Those outside the periods. None if the log has no features, so that its sums say it all."""
    return list(changes_of(_sums(trials, without))) if len(trials.contexts) > 1 else None


def _sums(trials: Trials, without: Sequence[tuple[int, int]]) -> Iterator[Sum]:
    for line, time, arm, segment, context, reward, weight in trials.rows[_FIELDS].tolist():
        if not any(start <= time < end for start, end in without):
            about = trials.arms[arm], trials.segments[segment], trials.contexts.json(context)
            figures = weight, weight * (reward > 0), weight * reward, weight * reward**2
            yield Sum(line, time, trials.experiment, *about, *figures)
