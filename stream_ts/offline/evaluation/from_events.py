"""The tries of one experiment in the product's own JSON Lines."""

import math
from typing import Any

import numpy as np

from stream_ts.engine import held
from stream_ts.engine.experiments import Entry, Experiments
from stream_ts.engine.program import recorded_choice
from stream_ts.engine.routing import home_of
from stream_ts.errors import Refused, StreamTsError
from stream_ts.events.checks import reward_value
from stream_ts.events.messages import Decision, Experiment, Impression, Request, Reward
from stream_ts.events.values import text
from stream_ts.offline.evaluation.join import ANY_ARM, Choice, Join, Outcome, Slot
from stream_ts.offline.evaluation.trials import Numbering, Trials, pick_experiment
from stream_ts.offline.logs.format import claim_of, partition_count
from stream_ts.offline.logs.log import Log
from stream_ts.offline.wording import name_lines

# An event, the decision logged for it, its line, its time and its bytes.
_Item = tuple[Any, Decision | None, int, int, bytes]


class _Reader:
    """Checks events as the engine does, and hands them to the join."""

    def __init__(self, name: str | None, is_export: bool) -> None:
        self.name, self._is_export = name, is_export
        self.names: set[str] = set()
        self.experiments, self.join = Experiments(), Join()
        self.offers: Numbering[tuple[int, ...]] = Numbering()
        self.refused: list[tuple[int, str]] = []
        self.strangers: dict[str, list[int]] = {}  # The lines of experiments that do not exist.
        self.unanswered: list[int] = []
        self._held: list[_Item] = []
        self._playing: dict[str, int] = {}
        self._plain_offer = self._window = 0

    def take(self, item: _Item) -> None:
        event, _, line, time, raw = item
        if isinstance(event, Refused):
            # Such a decision was still a try, so leaving it out unasked could bias the estimate.
            if "propensity" in event.message and self.name == text(claim_of(raw).experiment):
                self.join.record(Choice(line, time, 0, 0, 0, [Slot(0, math.nan, True)]))
            else:
                self.refused.append((line, event.message))
            return
        name = text(event.experiment)
        if isinstance(event, Experiment):
            self.names.add(name)
            self.name = self.name or name
            self.strangers.pop(name, None)
        try:
            if name == (self.name or name):
                self._apply(item)
            elif name not in self.names:
                self.strangers.setdefault(name, []).append(line)
        except Refused as refusal:
            if self._is_export and refusal.reason in held.REASONS:
                self._held.append(item)
            else:
                self.refused.append((line, refusal.message))

    def give_up(self, time: float) -> None:
        """Refuse the events whose experiment or arm has not come by this time."""
        late = [line for _, _, line, came, _ in self._held if came + held.GRACE_MS < time]
        self.refused += [(line, "its experiment or arm is unknown") for line in late]
        self._held = [item for item in self._held if item[3] + held.GRACE_MS >= time]

    def _apply(self, item: _Item) -> None:
        event, answer, line, time, _ = item
        if isinstance(event, Experiment):
            self._configure(event, time)
            return
        entry = self.experiments.find(event.experiment)
        if isinstance(event, Decision):
            self._decide(entry, event, event, line, time)
        elif isinstance(event, Request) and answer:
            self._decide(entry, answer, event, line, time)
        elif isinstance(event, Request):
            if self.join.decide(text(event.id), Choice(line, time, self._window, 0, 0, [])):
                self.unanswered.append(line)
        elif isinstance(event, Impression):
            if entry.settings.trial != "reward":
                arm = ANY_ARM if event.arm is None else entry.arm(event.arm)
                self.join.pay(text(event.id), Outcome(time, True, 0, arm, self._window))
        elif isinstance(event, Reward) and self._reward(entry, event, line, time) and answer:
            self._decide(entry, answer, answer, line, time)

    def _configure(self, event: Experiment, time: int) -> None:
        entry = self.experiments.configure(event, time)
        arms = event.arm_map()
        self._playing = {name: entry.arms[name] for name in arms if not arms[name].paused}
        self._plain_offer = self.offers[tuple(sorted(self._playing.values()))]
        self._window = event.window_ms()
        self.give_up(time)
        waiting, self._held = self._held, []
        for item in waiting:
            self.take(item)

    def _decide(
        self, entry: Entry, decision: Decision, asked: Request | Decision, line: int, time: int
    ) -> None:
        _, *pairs = recorded_choice(entry, decision, asked)
        trial, offer = entry.settings.trial, self._plain_offer
        slots = [
            Slot(int(arm), propensity or math.nan, trial == "decision")
            for arm, propensity in zip(pairs[::2], pairs[1::2], strict=True)
        ]
        if asked.eligible is not None:
            names = self._playing.keys() & map(text, asked.eligible)
            offer = self.offers[tuple(sorted(self._playing[name] for name in names))]
        segment = self.experiments.segment(entry, asked.segment)
        choice = Choice(line, time, self._window, segment, offer, slots, trial == "reward")
        self.join.decide(text(decision.id), choice)

    def _reward(self, entry: Entry, event: Reward, line: int, time: int) -> bool:
        """True if it counts as a try by itself."""
        value = reward_value(entry.settings, event)
        arm = ANY_ARM if event.arm is None else entry.arm(event.arm)
        id = None if event.id is None else text(event.id)
        outcome = Outcome(time, False, value, arm, self._window, entry.settings.trial == "reward")
        if not outcome.is_try:
            self.join.pay(str(id), outcome)
            return False
        segment, slots = (
            self.experiments.segment(entry, event.segment),
            [Slot(arm, math.nan, False)],
        )
        return self.join.count_try(id, outcome, Choice(line, time, 0, segment, 0, slots))


