"""The engine: events in, decisions and rejects out.

It knows no clock, file, socket or shared random state, and nothing it does depends on where one
batch ends and the next begins. So the same log always gives the same decisions.
"""

import logging
from collections.abc import Callable, Iterable, Sequence
from operator import itemgetter
from typing import Any

import msgspec
import numpy as np

from stream_ts.arrays import NONE
from stream_ts.choice.offer import hash_of_user
from stream_ts.engine import folding, parked
from stream_ts.engine.adjusting import adjust
from stream_ts.engine.answers import UNFORESEEN, read_answers
from stream_ts.engine.batch import Batch, Origin, Outputs
from stream_ts.engine.entry import Entry
from stream_ts.engine.experiments import Experiments
from stream_ts.engine.inspector import Inspector
from stream_ts.engine.parked import Parked, ParkedEvent
from stream_ts.engine.program import Program
from stream_ts.engine.runner import Runner
from stream_ts.engine.tries import Tries
from stream_ts.engine.usual import write_usual
from stream_ts.errors import Refused
from stream_ts.events import codec
from stream_ts.events.messages import (
    RULES,
    Adjust,
    Control,
    Decision,
    Delete,
    Experiment,
    Forget,
    Impression,
    Request,
    Reset,
    Rules,
    Tick,
)
from stream_ts.events.values import text
from stream_ts.join.layout import APPLIED, DUPLICATE, OUTCOMES, REJECTED
from stream_ts.join.store import Store
from stream_ts.join.users import forget
from stream_ts.model.model import Model, report_of

log = logging.getLogger(__name__)

_NOT_TRAFFIC = frozenset((Experiment, Adjust, Reset, Delete, Forget, Tick, Rules))


def _by_index(index: int) -> Origin:
    return {"index": index}


