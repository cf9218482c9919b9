"""Where values fall along one side of a plot, and the round ones that get a label."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np

from stream_ts.compiled import Array
from stream_ts.offline.html.figures import reward

_TICKS = 5
# The percentage of a narrow axis that a label needs for each character.
_CHAR_ROOM = 4
_MINUTE, _HOUR, _DAY = 60, 3600, 86_400
_TIME_STEPS = (
    *(1, 2, 5, 10, 15, 30),
    *(minutes * _MINUTE for minutes in (1, 2, 5, 10, 15, 30)),
    *(hours * _HOUR for hours in (1, 2, 3, 6, 12)),
)


@dataclass(frozen=True)
class Axis:
    title: str
    low: float
    high: float
    labels: dict[float, str]

    def place(self, values: Array | float) -> Array:
        """From 0 at `low` to 100 at `high`."""
        return np.asarray(100 * (values - self.low) / (self.high - self.low or 1))

    def is_crowded(self) -> bool:
        """Whether labels could touch on a phone, which then shows every other one."""
        gaps = np.diff(self.place(np.array(list(self.labels))))
        return bool((gaps < _CHAR_ROOM * max(map(len, self.labels.values()), default=0)).any())


def number_axis(title: str, low: float, high: float, is_percent: bool = False) -> Axis:
    if high - low <= abs(high) * 1e-9:
        low, high = low - abs(low) / 10, high + abs(high) / 10 or 1
    step = _round_up((high - low) / _TICKS)
    labels = {at: reward(at, step, is_percent) for at in _ticks(low, high, step)}
    return Axis(title, low, high, labels)


def time_axis(start: float, end: float) -> Axis:
    """Between two moments in epoch seconds."""
    rough = (end - start) / _TICKS
    step = next((step for step in _TIME_STEPS if step >= rough), 0)
    pattern = "%H:%M:%S" if step < _MINUTE else "%H:%M"
    if not step:
        step, pattern = int(_DAY * _round_up(max(1, rough / _DAY))), "%d %b"
    title = " to ".join(_written(moment, "%Y-%m-%d %H:%M") for moment in (start, end)) + " UTC"
    return Axis(title, start, end, {at: _written(at, pattern) for at in _ticks(start, end, step)})


def fitted_axis(title: str, series: Array, is_percent: bool = False) -> Axis:
    """For curves, one to a row, that start wild: it fits all but their first quarter."""
    settled = series[:, series.shape[1] // 4 :]
    values = settled[np.isfinite(settled)]
    low, high = (values.min(), values.max()) if len(values) else (0.0, 1.0)
    margin = (high - low) / 10
    return number_axis(title, max(low - margin, min(low, 0)), high + margin, is_percent)


def _round_up(rough: float) -> float:
    power: float = 10.0 ** math.floor(math.log10(rough))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= rough)


def _ticks(low: float, high: float, step: float) -> list[float]:
    return [n * step for n in range(math.ceil(low / step), math.floor(high / step + 1e-9) + 1)]


def _written(moment: float, pattern: str) -> str:
    return datetime.fromtimestamp(moment, UTC).strftime(pattern)
