"""Run a request, or a decision that was made elsewhere."""

import numpy as np

from stream_ts.arrays import NONE, view
from stream_ts.choice.layout import SLOT
from stream_ts.choice.request import candidates_of, choose, features_of, is_offered, needs_table
from stream_ts.compiled import Array, Record, kernel
from stream_ts.engine.layout import ANSWER, POSITION, RECORD
from stream_ts.join.decisions import find_stay, join_decision, open_decision, stay_on
from stream_ts.join.emit import emit_incident
from stream_ts.join.finding import find_decision
from stream_ts.join.layout import APPLIED, COMPARED, DUPLICATE, HOLDOUT, NO_ARM, SLATE, rows_of
from stream_ts.join.notes import set_features
from stream_ts.join.rows import first_with
from stream_ts.learners.layout import ROOT, cells_of, frozen_of, segments_of
from stream_ts.learners.refresh import is_stale, refresh
from stream_ts.learners.tables import cached_table
from stream_ts.trial import TWO_ARMS, USER_MOVED

_SLOT_BYTES = SLOT.itemsize


@kernel
def new_answer(machine: Record, outcome: int, segment: int, flags: int, returning: bool) -> Record:
    answer = view(machine.answers[0], machine.answers[1], ANSWER)[machine.answer_count]
    machine.answer_count += 1
    answer.operation, answer.outcome = machine.operation, outcome
    answer.experiment, answer.segment = machine.event.experiment, segment
    answer.length, answer.holdout, answer.returning = 0, flags & HOLDOUT > 0, returning
    return answer


@kernel
def _answer(machine: Record, slots: Array, segment: int, flags: int, returning: bool) -> None:
    if len(slots) == 0:
        return
    answer = new_answer(machine, APPLIED, segment, flags, returning)
    answer.arm, answer.propensity = slots[0].arm, slots[0].propensity
    if flags & SLATE:
        answer.length = len(slots)
        for slot in slots:
            one = view(machine.positions[0], machine.positions[1], POSITION)[machine.position_count]
            one.experiment, one.arm, one.propensity = answer.experiment, slot.arm, slot.propensity
            machine.position_count += 1


@kernel
def _answer_found(machine: Record, store: Record, count: int, returning: bool) -> None:
    slots, rows = view(machine.slots[0], count, SLOT), rows_of(store)
    for position, at in enumerate(store.found[:count]):
        slots[position].arm, slots[position].propensity = rows[at].arm, rows[at].number
    first = rows[store.found[0]]
    _answer(machine, slots, first.segment, first.flags, returning)


@kernel
def _given(machine: Record) -> Array:
    event = machine.event
    return view(machine.operands + 8 * event.words - _SLOT_BYTES * event.given, event.given, SLOT)


@kernel
def _choose(machine: Record, experiment: Record, slots: Array) -> tuple[int, int]:
    """Returns how many slots it filled, and the flags of their rows."""
    event, cache = machine.event, view(machine.tables[0], machine.tables[1], np.float32)
    if needs_table(experiment.scorer, event, experiment.arms):
        table = cached_table(experiment, event.segment, cache)
    else:
        table = cache[:0].reshape(0, 0)
    policy, posteriors = (
        segments_of(experiment)[event.segment].policy,
        frozen_of(experiment, event.segment),
    )
    count, held, compared = choose(
        policy, posteriors, table, experiment.scorer, event, machine.operands, slots
    )
    return count, (SLATE if event.count else 0) | HOLDOUT * held | COMPARED * compared


@kernel
def _can_keep(machine: Record, store: Record, experiment: Record, count: int) -> bool:
    """Whether the decision that was found is still on offer, and as long as is asked for."""
    event, arms = machine.event, cells_of(experiment, ROOT)
    for at in store.found[:count]:
        arm = rows_of(store)[at].arm
        if not (arms[arm].playing and is_offered(event, machine.operands, arm)):
            return False
    wanted = max(1, event.given or event.count)
    if count < wanted:
        offered = 0
        for arm in range(len(arms)):
            offered += arms[arm].playing and is_offered(event, machine.operands, arm)
        wanted = min(wanted, offered)
    return bool(count == wanted)


@kernel
def _is_found(store: Record, count: int, slots: Array) -> bool:
    """Whether the decision that was found has just these arms."""
    same = 0
    for position in range(min(count, len(slots))):
        same += rows_of(store)[store.found[position]].arm == slots[position].arm
    return same == count == len(slots)


@kernel
def _keep_features(machine: Record, store: Record, slots: Array) -> None:
    features, words = features_of(machine.event, machine.operands)
    for position in range(len(slots)):
        own = words[:0]
        for candidate in candidates_of(machine.event, machine.operands):
            if candidate.arm == slots[position].arm:
                own = words[candidate.first : candidate.last]
        if len(features) or len(own):
            set_features(store, store.found[position], features, own)


@kernel
def _repeat(machine: Record, store: Record, experiment: Record, count: int, returning: bool) -> int:
    """The id has a decision already."""
    event, first = machine.event, rows_of(store)[store.found[0]].arm
    if event.kind != RECORD:
        _answer_found(machine, store, count, returning)
    elif _given(machine)[0].arm != first and cells_of(experiment, ROOT)[first].playing:
        emit_incident(store, event.experiment, event.time, TWO_ARMS)
    return DUPLICATE


@kernel
def _returns(machine: Record, store: Record, experiment: Record) -> bool:
    """Let a sticky user keep their decision, unless another has been shown."""
    event, given = machine.event, _given(machine)
    visit, count = find_stay(store, event)
    if count == 0:
        return False
    can_keep = _can_keep(machine, store, experiment, count)
    is_settled = len(given) > 0 and (event.shown or not event.proposed)
    if _is_found(store, count, given) if is_settled else can_keep:
        if event.kind != RECORD:
            _answer_found(machine, store, count, True)
        stay_on(store, event, visit, count)
        return True
    if can_keep:
        emit_incident(store, event.experiment, event.time, USER_MOVED)
    return False


@kernel
def decide(machine: Record, store: Record, experiment: Record, room: Array) -> int:
    """Returns the event's outcome. `room` has a slot for each position of the longest slate."""
    event, slots = machine.event, _given(machine)
    is_known = first_with(store, event.experiment, event.key, event.check) != NONE
    if is_known:
        count, returning = find_decision(store, event)
        if count:
            return _repeat(machine, store, experiment, count, returning)
    if event.has_user and _returns(machine, store, experiment):
        return APPLIED

    flags = event.flags
    if event.proposed:
        _answer(machine, slots, event.segment, flags, False)
    elif event.kind != RECORD:
        if is_stale(experiment, event.segment):
            refresh(experiment, event.segment)
        if not (machine.silent and event.given):
            count, own_flags = _choose(machine, experiment, room)
            _answer(machine, room[:count], event.segment, own_flags, False)
            if not event.given:
                slots, flags = room[:count], own_flags
    if len(slots) == 0:
        return NO_ARM
    open_decision(store, event, slots, flags, event.kind == RECORD and event.eligible == 0)
    if event.features or event.candidate_features:
        _keep_features(machine, store, slots)
    if is_known or event.has_user:
        join_decision(store, event, len(slots), is_known)
    return APPLIED