class Engine:
    """Thompson sampling over a log of events. Not safe to share between threads.

    Windows close as the events' times pass them. With `in_order=False`, events may come far out of
    order, and windows close only at `advance` or a tick: a promise that nothing earlier will come.
    `rules` is the version of the counting rules to start under. If `recording`, `tries` has a
    record of each try.
    """

    def __init__(
        self, in_order: bool = True, *, rules: int = RULES, recording: bool = False
    ) -> None:
        self.store = Store(recording)
        self.experiments = Experiments(self.store, rules)
        self.parked = Parked({})
        self.tries = Tries()
        self.read = 0
        # Finds the decision that has been published for an experiment, an id and a time. It stands.
        self.published: Callable[[str, str, int], Decision | None] | None = None
        self._in_order, self._recording = in_order, recording
        self._runner = Runner(self.store, self.experiments)
        self._inspector = Inspector(self.experiments)

    @property
    def rules(self) -> int:
        return self.experiments.rules

    @property
    def watermark(self) -> int:
        """The time, in milliseconds, up to which windows have been closed."""
        return int(self.store.fields["watermark"])

    @property
    def open_count(self) -> int:
        """How many rows and parked events it holds."""
        return int(self.store.fields["open_rows"]) + self.parked.count

    def process(self, events: Iterable[Any]) -> list[dict[str, Any]]:
        """Apply events given as dicts. Returns "decision" and "reject" dicts, in order."""
        if isinstance(events, dict):
            raise TypeError("process takes a list of events: put a single event in a list")
        raws, decoded = codec.from_objects(list(events))
        outputs = self.feed(Batch(raws, decoded, _by_index))
        made: list[Any] = outputs.decisions
        if outputs.rejects:
            both = zip(outputs.decided + outputs.rejected, made + outputs.rejects, strict=True)
            made = [output for _, output in sorted(both, key=itemgetter(0))]
        plain: list[dict[str, Any]] = msgspec.to_builtins(made)
        return plain

    def report(self, segment: str | None = None) -> dict[str, Any]:
        """Counts and posteriors, for all traffic or one segment, and the ledger."""
        models = {name: self.model(name) for name in self.experiments.entries}
        return report_of(models, self.ledger(), segment)

    def ledger(self) -> dict[str, int]:
        outcomes = dict(zip(OUTCOMES, self.store.fields["ledger"].tolist(), strict=True))
        outcomes["waiting"] += self.parked.count
        return {"read": self.read, **outcomes}

    def model(self, name: str) -> Model:
        return self.experiments.find(name).model(self.watermark)

    def changed_models(self, everything: bool = False) -> list[Model]:
        """The models that have changed since the last call."""
        changed, watermark = self.experiments.places["unpublished"], self.watermark
        flagged = zip(self.experiments.numbered, changed.tolist(), strict=False)
        changed[:] = False
        return [entry.model(watermark) for entry, flag in flagged if entry and (flag or everything)]

    def removed_models(self) -> list[str]:
        """The experiments that have been deleted since the last call."""
        removed, self.experiments.removed = self.experiments.removed, set()
        return sorted(removed)

    def upgrade(self) -> None:
        """Count by this release's rules from now on."""
        if self.rules < RULES:
            self.experiments.upgrade(RULES)

    def advance(self, watermark: int) -> Outputs:
        """Close the windows that end by this time, in milliseconds."""
        for _ in self._runner.close(watermark):
            self._record(None)
        outputs = Outputs()
        for reject in self.parked.expire(watermark):
            self._count(REJECTED)
            outputs.add_reject(reject, 0)
        return outputs

    def feed(self, batch: Batch) -> Outputs:
        """Apply a batch of decoded events."""
        events, logged = batch.events, batch.logged
        if not self.read and events and type(events[0]) is Rules and not self.experiments.numbered:
            self.experiments.rules = events[0].version
        if self.experiments.rules < RULES:
            batch.read_by(self.experiments.rules)
        times = batch.own_times() if batch.times is None else batch.times
        outputs, program, start = Outputs(), Program(), 0
        self.read += len(events)
        entries = self.experiments.entries if self.published is None else {}
        for index in write_usual(program, entries, batch):
            event: Any = events[index]
            is_control = type(event) in _NOT_TRAFFIC
            if is_control or self._may_fold(event, times[index]):
                self._run(program, batch, times, start, outputs)
                program.clear()
                start = index + is_control
                if not is_control:
                    entry = self.experiments.find(event.experiment)
                    folding.fold_idle_segments(entry, self.store, times[index])
            try:
                if is_control:
                    self._control(event, times, batch, index, outputs)
                else:
                    self._write(program, event, logged.get(index), times[index])
            except MemoryError:
                raise
            except Exception as error:
                if not is_control:
                    program.skip()
                self._refuse(error, batch, index, times[index], outputs)
        self._run(program, batch, times, start, outputs)
        return outputs

    def _time(self, time: int) -> int:
        return int(self.store.fields["clock"]) if time == NONE else time

    def _may_fold(self, event: Any, time: int) -> bool:
        """Whether an event brings a new segment, and idle ones should make way first."""
        if not (segment := getattr(event, "segment", None)) or self.experiments.rules < RULES:
            return False
        entry = self.experiments.entries.get(text(event.experiment))
        return bool(
            entry and text(segment) not in entry.segments and folding.may_have_idle(entry, time)
        )

    def _write(self, program: Program, event: Any, logged: Decision | None, time: int) -> None:
        if isinstance(event, Refused):
            raise Refused(event.reason, event.message)
        entry, rules = self.experiments.find(event.experiment), self.experiments.rules
        if isinstance(event, Request):
            program.request(
                entry, event, logged or self._published(entry, text(event.id), time), rules
            )
        elif isinstance(event, Impression):
            program.impression(entry, event)
        elif isinstance(event, Decision):
            program.decision(entry, event, rules)
        elif entry.settings.trial != "reward":
            program.reward(entry, event, rules)
        elif not entry.settings.choose_on_reward:
            program.outcome(entry, event, rules, None, None)
        else:
            id = f"next-{entry.profile.issued + 1}"
            program.outcome(entry, event, rules, id, logged or self._published(entry, id, time))
            entry.profile.issued, entry.encoded = entry.profile.issued + 1, None

    def _published(self, entry: Entry, id: str, time: int) -> Decision | None:
        return self.published(entry.name, id, time) if self.published else None

    def _run(
        self, program: Program, batch: Batch, times: Sequence[int], start: int, outputs: Outputs
    ) -> None:
        """Run a program, whose first operation is for the event at `start`."""
        if not program.ids:
            return
        end, entries = start + len(program.ids), self.experiments.numbered
        for answers in self._runner.run(program, times[start:end], self._in_order, batch.silent):
            read_answers(answers, self._runner.positions, program, entries, batch, start, outputs)
            if self._recording:
                self._record((program, batch, start))
        self._inspector.inspect(batch, times, start, end, program.doubted)

    def _record(self, run: tuple[Program, Batch, int] | None) -> None:
        if self._recording:
            self.tries.read(self._runner.take_trials(), self.experiments.numbered, run)

    def _control(
        self, event: Any, times: Sequence[int], batch: Batch, index: int, outputs: Outputs
    ) -> None:
        """Apply an event that the compiled loop does not run."""
        time = self._time(times[index])
        if isinstance(event, Rules):
            if event.version < self.rules:
                raise Refused("bad_rules", "earlier rules can only be asked for by the first event")
            if event.version > self.rules:
                self.upgrade()
            self.read -= 1
        elif isinstance(event, Tick):
            self.read -= 1
            if batch.times is None:
                outputs.extend(self.advance(time), index)
        elif not self._change(event, time):
            self._count(DUPLICATE)
        else:
            self._count(APPLIED)
            self.store.fields["clock"] = clock = max(int(self.store.fields["clock"]), time)
            if self._in_order:
                self.advance(clock)
            elif isinstance(event, Experiment) and (
                again := self.parked.release(text(event.experiment), time)
            ):
                self.read -= len(again.events)
                outputs.extend(self.feed(again), index)

    def _change(self, event: Control, time: int) -> bool:
        """False for a repeat."""
        experiments = self.experiments
        if isinstance(event, Experiment | Reset | Delete) and experiments.is_repeat(event):
            return False
        if isinstance(event, Experiment):
            experiments.configure(event, time)
            self._inspector.restart()
            return True
        entry = experiments.find(event.experiment)
        if isinstance(event, Adjust):
            if text(event.id) in entry.profile.adjustments:
                return False
            adjust(entry, event, time, self.rules)
            experiments.touch(entry)
        elif isinstance(event, Forget):
            key, check = hash_of_user(event.user)
            forget(self.store.record, entry.number, np.uint64(key), check)
            entry.profile.forgotten, entry.encoded = entry.profile.forgotten + 1, None
            experiments.touch(entry)
        else:
            self.tries.drop(entry.number)
            if isinstance(event, Reset):
                experiments.reset(event, time)
            else:
                experiments.delete(entry.name)
        return True

    def _refuse(
        self, error: Exception, batch: Batch, index: int, time: int, outputs: Outputs
    ) -> None:
        event: Any = batch.events[index]
        if not isinstance(refusal := error, Refused):
            log.error("an event met an unforeseen error", exc_info=error)
            refusal = UNFORESEEN
        # Parked, a reset or a delete would strike an experiment that is created after it.
        may_wait = not (self._in_order or time == NONE or isinstance(event, Reset | Delete))
        if may_wait and refusal.reason in parked.REASONS:
            raw, origin, logged = batch.raws[index], batch.origin(index), batch.logged.get(index)
            kept = ParkedEvent(time, raw or b"", origin, refusal.reason, refusal.message, logged)
            if self.parked.add(text(event.experiment), kept):
                return
        self._count(REJECTED)
        outputs.add_reject(batch.reject(refusal, index), index)

    def _count(self, outcome: int) -> None:
        self.store.fields["ledger"][outcome] += 1
