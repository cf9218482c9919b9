"""The engine: events in, decisions and rejects out.

It knows no clock, file, socket or shared random state, and nothing it does depends on where one
batch ends and the next begins. So the same log always gives the same decisions.
"""

from collections.abc import Iterable, Sequence
from operator import itemgetter
from typing import Any

import msgspec

from stream_ts import limits
from stream_ts.engine import held, layout
from stream_ts.engine.batch import Batch, Outputs
from stream_ts.engine.bookkeeper import Bookkeeper
from stream_ts.engine.experiments import Entry, Experiments
from stream_ts.engine.held import Held, HeldEvent
from stream_ts.engine.layout import HELD, OPERATIONS, PLAIN, SLATE
from stream_ts.engine.program import Program, recorded_choice
from stream_ts.errors import Refused
from stream_ts.events import codec
from stream_ts.events.checks import which_arm
from stream_ts.events.messages import (
    Adjust,
    Decision,
    Event,
    Experiment,
    Impression,
    Request,
    Reward,
    Slot,
    Tick,
)
from stream_ts.events.values import text, time_ms
from stream_ts.learners.layout import NONE
from stream_ts.model.chooser import nothing_eligible
from stream_ts.model.model import Model, report_of

_REFUSALS = {
    layout.WRONG_ARM: Refused("wrong_arm", "the decision with this id does not have this arm"),
    layout.WHICH_ARM: which_arm(),
    layout.TOO_MANY_WAITING: Refused(
        "too_many_waiting",
        f"no open decision has this id, and already {limits.WAITING_PER_WINDOW} events in this "
        f"window, or {limits.WAITING_PER_ID} with this id, wait for theirs: check that rewards "
        "carry their decision's id and come inside its window",
    ),
}


