"""Turn the compiled loop's answers into decisions and rejects."""

from collections.abc import Iterable, Sequence
from itertools import accumulate, compress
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
_FEW = 16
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
    positions: Array,
    program: Program,
    entries: Sequence[Any],
    batch: Batch,
    start: int,
    outputs: Outputs,
) -> None:
    """The program's first operation is for the batch's event at `start`."""
    if batch.silent:
        answers = answers[answers["outcome"] != 0]
    if not len(answers):
        return
    places, outcomes, numbers, segments, arms, lengths, holdouts, returning, chances = _columns(
        answers
    )
    if any(outcomes):
        for at, outcome, number in compress(zip(places, outcomes, numbers, strict=True), outcomes):
            refusal = _REFUSALS.get(outcome) or nothing_eligible(entries[number].name)
            outputs.add_reject(batch.reject(refusal, start + at), start + at)
        sound = answers[answers["outcome"] == 0]
        return read_answers(sound, positions, program, entries, batch, start, outputs)

    ids = program.ids
    decisions = [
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
            places, numbers, segments, arms, holdouts, chances, strict=False
        )
    ]
    if any(lengths):
        _add_slates(decisions, lengths, positions, entries)
    if program.echoed or program.next_ids or any(returning):
        _complete(decisions, program, places, returning)
    outputs.decisions += decisions
    outputs.decided += [start + at for at in places] if start else places


def _columns(records: Array) -> Iterable[Sequence[Any]]:
    """Many records turn into Python's numbers three times as fast a column at a time."""
    if len(records) < _FEW:
        return zip(*records.tolist())  # noqa: B905
    return [records[name].tolist() for name in records.dtype.names or ()]


def _add_slates(
    decisions: list[Decision], lengths: Sequence[int], positions: Array, entries: Sequence[Any]
) -> None:
    slots = [
        Slot(entries[number].arm_names[arm], chance or None)
        for number, arm, chance in zip(*_columns(positions[: sum(lengths)]), strict=True)
    ]
    for decision, length, end in zip(decisions, lengths, accumulate(lengths), strict=True):
        decision.slate = slots[end - length : end] or None


def _complete(
    decisions: list[Decision], program: Program, places: Sequence[int], returning: Sequence[bool]
) -> None:
    for decision, at, returns in zip(decisions, places, returning, strict=True):
        decision.id, decision.returning = program.next_ids.get(at, decision.id), returns
        if request := program.echoed.get(at):
            decision.user, decision.features = request.user, request.features
            decision.candidates = request.candidates
            decision.provisional = request.proposal is not None and request.proposal.shown
