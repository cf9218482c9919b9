"""The experiments of one engine: their names, their settings, and their places in the arrays."""

import numpy as np
from msgspec import Struct, structs

from stream_ts import limits
from stream_ts.choice.table import LARGEST_TABLE
from stream_ts.compiled import Array, kernel
from stream_ts.engine.layout import grown
from stream_ts.errors import Refused
from stream_ts.events.messages import Change, Evidence, Experiment
from stream_ts.events.settings import Settings
from stream_ts.events.values import Name, text
from stream_ts.learners import layout
from stream_ts.learners.evidence import rebase, touch
from stream_ts.learners.fitting import UNFITTED_POOLING
from stream_ts.learners.layout import NONE, Bandits
from stream_ts.learners.refresh import summarise
from stream_ts.model.model import Model, policy_of

_VISIBILITY_WINS = 50


class Entry(Struct, array_like=True):
    """One experiment. `arms` numbers every arm it has had; `segments` places its segments."""

    name: str
    number: int
    root: int
    settings: Settings
    arms: dict[str, int] = {}
    segments: dict[str, int] = {}
    room: int = 0  # Cells set aside for each segment.
    adjustments: list[str] = []
    settings_time: int = 0

    def arm(self, name: Name) -> int:
        if (number := self.arms.get(text(name))) is None:
            raise Refused("unknown_arm", f"experiment {self.name!r} has no arm {text(name)!r}")
        return number


@kernel
def _bring_up_to_date(bandits: Bandits, indexes: Array) -> None:
    """Make new evidence in these segments weigh 1, and their next choices see it."""
    for index in indexes:
        segment = bandits.segments[index]
        experiment = bandits.experiments[segment.experiment]
        touch(experiment, bandits.segments, bandits.cells, index)
        rebase(experiment, segment, bandits.cells)
        segment.due = experiment.refit_due = 0