class Engine:
    """Thompson sampling over a log of events. Not safe to share between threads.

    Windows close as the events' times pass them. With `in_order=False`, events may come far out of
    order, and windows close only at `advance` or a tick: a promise that nothing earlier will come.
    """

    def __init__(self, in_order: bool = True) -> None:
        self.experiments = Experiments()
        self.keeper = Bookkeeper()
        self.held = Held({})
        self.read = 0
        self._in_order = in_order

    def process(self, events: Iterable[Any]) -> list[dict[str, Any]]:
        """Apply events given as dicts. Returns "decision" and "reject" dicts, in order."""
        if isinstance(events, dict):
            raise TypeError("process takes a list of events: put a single event in a list")
        outputs = self.feed(
            Batch(*codec.from_objects(list(events)), lambda index: {"index": index})
        )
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
        outcomes = dict(zip(layout.OUTCOMES, self.keeper.totals["ledger"].tolist(), strict=True))
        outcomes["waiting"] += self.held.count
        return {"read": self.read, **outcomes}

    def model(self, name: str) -> Model:
        watermark = int(self.keeper.totals["watermark"])
        return self.experiments.model(self.experiments.find(name), watermark)

    def changed_models(self, everything: bool = False) -> list[Model]:
        """The models that have changed since the last call."""
        changed = self.keeper.book.accounts["changed"]
        flagged = zip(self.experiments.entries, changed.tolist(), strict=False)
        changed[:] = 0
        return [self.model(name) for name, flag in flagged if flag or everything]

    def advance(self, watermark: int) -> Outputs:
        """Close the windows that end by this time, in milliseconds."""
        self.keeper.close(self.experiments.bandits, watermark)
        outputs = Outputs()
        for reject in self.held.expire(watermark):
            self._count(layout.REJECTED)
            outputs.add_reject(reject, 0)
        return outputs

    def feed(self, batch: Batch) -> Outputs:
        """Apply a batch of decoded events."""
        events, logged = batch.events, batch.logged
        times = _own_times(events) if batch.times is None else batch.times
        outputs, program, start = Outputs(), Program(self.experiments), 0
        known = self.experiments.entries.get
        add_code, add_id = program.codes.append, program.ids.append
        self.read += len(events)
        event: Any
        for index, event in enumerate(events):
            kind = type(event)
            if (
                kind is Request
                and event.eligible is None
                and event.count is None
                and event.segment is None
                and (entry := known(event.experiment)) is not None
                and type(id := event.id) is str
            ):  # The usual event needs no operands, and is worth not making a call for.
                if index not in logged:
                    add_code(PLAIN + entry.root * OPERATIONS)
                    add_id(id)
                    continue
                if program.plain_answered(entry, id, logged[index]):
                    continue
            try:
                if kind is Experiment or kind is Tick or kind is Adjust:
                    self._run(program, batch, times, start, outputs)
                    start = index
                    self._control(event, times[index], batch, index, outputs)
                    start += 1
                else:
                    self._write(program, event, logged.get(index))
            except Refused as refusal:
                program.skip()
                self._refuse(refusal, batch, index, times[index], outputs)
        self._run(program, batch, times, start, outputs)
        return outputs

    def _write(self, program: Program, event: Any, logged: Decision | None) -> None:
        if isinstance(event, Refused):
            raise Refused(event.reason, event.message)
        entry = self.experiments.find(event.experiment)
        if isinstance(event, Reward):
            given = recorded_choice(entry, logged, logged) if logged else []
            program.reward(entry, event)
            if entry.settings.choose_on_reward:
                program.follow(self._next_id(entry), given)
        elif isinstance(event, Request):
            program.request(entry, event, logged)
        elif isinstance(event, Impression):
            program.impression(entry, event)
        else:
            program.decision(entry, event)

    def _next_id(self, entry: Entry) -> str:
        account = self.keeper.book.accounts[entry.number]
        account["issued"] += 1
        return f"next-{account['issued']}"

    def _run(
        self, program: Program, batch: Batch, times: Sequence[int], start: int, outputs: Outputs
    ) -> None:
        """Run and empty a program, whose first operation is for the event at `start`."""
        if not program.codes:
            return
        labels, ids, decisions = self.experiments.labels, program.ids, outputs.decisions
        times = times[start : start + len(ids)]
        slate: list[Slot] | None = None
        last = NONE
        bandits = self.experiments.bandits
        for answers in self.keeper.run(bandits, program, times, self._in_order, batch.silent):
            wanted = answers[answers["outcome"] > 0] if batch.silent else answers
            for operation, event, outcome, segment, arm, flags, propensity in wanted.tolist():
                name, label, arms = labels[segment]
                if outcome:
                    refusal = _REFUSALS.get(outcome) or nothing_eligible(name)
                    outputs.add_reject(_reject(refusal, batch, start + event), start + event)
                elif operation == last and slate:
                    slate.append(Slot(arms[arm], propensity or None))
                else:
                    last, chosen, chance = operation, arms[arm], propensity or None
                    slate = [Slot(chosen, chance)] if flags & SLATE else None
                    decisions.append(
                        Decision(name, ids[operation], chosen, chance, slate, label, flags >= HELD)
                    )
                    outputs.decided.append(start + event)
        program.clear()

    def _control(
        self,
        event: Experiment | Adjust | Tick,
        time: int,
        batch: Batch,
        index: int,
        outputs: Outputs,
    ) -> None:
        """Apply an event that the machine does not run."""
        if isinstance(event, Tick):
            self.read -= 1
            if batch.times is None:
                outputs.extend(self.advance(time), index)
            return
        totals = self.keeper.totals
        time = int(totals["clock"]) if time == NONE else time
        if isinstance(event, Experiment):
            self.keeper.check_window(event.window_ms())
            entry = self.experiments.configure(event, time)
            self.keeper.open_account(entry.number, entry.settings.window_ms())
        else:
            entry = self.experiments.find(event.experiment)
            if text(event.id) in entry.adjustments:
                self._count(layout.DUPLICATE)
                return
            self.experiments.adjust(entry, text(event.id), event.changes, time)
        self._count(layout.APPLIED)
        self.keeper.book.accounts[entry.number]["changed"] = 1
        totals["clock"] = max(totals["clock"], time)
        if self._in_order:
            self.advance(int(totals["clock"]))
        elif isinstance(event, Experiment) and (again := self.held.release(entry.name, time)):
            self.read -= len(again.events)
            outputs.extend(self.feed(again), index)

    def _refuse(
        self, refusal: Refused, batch: Batch, index: int, time: int, outputs: Outputs
    ) -> None:
        event: Any = batch.events[index]
        if not self._in_order and refusal.reason in held.REASONS and time != NONE:
            raw, origin, logged = batch.raws[index], batch.origin(index), batch.logged.get(index)
            kept = HeldEvent(time, raw or b"", origin, refusal.reason, refusal.message, logged)
            if self.held.add(text(event.experiment), kept):
                return
        self._count(layout.REJECTED)
        outputs.add_reject(_reject(refusal, batch, index), index)

    def _count(self, outcome: int) -> None:
        self.keeper.totals["ledger"][outcome] += 1


def _reject(refusal: Refused, batch: Batch, index: int) -> Any:
    return codec.reject(refusal, batch.origin(index), batch.raws[index])


def _own_times(events: list[Event | Refused]) -> list[int]:
    """Each event's `ts`, or NONE. An event whose `ts` is no time is replaced by its refusal."""
    times = []
    for index, event in enumerate(events):
        try:
            times.append(NONE if (ts := getattr(event, "ts", None)) is None else time_ms(ts))
        except Refused as refusal:
            events[index] = refusal
            times.append(NONE)
    return times
