"""How a replay's experiments stood along the way, and the page that shows it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from stream_ts.compiled import Array
from stream_ts.offline import html
from stream_ts.offline.logs.stretch import Stretch
from stream_ts.offline.replay.replay import Replay

_SAMPLES = 120
_PLOTTED_EXPERIMENTS = 20
_PLOTTED_ARMS = 10
_COUNTS = ("selections", "wins", "losses", "pending")
_DAY_MS = 86_400_000


class History:
    """Keeps a bounded number of samples, evenly spaced in events, however long the log is."""

    def __init__(self, experiment: str | None, segment: str | None) -> None:
        self._experiment, self._segment = experiment, segment
        self._step = 1
        self._events = self._time = 0
        # The number of events, the time, and each experiment's selections and means.
        self._samples: list[tuple[int, int, dict[str, tuple[Array, Array]]]] = []

    def parts(self, stretch: Stretch, replay: Replay) -> Iterator[Stretch]:
        """The stretch in pieces. Feed each to the replay before taking the next."""
        start, length = 0, len(stretch.events)
        while (self._events + length) // self._step > _SAMPLES:
            self._step *= 2
            self._samples = [one for one in self._samples if one[0] % self._step == 0]
        while start < length:
            end = min(length, start + self._step - self._events % self._step)
            yield stretch.only(np.arange(start, end))
            self._events += end - start
            self._time = max(self._time, int(stretch.times[end - 1]))
            if self._events % self._step == 0:
                self._sample(replay)
            start = end
        yield stretch.keep(np.zeros(length, bool))

    def write(self, path: Path, title: str, report: dict[str, Any], notes: list[str]) -> None:
        ledger = ", ".join(f"{count:,} {entry}" for entry, count in report["ledger"].items())
        parts = [html.paragraph(line) for line in (*notes, f"Events: {ledger}.")]
        for name, experiment in report["experiments"].items():
            parts += [html.heading(name), _table(experiment["arms"])]
            if (lift := experiment.get("lift")) and lift["low"] is not None:
                estimate = {"lift": (lift["value"], lift["low"], lift["high"])}
                parts.append(html.intervals("Lift over the holdout", estimate, "reward a try"))
            parts += self._plots(name, experiment["arms"])
        html.write_page(path, title, parts)

    def _sample(self, replay: Replay) -> None:
        homes, figures = replay.homes(), {}
        for name in (
            [self._experiment] if self._experiment else sorted(homes)[:_PLOTTED_EXPERIMENTS]
        ):
            if name in homes:
                model = homes[name].model(name)
                each = model.posteriors(self._segment)
                means = each["unit"] * each["alpha"] / (each["alpha"] + each["beta"])
                figures[name] = model.counts(self._segment)["selections"], means
        self._samples.append((self._events, self._time, figures))

    def _plots(self, name: str, arms: dict[str, Any]) -> Iterator[Any]:
        samples = [sample for sample in self._samples if name in sample[2]]
        if not samples:
            return
        names = list(arms)
        shown = sorted(names, key=lambda arm: -arms[arm]["wins"] - arms[arm]["losses"])
        shown = shown[:_PLOTTED_ARMS]
        some = f" (the {len(shown)} most tried arms)" if len(shown) < len(names) else ""
        estimates = {arm: (arms[arm]["mean"], arms[arm]["low"], arms[arm]["high"]) for arm in shown}
        yield html.intervals(f"Mean reward, with its 95% interval{some}", estimates, "reward a try")

        counts, times, _ = (np.array(column) for column in zip(*samples, strict=True))
        is_timed = times[0] > _DAY_MS and len(set(times)) > len(times) / 2
        x, label = (times.astype("datetime64[ms]"), "UTC") if is_timed else (counts, "events")
        selections, means = np.full((2, len(samples), len(names)), np.nan)
        for row, sample in enumerate(samples):
            chosen, mean = sample[2][name]
            selections[row, : len(chosen)], means[row, : len(mean)] = chosen, mean
        new = np.diff(np.nan_to_num(selections), axis=0, prepend=0).clip(0)
        is_busy = new.sum(axis=1) > 0
        shares = 100 * new[is_busy] / new[is_busy].sum(axis=1, keepdims=True)
        for caption, at, values, unit in (
            ("Share of traffic", x[is_busy], shares, "% of selections"),
            ("Mean reward as it was learned", x, means, "reward a try"),
        ):
            if len(at) > 1:
                series = {arm: values[:, names.index(arm)] for arm in shown}
                yield html.lines(caption + some, at, series, label, unit)


def _table(arms: dict[str, Any]) -> Any:
    rows = (
        [
            name + ("" if arm["active"] else " (off)"),
            *(f"{arm[count]:,}" for count in _COUNTS),
            f"{arm['mean']:.4g}",
            *(f"{arm[chance]:.1%}" for chance in ("p_best", "share")),
        ]
        for name, arm in arms.items()
    )
    return html.table(["arm", *_COUNTS, "mean", "p_best", "share"], rows)
