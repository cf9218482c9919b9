"""Compares the decisions that a log has with those that the engine makes of its events."""

from operator import attrgetter
from typing import Any

from stream_ts.engine.batch import Outputs
from stream_ts.errors import StreamTsError
from stream_ts.events.messages import Decision, Experiment, Reject, Slot
from stream_ts.events.values import text
from stream_ts.offline.logs.log import Log
from stream_ts.offline.logs.pairing import key_of
from stream_ts.offline.logs.stretch import LogBatch, Stretch
from stream_ts.offline.replay.replay import Step
from stream_ts.offline.replay.unchecked import Unchecked

_choice = attrgetter("id", "arm", "propensity", "slate", "holdout")


class Verifier:
    """Give it what came of recomputing each stretch, then call `finish`.

    Both raise at the first difference. Decisions that cannot be recomputed are only counted.
    """

    def __init__(self, log: Log) -> None:
        if log.header and (gap := log.header.gap()):
            raise StreamTsError(
                f"cannot verify {log.name}: {gap}, and a decision rests on every event of its "
                "experiment that the worker read before. Verify a whole export, or replay this "
                "one without --verify"
            )
        self.count = 0
        self._unchecked = Unchecked()
        self._name, self._is_export = log.name, log.header is not None
        # By line: logged decisions for events that the engine has not answered, or not yet.
        self._unconfirmed: dict[int, Decision] = {}

    def check(self, stretch: Stretch, steps: list[Step], rejects: list[Reject]) -> None:
        faults = {
            line: (
                decision,
                f"the log has {spell_choice(decision)}, which follows no request for it",
            )
            for line, decision in stretch.strays.items()
        }
        self._unchecked.see(stretch)
        for batch, outputs in steps:
            faults |= self._compare(batch, outputs)
        for reject in rejects:
            if decision := self._unconfirmed.get(line := reject.origin["line"]):
                why = f"replay refuses it: {reject.message}"
                faults[line] = decision, f"the log has {spell_choice(decision)}, but {why}"
        if faults:
            raise self._first(faults)

    def finish(self) -> list[str]:
        """What was checked, and what could not be. Raises if nothing was."""
        if self._unconfirmed:
            raise self._first({})
        unchecked = list(self._unchecked.remarks())
        self.count -= self._unchecked.proposed
        if not self.count:
            why = " ".join(unchecked) or "It has no decision that a worker made."
            raise StreamTsError(f"nothing in {self._name} can be verified. {why}")
        checked = f"Verified {self.count:,} decisions: each is what the engine makes of the log."
        return [checked, *unchecked]

    def _compare(self, batch: Any, outputs: Outputs) -> dict[int, tuple[Decision, str]]:
        logged = batch.answers if isinstance(batch, LogBatch) else {}
        if (
            not (self._unconfirmed or self._unchecked.may_excuse)
            and outputs.decided == list(logged)
            and list(map(_choice, outputs.decisions)) == list(map(_choice, logged.values()))
        ):
            self.count += len(logged)
            return {}
        faults = {}
        self._unconfirmed |= {batch.origin(index)["line"]: logged[index] for index in logged}
        for index, made in zip(outputs.decided, outputs.decisions, strict=True):
            if isinstance(batch.events[index], Experiment):
                continue
            found = self._unconfirmed.pop(line := batch.origin(index)["line"], None)
            if found and self._unchecked.excuses(found, batch.times[index]):
                continue
            if found and self._agree(found, made):
                self.count += 1
            else:
                has = spell_choice(found) if found else "no decision"
                faults[line] = made, f"the log has {has}, but replay chose {spell_choice(made)}"
        return faults

    def _agree(self, found: Decision, made: Decision) -> bool:
        """A hand-written decision may leave out its propensities."""
        slots, made_slots = (
            [Slot(one.arm, one.propensity), *(one.slate or ())] for one in (found, made)
        )
        return (
            key_of(found) == key_of(made)
            and len(slots) == len(made_slots)
            and (found.holdout == made.holdout or not self._is_export)
            and all(
                text(slot.arm) == other.arm
                and (
                    slot.propensity == other.propensity or not (slot.propensity or self._is_export)
                )
                for slot, other in zip(slots, made_slots, strict=True)
            )
        )

    def _first(self, faults: dict[int, tuple[Decision, str]]) -> StreamTsError:
        faults = faults or {
            line: (decision, f"the log has {spell_choice(decision)}, but replay made no decision")
            for line, decision in self._unconfirmed.items()
        }
        decision, how = faults[line := min(faults)]
        experiment, id = key_of(decision)
        return StreamTsError(
            f"{self._name}, line {line}: decision {id!r} of experiment {experiment!r} "
            f"differs: {how}"
        )


def spell_choice(decision: Decision) -> str:
    """A decision's arm, or its slate, with propensities."""
    first = Slot(decision.arm, decision.propensity)
    slots = [first, *(decision.slate or ())[1:]]
    spelled = ", ".join(
        repr(text(slot.arm)) + (f" (propensity {slot.propensity})" if slot.propensity else "")
        for slot in slots
    )
    return f"{'slate' if decision.slate else 'arm'} {spelled}" + ", held out" * decision.holdout
