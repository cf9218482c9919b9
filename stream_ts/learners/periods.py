"""An experiment's history: counts by the time of the decision, in periods that widen with age.

They follow the experiment's own clock. A stretch without events has no period.
"""

from stream_ts.arrays import clear
from stream_ts.compiled import Record, kernel
from stream_ts.learners.comparing import merge_tallies, most_tried
from stream_ts.learners.layout import periods_of, tallies_of
from stream_ts.trial import INCIDENTS

_MINUTE, _HOUR, _DAY = 60_000, 3_600_000, 86_400_000
_NARROWEST = 10_000
# From each age on, periods are merged up to this width. Later they double with each doubling.
_WIDTHS = (
    (2 * _MINUTE, _MINUTE),
    (15 * _MINUTE, 10 * _MINUTE),
    (3 * _HOUR, _HOUR),
    (2 * _DAY, _DAY),
)
_DAILY = 93 * _DAY
# Within an hour, a period goes on until it has this many tries for each arm.
_LEAST_TRIES = 10
# An experiment with more than about 800 arms has fewer periods.
_MOST, _FEWEST, _MOST_TALLIES = 256, 16, 200_000


@kernel
def most_periods(arms: int) -> int:
    return min(max(_MOST_TALLIES // max(arms, 1), _FEWEST), _MOST)


@kernel
def period_at(experiment: Record, time: int) -> int:
    """The last period that starts by this time, or else the first."""
    periods = periods_of(experiment)
    index = len(periods) - 1
    while index > 0 and periods[index].start > time:
        index -= 1
    return index


@kernel
def leave_out(experiment: Record, start: int, end: int) -> None:
    """Take out of the lift the periods that overlap a stretch, and mark them in the history."""
    for period in periods_of(experiment):
        if period.start < end and start < period.end:
            period.paused = period.left_out = True
            period.lift[:] = 0


@kernel
def _width(age: int) -> int:
    width = _NARROWEST
    for least_age, wider in _WIDTHS:
        if age >= least_age:
            width = wider
    while age >= _DAILY and 6 * width <= age:
        width *= 2
    return width


@kernel
def _merge(experiment: Record, index: int, favourite: int) -> None:
    """Make a period part of the one before it."""
    merge_tallies(experiment, index, favourite)
    periods = periods_of(experiment)
    older, newer = periods[index - 1], periods[index]
    older.end, older.tries = newer.end, older.tries + newer.tries
    older.paused, older.left_out = older.paused or newer.paused, older.left_out and newer.left_out
    for group in range(2):
        for power in range(3):
            older.lift[group, power] += newer.lift[group, power]
    for incident in range(INCIDENTS):
        older.incidents[incident] += newer.incidents[incident]
    for later in range(index + 1, len(periods)):
        periods[later - 1] = periods[later]
        target, source = tallies_of(experiment, later - 1), tallies_of(experiment, later)
        for arm in range(experiment.arms):
            target[arm] = source[arm]
    experiment.period_count -= 1


@kernel
def _thin(experiment: Record, now: int) -> None:
    """Merge what age allows, and then the narrowest for their age, until there is room for one."""
    periods, favourite = periods_of(experiment), most_tried(experiment)
    for index in range(len(periods) - 1, 0, -1):
        older, newer = periods[index - 1], periods[index]
        width = _width(now - newer.end)
        # A late win must still be told apart from one that is left out of the lift.
        can_mix = older.left_out == newer.left_out or now - newer.end > experiment.window
        if older.start // width == (newer.end - 1) // width and can_mix:
            _merge(experiment, index, favourite)
    while experiment.period_count >= most_periods(experiment.arms):
        narrowest, least = 1, 2.0
        for index in range(1, experiment.period_count):
            start = periods[index - 1].start
            if (periods[index].end - start) / (now - start) < least:
                narrowest, least = index, (periods[index].end - start) / (now - start)
        _merge(experiment, narrowest, favourite)


@kernel
def lengthen(experiment: Record, now: int) -> bool:
    """Have the last period reach this time, if it has little in it and is of the same hour."""
    last = periods_of(experiment)[-1]
    if last.tries >= _LEAST_TRIES * experiment.arms or last.start // _HOUR != now // _HOUR:
        return False
    last.end = experiment.period_end = (now // _NARROWEST + 1) * _NARROWEST
    last.paused, last.left_out = (
        last.paused or experiment.paused,
        last.left_out or experiment.paused,
    )
    if last.left_out:
        last.lift[:] = 0
    return True


@kernel
def open_period(experiment: Record, now: int) -> None:
    """There must be room for one more."""
    _thin(experiment, now)
    experiment.period_count += 1
    period = periods_of(experiment)[-1]
    clear(period)
    for tally in tallies_of(experiment, experiment.period_count - 1):
        clear(tally)
    period.start = now // _NARROWEST * _NARROWEST
    period.end = experiment.period_end = period.start + _NARROWEST
    period.paused = period.left_out = experiment.paused