class Experiments:
    def __init__(self) -> None:
        self.entries: dict[str, Entry] = {}
        self.bandits = Bandits(
            experiments=np.zeros(0, layout.EXPERIMENT),
            policies=np.zeros(0, layout.POLICY),
            segments=np.zeros(0, layout.SEGMENT),
            cells=np.zeros(0, layout.CELL),
            frozen=np.zeros(0, layout.POSTERIOR),
            tables=np.zeros(3 * LARGEST_TABLE, np.float32),
        )
        self.cell_count = 0
        # For each segment: its experiment's name, its own, and the names of its arms.
        self.labels: list[tuple[str, str | None, list[str]]] = []
        # Goes up whenever `entries` changes.
        self.revision = 0

    def find(self, name: Name) -> Entry:
        if (entry := self.entries.get(text(name))) is None:
            raise Refused(
                "unknown_experiment",
                f"there is no experiment {text(name)!r}: create it first, with `stream-ts apply` "
                'or an "experiment" event',
            )
        return entry

    def segment(self, entry: Entry, name: Name | None) -> int:
        """A segment's number. It is made on first use."""
        if name is None or name == "":
            return entry.root
        name = text(name)
        if (index := entry.segments.get(name)) is None:
            check_size(entry.name, len(entry.arms), len(entry.segments) + 1)
            index = self._add_segment(entry.number, (entry.name, name, self.labels[entry.root][2]))
            entry.segments[name] = index
            self._move_cells(index, 0, entry.room)
        return index

    def configure(self, event: Experiment, time: int) -> Entry:
        """Create an experiment or replace its settings. Settings that come late only add arms."""
        name = text(event.experiment)
        settings = Settings(
            **{field: getattr(event, field) for field in Settings.__struct_fields__}
        )
        entry = self.entries.get(name) or self._add_experiment(name, settings)
        added = [arm for arm in settings.arm_map() if arm not in entry.arms]
        check_size(name, len(entry.arms) + len(added), len(entry.segments))
        indexes = self._catch_up(entry, time)
        self._add_arms(entry, added, indexes)
        self._cells(entry.root)["prior"][len(entry.arms) - len(added) :] = settings.prior or 1
        self.revision += 1
        if time >= entry.settings_time:
            self._apply(entry, settings, time, indexes)
        return entry

    def _apply(self, entry: Entry, settings: Settings, time: int, indexes: list[int]) -> None:
        before, entry.settings, entry.settings_time = entry.settings, settings, time
        bandits = self.bandits
        experiment = bandits.experiments[entry.number]
        if experiment["window"] != settings.window_ms() or settings.trial != before.trial:
            self._forget_delays(entry, indexes)
        if settings.reward != "amount" and before.reward == "amount":
            for cells in map(self._cells, indexes):
                cells["total"] = cells["squares"] = cells["hits"].sum(axis=1)
        if settings.holdout != before.holdout:
            experiment["lift"], experiment["lift_since"] = 0, time
        experiment["half_life"] = settings.half_life_ms()
        experiment["trial"] = layout.TRIALS[settings.trial]
        experiment["reward"] = layout.REWARDS[settings.reward]
        bandits.policies[entry.number] = policy_of(entry.name, settings, entry.arms)
        cells, given = self._cells(entry.root), settings.arm_map()
        numbers = [entry.arms[arm] for arm in given]
        cells["playing"] = 0
        cells["playing"][numbers] = [not arm.paused for arm in given.values()]
        cells["prior"][numbers] = [arm.prior or settings.prior or (1, 1) for arm in given.values()]
        cells["value"][numbers] = [arm.value for arm in given.values()]

    def adjust(self, entry: Entry, id: str, changes: list[Change], time: int) -> None:
        """Add to counts and evidence. None goes below zero."""
        arms = [entry.arm(change.arm) for change in changes]
        named = {text(change.segment) for change in changes if change.segment not in (None, "")}
        check_size(entry.name, len(entry.arms), len(named | entry.segments.keys()))
        indexes = [self.segment(entry, change.segment) for change in changes]
        self._catch_up(entry, time)
        for change, arm, index in zip(changes, arms, indexes, strict=True):
            wins = change.wins
            evidence = change.evidence or Evidence(wins + change.losses, wins, wins, wins)
            for cell in (self._cells(one)[arm] for one in {index, entry.root}):
                for field in ("selections", "wins", "losses"):
                    cell[field] = min(max(0, cell[field] + getattr(change, field)), 2**60)
                for field, mass in zip(
                    ("tries", "hits", "total", "squares"), structs.astuple(evidence), strict=True
                ):
                    cell[field] = _with_mass(cell[field], mass)
        entry.adjustments.append(id)
        self.revision += 1

    def model(self, entry: Entry, now: int) -> Model:
        indexes = np.array([entry.root, *entry.segments.values(), NONE])
        shape = len(indexes), len(entry.arms)
        kinds = layout.COUNTS, layout.EVIDENCE, layout.POSTERIOR
        counts, evidence, posteriors = (np.zeros(shape, kind) for kind in kinds)
        summarise(self.bandits, indexes, now, counts, evidence, posteriors)
        experiment = self.bandits.experiments[entry.number]
        return Model(
            name=entry.name,
            settings=entry.settings,
            arms=list(entry.arms),
            segments=list(entry.segments),
            time_ms=max(now, int(experiment["clock"])),
            lift=experiment["lift"].tolist() if entry.settings.holdout else [],
            visibility=self._visibility(entry) if any(experiment["slate_tries"]) else [],
            packed_counts=counts.tobytes(),
            packed_evidence=evidence.tobytes(),
            packed_posteriors=posteriors.tobytes(),
        )

    def frozen(self, entry: Entry, segment: str | None) -> Array:
        """A copy of the posteriors that a segment's last choice was drawn from."""
        index = entry.root if segment is None else entry.segments[segment]
        first = self.bandits.segments[index]["first_cell"]
        return self.bandits.frozen[first : first + len(entry.arms)].copy()

    def restore(self, entries: dict[str, Entry], arrays: dict[str, Array]) -> None:
        self.entries = entries
        self.bandits = self.bandits._replace(**arrays)
        self.bandits.segments["table_room"] = self.bandits.segments["table_nodes"] = 0
        self.cell_count = len(self.bandits.cells)
        labels = {}
        for entry in entries.values():
            arms = list(entry.arms)
            for segment, index in [(None, entry.root), *entry.segments.items()]:
                labels[index] = entry.name, segment, arms
        self.labels = [labels[index] for index in range(len(labels))]

    def _visibility(self, entry: Entry) -> list[float]:
        """For each position that has been tried, once there are enough wins to go by."""
        cells = self._cells(entry.root)
        if cells["wins"].sum() < _VISIBILITY_WINS:
            return []
        tried = np.count_nonzero(cells["tries"].sum(axis=0))
        fitted = self.bandits.experiments[entry.number]["visibility"].tolist()
        return [fitted[group] for group in layout.POSITION_GROUP if group < tried]

    def _cells(self, index: int) -> Array:
        first = self.bandits.segments[index]["first_cell"]
        return self.bandits.cells[first : first + len(self.labels[index][2])]

    def _grow(self, length: int, *fields: str) -> None:
        if length > len(getattr(self.bandits, fields[0])):
            longer = {field: grown(getattr(self.bandits, field), length) for field in fields}
            self.bandits = self.bandits._replace(**longer)

    def _add_experiment(self, name: str, settings: Settings) -> Entry:
        number = len(self.entries)
        if number >= limits.EXPERIMENTS:
            raise Refused(
                "too_many_experiments",
                f"a partition holds at most {limits.EXPERIMENTS} experiments: use segments, "
                "or a second install",
            )
        self._grow(number + 1, "experiments", "policies")
        root = self._add_segment(number, (name, None, []))
        self.bandits.segments[root]["seen"] = 1
        experiment = self.bandits.experiments[number]
        experiment["root"], experiment["tick"] = root, 1
        experiment["visibility"], experiment["pooling"] = 1, UNFITTED_POOLING
        entry = self.entries[name] = Entry(name, number, root, settings)
        return entry

    def _add_segment(self, experiment: int, label: tuple[str, str | None, list[str]]) -> int:
        index = len(self.labels)
        self.labels.append(label)
        self._grow(index + 1, "segments")
        segment = self.bandits.segments[index]
        segment["experiment"], segment["next"] = experiment, NONE
        self.revision += 1
        return index

    def _add_arms(self, entry: Entry, added: list[str], indexes: list[int]) -> None:
        count = len(entry.arms)
        if count + len(added) > entry.room:
            entry.room = max(count + len(added), entry.room * 3 // 2)
            for index in indexes:
                self._move_cells(index, count, entry.room)
        entry.arms |= {arm: number for number, arm in enumerate(added, count)}
        self.labels[entry.root][2].extend(added)
        self.bandits.experiments[entry.number]["arms"] = len(entry.arms)

    def _move_cells(self, index: int, count: int, room: int) -> None:
        """Give a segment `room` new cells, and bring its first `count` along."""
        first = self.cell_count
        self.cell_count += room
        self._grow(self.cell_count, "cells", "frozen")
        segment, cells = self.bandits.segments[index], self.bandits.cells
        if count:
            cells[first : first + count] = cells[segment["first_cell"] :][:count]
        segment["first_cell"] = first

    def _catch_up(self, entry: Entry, time: int) -> list[int]:
        experiment = self.bandits.experiments[entry.number]
        experiment["clock"] = max(experiment["clock"], time)
        indexes = [entry.root, *entry.segments.values()]
        _bring_up_to_date(self.bandits, np.array(indexes))
        return indexes

    def _forget_delays(self, entry: Entry, indexes: list[int]) -> None:
        """Start the delay curve afresh on the scale of a new window."""
        experiment, window = self.bandits.experiments[entry.number], entry.settings.window_ms()
        experiment["window"], experiment["tick"] = window, -(-window // layout.TICKS_PER_WINDOW)
        experiment["tried"] = experiment["recent"] = experiment["delays"] = 0
        for index in indexes:
            self.bandits.segments[index]["tick"] = experiment["clock"] // experiment["tick"]
            self._cells(index)["unpaid"] = 0


def _with_mass(masses: Array, change: float) -> Array:
    """Add to a sum, or to sums by position in proportion. What is new goes to the first."""
    total = masses.sum()
    shares = masses / total if total > 0 else np.arange(masses.size).reshape(masses.shape) == 0
    return np.asarray(shares * max(0.0, total + change))


def check_size(name: str, arms: int, segments: int) -> None:
    if arms > limits.ARMS:
        raise Refused(
            "too_many_arms",
            f"experiment {name!r} would have had {arms} arms, removed ones included, and the "
            f"limit is {limits.ARMS}: start a new experiment",
        )
    if segments > limits.SEGMENTS or arms * segments > limits.ARMS_TIMES_SEGMENTS:
        raise Refused(
            "too_many_segments",
            f"experiment {name!r} would have {segments} segments of {arms} arms, and the limits "
            f"are {limits.SEGMENTS} segments and {limits.ARMS_TIMES_SEGMENTS} arms times "
            "segments: use coarser segments",
        )
