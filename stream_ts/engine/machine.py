"""Run a program of operations, in order. `program.py` writes them.

Each operation goes to the join, by way of choice if it is a request. The trials that the join
emits then go to their experiments' counts and learners.
"""

import numpy as np

from stream_ts.arrays import address_in, view
from stream_ts.choice.layout import SLOT
from stream_ts.choice.request import candidates_of
from stream_ts.compiled import Array, Record, kernel, one_signature
from stream_ts.engine import layout
from stream_ts.engine.deciding import decide, new_answer
from stream_ts.engine.lookahead import look_ahead
from stream_ts.join.closing import close_windows
from stream_ts.join.emit import emit_incident
from stream_ts.join.layout import APPLIED, REFUSALS, REJECTED, STORE, joins_of, trials_of
from stream_ts.join.notes import features_of
from stream_ts.join.rewards import join_impression, join_outcome, join_reward, join_user_reward
from stream_ts.join.store import has_room
from stream_ts.learners.layout import EXPERIMENT
from stream_ts.learners.learning import move_clock, needs_period, take_trial
from stream_ts.trial import SEGMENT_OVERFLOW

NO_TIME = -1
_MOST_ANSWERS = 2  # Of one operation: a decision, and a refusal.
_OPERATION_BYTES = layout.OPERATION.itemsize


@kernel
def _changing(machine: Record, number: int) -> Record:
    """An experiment that is about to change."""
    place = view(machine.places[0], machine.places[1], layout.PLACE)[number]
    place.unpublished = place.unsaved = True
    return view(place.address, 1, EXPERIMENT)[0]


@kernel
def _pass_on_trials(machine: Record, store: Record) -> None:
    """If they are being recorded, they stay for Python to read."""
    while machine.trials_read < store.trial_count:
        trial = trials_of(store)[machine.trials_read]
        machine.trials_read += 1
        trial.operation = machine.operation if machine.is_running else machine.operation - 1
        features, own_features = features_of(store, trial.row)
        take_trial(_changing(machine, trial.experiment), trial, features, own_features)
    if not store.recording:
        machine.trials_read = store.trial_count = 0


@kernel
def _close(machine: Record, store: Record, watermark: int) -> bool:
    """False if recorded trials must be read first."""
    while watermark >= store.due:
        has_ended = close_windows(store, watermark)
        _pass_on_trials(machine, store)
        if store.recording and not has_ended:
            return False
    return True


@one_signature
@kernel
def close(machines: Array, watermark: int) -> bool:
    return _close(machines[0], view(machines[0].store, 1, STORE)[0], watermark)


@kernel
def _outcome_then_request(machine: Record, store: Record, experiment: Record, room: Array) -> int:
    event = machine.event
    outcome = join_outcome(store, event)
    if outcome == APPLIED:
        _pass_on_trials(machine, store)
        event.key, event.check = event.next_key, event.next_check
        decide(machine, store, experiment, room)
    return outcome


@kernel
def _dispatch(machine: Record, store: Record, experiment: Record, room: Array) -> int:
    event = machine.event
    if event.kind == layout.REQUEST or event.kind == layout.RECORD:
        for candidate in candidates_of(event, machine.operands):
            experiment.has_bids |= candidate.value > 0
        return decide(machine, store, experiment, room)
    if event.kind == layout.REWARD:
        return join_reward(store, event)
    if event.kind == layout.IMPRESSION:
        return join_impression(store, event)
    if event.kind == layout.USER_REWARD:
        return join_user_reward(store, event)
    if event.kind == layout.OUTCOME:
        return join_outcome(store, event)
    return _outcome_then_request(machine, store, experiment, room)


@kernel
def _apply(machine: Record, store: Record, experiment: Record, room: Array) -> None:
    event = machine.event
    move_clock(experiment, event.time)
    joins_of(store)[event.experiment].clock = experiment.clock
    outcome = _dispatch(machine, store, experiment, room)
    if event.overflow:
        emit_incident(store, event.experiment, event.time, SEGMENT_OVERFLOW)
    if outcome in REFUSALS:
        new_answer(machine, outcome, 0, 0, False)
        outcome = REJECTED
    store.ledger[outcome] += 1


@one_signature
@kernel
def run(
    machines: Array, program: bytes, hashes: bytes, times: bytes, operands: bytes, closes: bool
) -> tuple[int, bool]:
    """Go on from where it stopped. Returns the number of answers, and whether the program ended.

    It stops early when an array needs emptying or growing. If `closes`, the watermark follows the
    events' times.
    """
    machine = machines[0]
    room = view(machine.slots[0], machine.slots[1], SLOT)
    store, event = view(machine.store, 1, STORE)[0], machine.event
    operations = view(address_in(program), len(program) // _OPERATION_BYTES, layout.OPERATION)
    hashed = view(address_in(hashes), len(operations), layout.HASH)
    moments = view(address_in(times), len(operations), np.int64)
    first_operand = address_in(operands)
    machine.answer_count = machine.answers_before = machine.position_count = 0
    _pass_on_trials(machine, store)
    while machine.operation < len(operations):
        index = machine.operation
        machine.event = operations[index]
        look_ahead(machine, store, operations[index:], hashed[index:])
        if event.kind != layout.SKIP:
            event.time = store.clock if moments[index] == NO_TIME else moments[index]
            event.key, event.check = hashed[index].key, hashed[index].check
            store.clock = max(store.clock, event.time)
            if closes:
                store.watermark = store.clock
            experiment = _changing(machine, event.experiment)
            if (
                (closes and not _close(machine, store, store.clock))
                or not has_room(store, event.words)
                or machine.answer_count + _MOST_ANSWERS > machine.answers[1]
                or machine.position_count + len(room) > machine.positions[1]
                or needs_period(experiment, event.time)
            ):
                return machine.answer_count, False
            machine.operands = first_operand + 8 * machine.operand
            machine.operand += event.words
            machine.is_running = True
            _apply(machine, store, experiment, room)
            machine.is_running, machine.answers_before = False, machine.answer_count
        machine.operation += 1
        _pass_on_trials(machine, store)
    machine.operation = machine.operand = 0
    return machine.answer_count, True
