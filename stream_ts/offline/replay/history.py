"""How a replay's experiments stood along the way, for the plots of its page."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np

from stream_ts.compiled import Array
from stream_ts.events.messages import Adjust
from stream_ts.events.values import text
from stream_ts.model.model import Model
from stream_ts.offline.logs.stretch import Stretch
from stream_ts.offline.replay.replay import Replay

FOLLOWED = 50
_SAMPLES = 120


class Moment(NamedTuple):
    """How many events had been read, and the latest time among them in epoch seconds."""

    events: int
    time: float


class _Sample(NamedTuple):
    moment: Moment
    arms: list[str]
    traffic: Array
    means: Array


@dataclass
class Course:
    """One experiment through the log. The arrays have a column for each of `moments`.

    `traffic` and `means` have a row for each arm asked for. A mean is NaN until its arm is tried.
    """

    moments: list[Moment]
    traffic: Array
    all_traffic: Array
    means: Array
    adjusted: list[Moment]


class History:
    """Keeps a bounded number of samples, evenly spaced in events, however long the log is.

    It follows `experiment`, or else the first `FOLLOWED` that the log creates.
    """

    def __init__(self, experiment: str | None, segment: str | None) -> None:
        self.segment = segment
        self._step = 1
        self._now = Moment(0, 0.0)
        self._samples: dict[str, list[_Sample]] = {experiment: []} if experiment else {}
        self._room = 1 if experiment else FOLLOWED
        self._adjusted: dict[str, list[Moment]] = defaultdict(list)

    def parts(self, stretch: Stretch, replay: Replay) -> Iterator[Stretch]:
        """The stretch in pieces. Feed each to the replay before taking the next."""
        start, length = 0, len(stretch.events)
        while (self._now.events + length) // self._step > _SAMPLES:
            self._step *= 2
            for samples in self._samples.values():
                samples[:] = [one for one in samples if one.moment.events % self._step == 0]
        while start < length:
            end = min(length, start + self._step - self._now.events % self._step)
            yield (part := stretch.only(np.arange(start, end)))
            self._pass(part)
            if self._now.events % self._step == 0:
                self._sample(replay)
            start = end
        yield stretch.keep(np.zeros(length, bool))

    def course(self, final: Model, arms: list[str]) -> Course | None:
        """It ends at the `final` model's figures. None if the experiment was not followed."""
        if final.name not in self._samples and len(self._samples) == self._room:
            return None
        samples = [*self._samples.get(final.name, ()), self._sample_of(final)]
        traffic, means = (
            np.zeros((len(arms), len(samples))),
            np.full((len(arms), len(samples)), np.nan),
        )
        for column, sample in enumerate(samples):
            for row, arm in enumerate(arms):
                if arm in sample.arms:
                    at = sample.arms.index(arm)
                    traffic[row, column], means[row, column] = sample.traffic[at], sample.means[at]
        totals = np.array([sample.traffic.sum() for sample in samples])
        moments = [sample.moment for sample in samples]
        return Course(moments, traffic, totals, means, self._adjusted[final.name])

    def _pass(self, part: Stretch) -> None:
        latest = max(self._now.time, int(part.times.max()) / 1000)
        self._now = Moment(self._now.events + len(part.events), latest)
        for name in {text(event.experiment) for event in part.events if type(event) is Adjust}:
            self._adjusted[name].append(self._now)

    def _sample(self, replay: Replay) -> None:
        homes = replay.homes()
        unseen = (name for name in homes if name not in self._samples)
        self._samples |= {name: [] for name in islice(unseen, self._room - len(self._samples))}
        for name, samples in self._samples.items():
            if name in homes:
                samples.append(self._sample_of(homes[name].model(name)))
            else:
                samples.clear()

    def _sample_of(self, model: Model) -> _Sample:
        counts, each = model.counts(self.segment), model.posteriors(self.segment)
        traffic = np.maximum(counts["selections"], counts["wins"] + counts["losses"])
        means = each["unit"] * each["alpha"] / (each["alpha"] + each["beta"])
        return _Sample(self._now, model.arms, traffic, np.where(traffic > 0, means, np.nan))