def read_events(log: Log, experiment: str | None, include_open: bool = False) -> Trials:
    reader, end = _Reader(experiment, log.header is not None), 0
    partitions = partition_count(log.header)
    for stretch in log.stretches():
        columns = stretch.events, stretch.answers, stretch.lines.tolist(), stretch.times.tolist()
        for item in zip(*columns, stretch.raws, strict=True):
            reader.take(item)
        home = home_of(reader.name or "", partitions)
        end = max(end, stretch.ticks.get(None, 0), stretch.ticks.get(home, 0))
        if not log.header:
            end = int(stretch.times.max(initial=end))
        reader.join.close(end)
        reader.give_up(end)
    reader.give_up(math.inf)

    notes = _notes(log, reader)
    if not reader.names:
        problem = f"{log.name} needs its experiment's own event, for the arms and the window"
        raise StreamTsError("; ".join([problem, *notes]))
    name = pick_experiment(log.name, sorted(reader.names), experiment)
    rows, unsettled = reader.join.finish(end)
    arms = list(reader.experiments.find(name).arms)
    segments = [segment for _, segment, _ in reader.experiments.labels]
    trials = Trials(rows, arms, list(reader.offers), segments, name, notes=notes)
    if not (count := int(unsettled.sum())):
        return trials
    if include_open or (unsettled | np.isnan(rows["propensity"])).all():
        trials.doubts.append(
            f"The windows of {count:,} rows were still open when the log ended. They count as "
            "they stood, so rewards that came later are missing."
        )
        return trials
    # Won ones go too: keeping only those would overstate every rate.
    note = f"left out the last {count:,} rows, whose windows were still open (see --include-open)"
    return trials.without(unsettled, note)


def _notes(log: Log, reader: _Reader) -> list[str]:
    notes = []
    if log.header and (gap := log.header.gap()):
        notes.append(f"the log is not the whole history: {gap}")
    strays = [
        (line, f"there is no experiment {name!r}")
        for name, lines in reader.strangers.items()
        for line in lines
    ]
    if refused := sorted(reader.refused + strays):
        lines = name_lines([line for line, _ in refused], len(refused))
        notes.append(f"left out the refused events on {lines}; the first: {refused[0][1]:.200}")
    if unanswered := reader.unanswered:
        lines = name_lines(unanswered, len(unanswered))
        notes.append(f"left out the requests on {lines}, whose decisions are not in the log")
    return notes
