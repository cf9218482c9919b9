"""One partition's part of an export: its events as its engine saw them, each with its decision.

A forwarded event can land far behind its time, so a tick is safe only once all later events have
been seen. The events are therefore put on disk first, and matched with their decisions after.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import accumulate, repeat
from typing import Any

import msgspec

from stream_ts.arrays import NEVER
from stream_ts.engine.batch import Batch
from stream_ts.engine.routing import PREFIX, Records, Routed, input_name
from stream_ts.engine.shard import Shard
from stream_ts.engine.watermark import Progress
from stream_ts.errors import Refused
from stream_ts.events.codec import UNREADABLE
from stream_ts.events.messages import RULES, Adjust, Delete, Experiment, Request, Rules, Tick
from stream_ts.events.values import text
from stream_ts.kafka.published import Partition
from stream_ts.kafka.reading import Reader
from stream_ts.kafka.topics import Topics
from stream_ts.model.model import Model
from stream_ts.offline.backup.format import is_restored
from stream_ts.offline.export import lines as spell
from stream_ts.offline.export.answers import Answers
from stream_ts.offline.export.conditions import Conditions
from stream_ts.offline.logs.format import Unreadable, decode_lines, under_rules
from stream_ts.offline.replay.replay import TracedEngine
from stream_ts.offline.spool import Place, Spool

# The rules, the latest time so far, the earliest from here on, the partition, and an event's lines.
Row = tuple[int, int, int, int, bytes]


@dataclass(frozen=True)
class Scope:
    """What to export. Times are in milliseconds, and `until` is the first that is left out."""

    experiment: str | None = None
    since: int = 0
    until: int = NEVER


class PartitionLog:
    """`events` counts those in scope, and `unanswered` their decisions that the topic lacks."""

    def __init__(
        self, shard: Shard, cut: Partition, progress: Progress | None, scope: Scope, spool: Spool
    ) -> None:
        self.number, self.watermark = cut.partition, min(cut.watermark, scope.until)
        self.events = self.unanswered = 0
        self.is_trimmed = self.is_restored = False
        self.strays: list[bytes] = []
        self._shard, self._cut, self._scope, self._spool = shard, cut, scope, spool
        self._engine = TracedEngine(in_order=False, rules=1)
        self._skipped = set(progress.skipped if progress else ())
        self._adopted_below = progress.adopted_below if progress else 0
        # Each block of lines and times, the earliest time in it, and its rules.
        self._blocks: list[Place] = []
        self._earliest: list[int] = []
        self._rules: list[int] = []
        # By block and index: answers to events that were held until a later block.
        self._late: dict[int, dict[int, bytes]] = defaultdict(dict)
        self._adjusts: dict[int, list[int]] = defaultdict(list)
        # Whether retention has deleted the first events. If so: when the oldest record left landed,
        # and whether each experiment's oldest event is its settings.
        self._lost_start = False
        self._landed = 0
        self._has_settings: dict[str, bool] = {}
        self._conditions: Conditions | None = None

    def read(
        self,
        reader: Reader,
        topics: Topics,
        spans: tuple[range, range],
        models: list[Model],
        done: Callable[[float], None],
    ) -> None:
        """Read up to the cut. `spans` are of events and decisions. `done` gets each share."""
        (events, decisions), position = spans, self._cut.position
        self._lost_start = events.start > 0
        self.is_trimmed = self._lost_start or decisions.start > 0
        first = reader.records(topics.events, self.number, events[:1])
        self.is_restored = any(map(is_restored, first))
        self._lost_start |= self.is_restored
        if self._lost_start or self._scope.since:
            self._conditions = Conditions(reader, topics.rejects, self.number)
        for rules, records in self._records(reader, topics, range(events.start, position)):
            self._keep(len(self._blocks), *self._spell(records, rules), rules)
            done(len(records.values) / (position - events.start) / 3)
        if self._lost_start:
            self._restore_settings(models)
        with closing(Answers(self._scope.experiment, self._adopted_below)) as answers:
            for records in reader.records(topics.decisions, self.number, decisions):
                answers.add(records, self._landed)
                done(len(records.values) / len(decisions) / 3)
            answers.index()
            for block, floor in enumerate(self._floors()):
                self._answer(block, answers)
                self._engine.advance(min(floor, self._cut.watermark))
                done(1 / len(self._blocks) / 3)
            # The workers have gone on. What they have decided since is not in the export.
            newer = range(max(position, events.start), events.stop)
            for rules, records in self._records(reader, topics, newer):
                if not answers.unclaimed:
                    break
                self._claim(-1, *self._spell(records, rules), rules, answers)
            self.strays = [
                spell.answer_line(raw, time)
                for time, raw in answers.strays(only_rivals=self._lost_start)
                if self._scope.since <= time < self._scope.until
            ]

    def rows(self) -> Iterator[Row]:
        latest = 0
        for block, floor in enumerate(self._floors()):
            lines, times = self._spool.get(self._blocks[block])
            for index, answer in self._late.pop(block, {}).items():
                lines[index] = lines[index] and b"%s\n%s" % (lines[index], answer)
            floors = list(accumulate(reversed(times), min, initial=floor))[:0:-1]
            # No count goes below zero, so the losses that a repair takes off must be there first.
            for index in self._adjusts[block]:
                tick = spell.tick_line(min(floors[index], self.watermark), self.number)
                lines[index] = b"%s\n%s" % (tick, lines[index])
            for line, time, earliest in zip(lines, times, floors, strict=True):
                if line:
                    latest = max(latest, time)
                    yield self._rules[block], latest, earliest, self.number, line

    def _records(
        self, reader: Reader, topics: Topics, offsets: range
    ) -> Iterator[tuple[int, Records]]:
        """The events topic's records, each lot with the rules that it was counted under."""
        for records in reader.records(topics.events, self.number, offsets):
            kept = records.without(self._skipped) if self._skipped else records
            for rules, some in zip((1, RULES), kept.split(self._cut.rules_from), strict=True):
                if some.offsets:
                    yield rules, some

    def _floors(self) -> list[int]:
        """For each block, the earliest time in those after it."""
        return list(accumulate(reversed(self._earliest), min, initial=NEVER))[-2::-1]

    def _keep(self, block: int, lines: list[bytes], times: list[int], rules: int) -> None:
        if lines:
            self._rules.insert(block, rules)
            self._blocks.insert(block, self._spool.put([lines, times]))
            self._earliest.insert(block, min(times))

    def _spell(self, records: Records, rules: int) -> tuple[list[bytes], list[int]]:
        """The lines and times of the events that these records gave this partition's engine."""
        if self._lost_start:
            self._landed = self._landed or records.times[0]
            _resume_received(self._shard.received, records.values)
        if rules == RULES:
            self._shard.engine.upgrade()
        batch: Any = self._shard.sort(records)
        if rules != RULES:
            batch.read_by(rules)
        self._shard.router.take()
        if self._conditions:
            self._conditions.settle(batch)
        wanted, own = self._scope.experiment, []
        for index, event in enumerate(batch.events):
            if isinstance(event, Refused):
                own += [index] * (wanted is None)
            elif not isinstance(event, Tick | Rules) and wanted in (None, text(event.experiment)):
                own.append(index)
                self._has_settings.setdefault(text(event.experiment), isinstance(event, Experiment))
        times = [batch.times[index] for index in own]
        return list(map(spell.event_line, repeat(batch), own, times)), times

    def _restore_settings(self, models: list[Model]) -> None:
        time = min(self._earliest, default=self._cut.watermark)
        lacking = (model for model in models if not self._has_settings.get(model.name))
        rules = min(self._rules, default=RULES)
        lines = [line for model in lacking for line in spell.settings_lines(model, time, rules)]
        self._keep(0, lines, [time] * len(lines), rules)

    def _answer(self, block: int, answers: Answers) -> None:
        """Put a block's answers after their events, and empty its lines that are out of scope."""
        lines, times = self._spool.get(self._blocks[block])
        events = self._claim(block, lines, times, self._rules[block], answers)
        late, scope = self._late.pop(block, {}), self._scope
        for index, time in enumerate(times):
            # Settings from before the period still hold in it.
            if time >= scope.until or (
                time < scope.since and type(events[index]) not in (Experiment, Delete)
            ):
                lines[index] = b""
                continue
            self.events += 1
            if type(events[index]) is Adjust:
                self._adjusts[block].append(index)
            if index in late:
                lines[index] += b"\n" + late[index]
        self._blocks[block] = self._spool.put([lines, times])

    def _claim(
        self, block: int, lines: list[bytes], times: list[int], rules: int, answers: Answers
    ) -> list[Any]:
        """Run lines through the engine to see which get a decision. Returns their events."""
        events = decode_lines(lines, NEVER)
        if rules != RULES:
            events = under_rules(rules, lines, events)
        elif self._engine.rules != RULES:
            self._engine.upgrade()
        events = [event.refusal() if type(event) is Unreadable else event for event in events]
        self._engine.feed(Batch(lines, events, lambda index: {"at": (block, index)}, times))
        batch: Any
        for batch, outputs in self._engine.take_steps():
            causes, made = [], []
            for index, decision in zip(outputs.decided, outputs.decisions, strict=True):
                if (kind := type(batch.events[index])) is not Experiment:
                    causes.append(index)
                    follows = self._lost_start and kind is not Request
                    made.append(answers.renumbered(decision) if follows else decision)
            for index, found in zip(causes, answers.claim(made), strict=True):
                home, at = batch.origin(index)["at"]
                if block >= 0 and found:
                    is_adopted = found[1] and rules == RULES
                    self._late[home][at] = spell.answer_line(
                        found[0], batch.times[index], is_adopted
                    )
                elif block >= 0:
                    self.unanswered += self._scope.since <= batch.times[index] < self._scope.until
        return events


def _resume_received(received: dict[str, int], values: Sequence[bytes | None]) -> None:
    """Take the oldest routed record left from each origin as the next that was due."""
    for raw in values:
        if raw and raw.startswith(PREFIX):
            with suppress(*UNREADABLE):
                routed = msgspec.json.decode(raw, type=Routed)
                received.setdefault(input_name(routed.topic, routed.partition), routed.after)
