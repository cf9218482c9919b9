"""Write the commonest events as `program.py` would, in a fraction of the time.

Those are requests and decisions with no user or candidates, and wins and losses that give an id.
Whatever is new to its experiment, or is to be refused, is left to `Program`.
"""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from stream_ts.arrays import NONE
from stream_ts.choice.offer import arm_words, is_labelled, number_arms, request_words
from stream_ts.engine import layout
from stream_ts.engine.batch import Batch
from stream_ts.engine.entry import Entry
from stream_ts.engine.layout import Operation, pack
from stream_ts.engine.program import Program, pack_slot
from stream_ts.errors import Refused
from stream_ts.events.messages import Click, Decision, Request, Reward
from stream_ts.events.values import text
from stream_ts.learners.layout import ROOT

_SHAPES_KEPT = 1 << 15


def write_usual(program: Program, entries: Mapping[str, Entry], batch: Batch) -> Iterator[int]:
    """Writes each usual event in its turn, and yields the index of each other one."""
    known, logged = entries.get, batch.logged
    add_operation, add_id = program.operations.append, program.ids.append
    add_operands = program.operands.append
    event: Any
    for index, event in enumerate(batch.events):
        kind, operation = type(event), None
        if kind is Request:
            entry = known(event.experiment)
            is_bare = event.user is event.candidates is event.proposal is None
            if entry is not None and is_bare:
                if not (event.eligible is event.count is event.segment is event.features is None):
                    operation = _asked(program, entry, event, logged.get(index))
                elif index not in logged:
                    operation = entry.plain
                elif slot := _slot(entry, logged[index]):
                    add_operands(slot)
                    operation = entry.logged
        elif kind is Decision:
            if event.user is event.candidates is None and (entry := known(event.experiment)):
                operation = _asked(program, entry, event, event)
        elif (kind is Reward or kind is Click) and (entry := known(event.experiment)):
            operation = _reward(entry, event)
        if operation is None:
            yield index
        else:
            add_operation(operation)
            add_id(event.id if type(event.id) is str else text(event.id))


def _asked(program: Program, entry: Entry, event: Any, logged: Any) -> bytes | None:
    """For a request and any decision logged for it, or for a decision and itself."""
    if (slot := _slot(entry, logged) if logged else b"") is None:
        return None
    if (segment := ROOT if event.segment is None else entry.segments.get(event.segment)) is None:
        return None
    scored, operands, arms = entry.is_scored, b"", 0
    if event.eligible is not None:
        arms = len(operands := arm_words(number_arms(entry.arms, event.eligible)))
    if scored or event.features:
        try:
            labelled = scored and is_labelled(text(event.id))
            operands += request_words(event.features, event.segment, scored, labelled)
        except Refused:
            return None
    if event.features and event is not logged:
        program.echoed[len(program.ids)] = event
    program.operands.append(operands + slot)
    kind, count = (layout.RECORD, None) if event is logged else (layout.REQUEST, event.count)
    return _packed_asked(kind, entry.number, segment, count, arms, len(operands), len(slot))


def _slot(entry: Entry, decision: Any) -> bytes | None:
    """Of a logged decision, if it has one arm and no holdout bears on it."""
    arm = entry.arms.get(decision.arm)
    if arm is None or decision.slate or decision.holdout or entry.settings.holdout:
        return None
    return pack_slot(arm, decision.propensity or 0.0)


def _reward(entry: Entry, event: Any) -> bytes | None:
    if not (entry.is_paid_once and event.id is not None and event.goal is event.segment is None):
        return None
    arm = NONE if event.arm is None else entry.arms.get(event.arm)
    if arm is None or event.value not in (0, 1):
        return None
    return _packed_reward(entry.number, arm, event.value == 1)


@lru_cache(_SHAPES_KEPT)
def _packed_asked(
    kind: int, experiment: int, segment: int, count: int | None, arms: int, size: int, slot: int
) -> bytes:
    """Lengths are in bytes. `size` is that of its eligible `arms` and its features together."""
    one = Operation(kind=kind, experiment=experiment, segment=segment, count=count or 0)
    one.eligible, one.features, one.words = arms // 8, (size - arms) // 8, (size + slot) // 8
    one.given = int(slot > 0)
    return pack(one)


@lru_cache(_SHAPES_KEPT)
def _packed_reward(experiment: int, arm: int, won: bool) -> bytes:
    return pack(Operation(kind=layout.REWARD, experiment=experiment, arm=arm, value=float(won)))
