"""The two plots that a replay's page has for each experiment."""

import numpy as np
from markupsafe import Markup

from stream_ts.compiled import Array
from stream_ts.offline.html import plots
from stream_ts.offline.html.axes import Axis, fitted_axis, number_axis, time_axis
from stream_ts.offline.html.markup import aside, tag
from stream_ts.offline.replay.history import Course

_DAY_S = 86_400
# A band's steps rest on about this many selections or more, where the log has enough of them.
_STEP_SELECTIONS = 200
_FEWEST_STEPS, _MOST_STEPS = 8, 60


def course_plots(course: Course, arms: list[str], is_rate: bool) -> list[Markup]:
    if len(set(course.moments)) < 2 or not course.all_traffic.any():
        return [aside("There is too little traffic to plot.")]
    x, at, marks = _along(course)
    subject = "Rate" if is_rate else "Mean reward"
    y = fitted_axis("(early swings may leave the plot)", course.means, is_rate)
    means = dict(zip(arms, course.means, strict=True))
    drawn = [
        plots.bands("Share of traffic", x, *_shares(course, arms, x.low, at), marks),
        plots.lines(f"{subject} as it was learned", x, y, at, means, marks),
    ]
    dashes = aside("A dashed line marks where a repair or a warm start changed the counts.")
    return [tag("div", *drawn, class_="plots"), *([dashes] if marks else [])]


def _along(course: Course) -> tuple[Axis, Array, list[float]]:
    """The axis, of time if the log has times, and where the samples and the repairs lie on it."""
    events, times = np.array(course.moments).T
    if times[0] > _DAY_S and len(set(times)) > len(times) / 2 and times[-1] - times[0] > 4:
        return time_axis(times[0], times[-1]), times, [each.time for each in course.adjusted]
    tries = np.diff(course.all_traffic, prepend=0).clip(0).cumsum()
    marks = np.interp([each.events for each in course.adjusted], events, tries).tolist()
    return number_axis("tries so far", 0, tries[-1]), tries, marks


def _shares(
    course: Course, arms: list[str], start: float, at: Array
) -> tuple[Array, dict[str, Array]]:
    """The edges of the steps, and each arm's share of the traffic between them."""
    counted = np.vstack([course.traffic, course.all_traffic - course.traffic.sum(axis=0)])
    # A repair or a reset takes counts away, which is no traffic.
    so_far = np.diff(counted, prepend=0).clip(0).cumsum(axis=1)
    total = so_far.sum(axis=0)
    steps = int(np.clip(total[-1] // _STEP_SELECTIONS, _FEWEST_STEPS, _MOST_STEPS))
    ends = np.unique(np.searchsorted(total, np.linspace(0, total[-1], steps + 1)[1:]))
    fresh = np.diff(so_far[:, ends], prepend=0)
    *named, others = fresh / fresh.sum(axis=0)
    shares = dict(zip(arms, named, strict=True))
    if others.any():
        shares[" other arms"] = others
    return np.append(start, at[ends]), shares
