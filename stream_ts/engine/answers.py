"""Turn the compiled loop's answers into decisions and rejects."""

from collections.abc import Sequence
from typing import Any

from stream_ts import limits
from stream_ts.choice.offer import nothing_eligible
from stream_ts.compiled import Array
from stream_ts.engine.batch import Batch, Outputs
from stream_ts.engine.program import Program
from stream_ts.engine.runner import FAILED
from stream_ts.errors import Refused
from stream_ts.events.checks import which_arm
from stream_ts.events.messages import Decision, Slot
from stream_ts.join import layout

UNFORESEEN = Refused(
    "internal_error",
    "the event met an unforeseen error, which the worker's log has: please report it",
)
_FEW = 64
_UNUSUAL = "outcome", "is_slate", "returning"
_REFUSALS = {
    FAILED: UNFORESEEN,
    layout.WRONG_ARM: Refused("wrong_arm", "the decision with this id does not have this arm"),
    layout.WHICH_ARM: which_arm(),
    layout.TOO_MANY_WAITING: Refused(
        "too_many_waiting",
        f"no open decision has this id, and already {limits.WAITING_PER_WINDOW} events in this "
        f"window, or {limits.WAITING_PER_ID} with this id, wait for theirs: check that rewards "
        "carry their decision's id and come inside its window",
    ),
}


def read_answers(
    answers: Array,
    program: Program,
    entries: Sequence[Any],
    batch: Batch,
    start: int,
    outputs: Outputs,
) -> None:
    """The program's first operation is for the batch's event at `start`."""
    ids, decisions, decided = program.ids, outputs.decisions, outputs.decided
    is_plain = not (program.echoed or program.next_ids)
    wanted = answers[answers["outcome"] != 0] if batch.silent else answers
    if is_plain and len(wanted) >= _FEW and not any(wanted[name].any() for name in _UNUSUAL):
        decisions += _single_choices(wanted, ids, entries)
        decided += (wanted["operation"] + start).tolist()
        return
    slate: list[Slot] | None = None
    last = None
    for at, outcome, number, segment, arm, is_slate, holdout, returning, chance in _rows(wanted):
        if outcome:
            refusal = _REFUSALS.get(outcome) or nothing_eligible(entries[number].name)
            outputs.add_reject(batch.reject(refusal, start + at), start + at)
            continue
        entry = entries[number]
        chosen, chance = entry.arm_names[arm], chance or None
        if slate and at == last:
            slate.append(Slot(chosen, chance))
            continue
        last, slate = at, [Slot(chosen, chance)] if is_slate else None
        label = entry.segment_names[segment]
        decisions.append(
            decision := Decision(entry.name, ids[at], chosen, chance, slate, label, holdout)
        )
        decided.append(start + at)
        if returning or not is_plain:
            _complete(decision, program, at, returning)


def _single_choices(answers: Array, ids: list[str], entries: Sequence[Any]) -> list[Decision]:
    """The usual answers, in half the time of the loop that takes any."""
    names = "operation", "experiment", "segment", "arm", "holdout", "propensity"
    return [
        Decision(
            (entry := entries[number]).name,
            ids[at],
            entry.arm_names[arm],
            chance or None,
            None,
            entry.segment_names[segment] if segment else None,
            holdout,
        )
        for at, number, segment, arm, holdout, chance in zip(
            *(answers[name].tolist() for name in names), strict=True
        )
    ]


def _rows(answers: Array) -> Any:
    """Many records turn into Python's numbers three times as fast a column at a time."""
    if len(answers) < _FEW:
        return answers.tolist()
    return zip(*(answers[name].tolist() for name in answers.dtype.names or ()), strict=True)


def _complete(decision: Decision, program: Program, at: int, returning: bool) -> None:
    decision.id, decision.returning = program.next_ids.get(at, decision.id), returning
    if request := program.echoed.get(at):
        decision.user, decision.features = request.user, request.features
        decision.candidates = request.candidates
        decision.provisional = request.proposal is not None and request.proposal.shown
