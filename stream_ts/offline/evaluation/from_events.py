"""The tries of one experiment in the product's own JSON Lines, as the engine counts them."""

import math
from collections import defaultdict
from functools import partial

import msgspec
import numpy as np

from stream_ts.compiled import Array
from stream_ts.engine.tries import Try
from stream_ts.errors import StreamTsError
from stream_ts.events.messages import Experiment, Reject, Request, Reward
from stream_ts.events.settings import Settings
from stream_ts.events.values import text
from stream_ts.offline.evaluation.trials import TRIAL, Numbering, Trials, pick_experiment
from stream_ts.offline.logs.format import claim_of
from stream_ts.offline.logs.log import Log
from stream_ts.offline.logs.stretch import Stretch
from stream_ts.offline.replay.replay import Replay, TracedEngine
from stream_ts.offline.tables.context import Context
from stream_ts.offline.wording import listed, name_lines

_UNANSWERED = "their decisions are not in the log"
_CONCLUDED = "the experiment had its winner"


class _Rows:
    """Turns tries into rows. `left_out` has the lines of those that are none, by reason."""

    def __init__(self, goal: str | None) -> None:
        self.trials = Trials(np.zeros(0, TRIAL), [], [])
        self.left_out: dict[str, list[int]] = defaultdict(list)
        self.arms, self._segments = Numbering[str](), Numbering[str | None]()
        self._offers = Numbering[tuple[int, ...]]()
        self._goal = goal
        self._parts: list[Array] = []
        self._generations: list[int] = []
        self._settings: Settings | None = None
        self._playing: dict[str, int] = {}
        self._plain_offer = 0

    def add(self, tries: list[Try], unanswered: set[int]) -> None:
        rows = []
        for one in tries:
            line = one.origin["line"]
            if line in unanswered:  # The engine made that choice only now.
                one.propensity = None
            if line in unanswered and one.settings.trial != "reward":
                self.left_out[_UNANSWERED].append(line)
            elif one.settings.winner is not None:
                self.left_out[_CONCLUDED].append(line)
            elif one.tried:
                rows.append(self._row(one, line))
                self._generations.append(one.generation)
        self._parts.append(np.array(rows, TRIAL))

    def finish(self, generation: int | None, faulty: list[int]) -> Trials:
        """The rows since the last reset, in time order. `faulty` lines have no propensity."""
        rows, generations = np.concatenate(self._parts), np.array(self._generations, np.uint64)
        if len(rows):
            stale = generations != (generations[-1] if generation is None else generation)
            self.left_out["the experiment was reset or deleted later"] = rows["line"][
                stale
            ].tolist()
            rows = rows[~stale]
        unusable = np.zeros(len(faulty), TRIAL)
        unusable["line"], unusable[["propensity", "weight", "count"]] = faulty, (math.nan, 1, 1)
        rows = np.concatenate([rows, unusable])
        rows = rows[np.lexsort((rows["position"], rows["line"], rows["time"]))]
        rows["decision"] = (np.diff(rows["line"], prepend=rows["line"][:1]) != 0).cumsum()
        trials = self.trials
        trials.rows, trials.arms = rows, list(self.arms)
        trials.offers, trials.segments = list(self._offers) or [()], list(self._segments) or [None]
        return trials

    def _row(self, one: Try, line: int) -> tuple[float, ...]:
        is_other_goal = self._goal and self._goal not in one.settings.goal_names()[:1]
        reward = one.goals.get(self._goal or "", 0.0) if is_other_goal else one.value
        context = 0
        if one.features or one.candidates:
            json = msgspec.json.encode(Context(one.features, one.candidates))
            context = self.trials.contexts.add(json)
        offer, propensity = self._offer(one), one.propensity or math.nan
        arm, segment = self.arms[one.arm], self._segments[one.segment or None]
        figures = line, one.time_ms, 0, reward, propensity, 1, 1, context
        return *figures, arm, segment, offer, one.position

    def _offer(self, one: Try) -> int:
        """The arms that were eligible and playing at the time."""
        if one.settings is not self._settings:
            self._settings, arms = one.settings, one.settings.arm_map()
            self._playing = {name: self.arms[name] for name in arms if not arms[name].paused}
            self._plain_offer = self._offers[tuple(sorted(self._playing.values()))]
        if one.eligible is None:
            return self._plain_offer
        names = self._playing.keys() & map(text, one.eligible)
        return self._offers[tuple(sorted(self._playing[name] for name in names))]


