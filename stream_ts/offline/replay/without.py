"""Leaves periods out of a log.

A try belongs to the moment of its decision. So a decision inside a period goes, and its reward
finds nothing to pay whenever it comes; a decision from before keeps a reward that comes inside.
Where rewards are their own tries, those inside go.
"""

import re
from collections.abc import Iterable

import numpy as np

from stream_ts.errors import StreamTsError
from stream_ts.events.messages import Adjust, Decision, Experiment, Request, Reward
from stream_ts.events.values import text
from stream_ts.offline.logs.format import moment
from stream_ts.offline.logs.stretch import Stretch

# From the first time up to, and not with, the second. In milliseconds.
Period = tuple[int, int]

_REPAIR_ID = re.compile(r"without:((?:\d{1,15}-\d{1,15},?)+):")


class Without:
    """Give `apply` every stretch of one log, in order. `count` is how many events it left out."""

    def __init__(self, periods: Iterable[Period]) -> None:
        self.count = 0
        self.periods: list[Period] = []
        for start, end in sorted(periods):
            if self.periods and start <= self.periods[-1][1]:
                start, before = self.periods.pop()
                end = max(end, before)
            self.periods.append((start, end))
        self._rewards_are_tries: dict[str, bool] = {}

    def repair_id(self) -> str:
        """How the ids of this repair's events start, so that a later replay knows its periods."""
        return f"without:{','.join(f'{start}-{end}' for start, end in self.periods)}:"

    def apply(self, stretch: Stretch) -> Stretch:
        times, wanted = stretch.times, np.ones(len(stretch.events), bool)
        inside = np.any([(start <= times) & (times < end) for start, end in self.periods], axis=0)
        for index, (event, is_in) in enumerate(zip(stretch.events, inside.tolist(), strict=True)):
            if type(event) is Experiment:
                self._rewards_are_tries[text(event.experiment)] = event.trial == "reward"
            elif type(event) is Adjust:
                wanted[index] = not self._replaces(event)
            elif is_in and (
                isinstance(event, Request | Decision)
                or (
                    isinstance(event, Reward)
                    and self._rewards_are_tries.get(text(event.experiment))
                )
            ):
                wanted[index] = False
                self.count += 1
        return stretch.keep(wanted)

    def overlaps(self, adjust: Adjust) -> bool:
        """Whether this is a repair of any time that is left out here too."""
        return any(a < d and c < b for a, b in _periods(adjust) for c, d in self.periods)

    def _replaces(self, adjust: Adjust) -> bool:
        """An earlier repair of the same time must go, or that time would be taken off twice."""
        if not self.overlaps(adjust):
            return False
        earlier = _periods(adjust)
        if all(any(c <= a and b <= d for c, d in self.periods) for a, b in earlier):
            return True
        options = " ".join(f"--without {moment(start)}..{moment(end)}" for start, end in earlier)
        raise StreamTsError(
            f"an earlier repair of experiment {text(adjust.experiment)!r} left out some of this "
            f"time, and more beside: add {options}"
        )


def _periods(adjust: Adjust) -> list[Period]:
    match = _REPAIR_ID.match(text(adjust.id))
    pairs = re.findall(r"(\d+)-(\d+)", match[1] if match else "")
    return [(int(start), int(end)) for start, end in pairs]