class _Reader:
    """Replays a log, and keeps the tries of one experiment: the named one, or else the first."""

    def __init__(self, log: Log, name: str | None, goal: str | None) -> None:
        self.name, self.rows = name, _Rows(goal)
        self.replay = Replay(log.header, partial(TracedEngine, recording=True))
        self.names: set[str] = set()
        self.goals: dict[str, None] = {}
        self.refused: list[tuple[int, str]] = []
        self.faulty: list[int] = []
        self._unanswered: set[int] = set()
        self._asking: tuple[type, ...] = (Request,)

    def feed(self, stretch: Stretch) -> None:
        lines = stretch.lines.tolist()
        for event, answer, line in zip(stretch.events, stretch.answers, lines, strict=True):
            if isinstance(event, Experiment):
                self._configure(event)
            elif answer is None and isinstance(event, self._asking):
                self._unanswered.add(line)
        for reject in self.replay.feed(stretch)[1]:
            self._refuse(reject)
        for engine in self.replay.engines.values():
            self._add(engine.tries.take())

    def add_open(self) -> list[int]:
        """Add the tries whose windows the log did not close, and return their lines."""
        engines = self.replay.engines.values()
        tries = [one for engine in engines for one in engine.tries.rest()]
        self._add(tries)
        return [one.origin["line"] for one in tries if one.experiment == self.name]

    def _add(self, tries: list[Try]) -> None:
        self.rows.add([one for one in tries if one.experiment == self.name], self._unanswered)

    def _configure(self, event: Experiment) -> None:
        self.names.add(name := text(event.experiment))
        self.name = self.name or name
        if name == self.name:
            self.rows.arms.all(arms := event.arm_map())
            self.rows.trials.arm_features |= {arm: arms[arm].features for arm in arms}
            self.goals |= dict.fromkeys(event.goal_names())
            if event.choose_on_reward:
                self._asking = Request, Reward

    def _refuse(self, reject: Reject) -> None:
        # Such a decision was still a try, so leaving it out unasked could bias the estimate.
        claim, line = claim_of((reject.original or "").encode()), reject.origin["line"]
        if "propensity" in reject.message and text(claim.experiment) == self.name:
            self.faulty.append(line)
        else:
            self.refused.append((line, reject.message))


def read_events(
    log: Log, experiment: str | None, include_open: bool = False, goal: str | None = None
) -> Trials:
    """The reward is that of `goal`, or else of the experiment's first."""
    reader = _Reader(log, experiment, goal)
    for stretch in log.stretches():
        reader.feed(stretch)
    still_open = reader.add_open()
    if not reader.names:
        problem = f"{log.name} needs its experiment's own event, for the arms and the window"
        raise StreamTsError("; ".join([problem, *_notes(log, reader)]))
    name = pick_experiment(log.name, sorted(reader.names), experiment)
    if goal and goal not in reader.goals:
        goals = listed(list(reader.goals))
        raise StreamTsError(f"experiment {name!r} has no goal {goal!r}: it has {goals}")
    home = reader.replay.homes().get(name)
    trials = reader.rows.finish(home.model(name).generation if home else None, reader.faulty)
    trials.experiment, trials.notes = name, _notes(log, reader)
    return _settled(trials, np.isin(trials.rows["line"], still_open), include_open)


def _settled(trials: Trials, unsettled: Array, include_open: bool) -> Trials:
    if not (count := int(unsettled.sum())):
        return trials
    if include_open or (unsettled | np.isnan(trials.rows["propensity"])).all():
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
    if refused := sorted(reader.refused):
        lines = name_lines([line for line, _ in refused], len(refused))
        notes.append(f"left out the refused events on {lines}; the first: {refused[0][1]:.200}")
    for reason, found in reader.rows.left_out.items():
        if numbers := sorted(set(found)):
            notes.append(f"left out the tries on {name_lines(numbers, len(numbers))}: {reason}")
    return notes
