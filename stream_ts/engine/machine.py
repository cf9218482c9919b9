"""Run a program of operations, in order. `program.py` writes them and gives their operands."""

import numpy as np

from stream_ts import limits
from stream_ts.choice.draw import (
    choose_among,
    choose_plain,
    holdout_share,
    restrict,
    set_plain_shares,
)
from stream_ts.compiled import Array, Record, borrowed, kernel, one_signature
from stream_ts.engine.layout import (
    APPLIED,
    CURSOR,
    DRAWN,
    DUPLICATE,
    EARLY_IMPRESSION,
    EARLY_REWARD,
    FOLLOW,
    HELD,
    IMPRESSION,
    NO_ARM,
    OPERATIONS,
    PLAIN,
    RECORD,
    REJECTED,
    ROW,
    SKIP,
    SLATE,
    TRIAL,
    WAITING,
    Book,
)
from stream_ts.join.join import (
    close_windows,
    count_trial,
    find_decision,
    first_near,
    open_decision,
    pay_or_wait,
    pay_waiting,
)
from stream_ts.learners.evidence import cells_of
from stream_ts.learners.layout import NONE, SLOT, UNSHARED, Bandits
from stream_ts.learners.refresh import cached_table, is_stale, refresh

# The most rows or answers that one operation can add.
ROOM = limits.SLATE_LENGTH


@kernel
def _choose(bandits: Bandits, subject: Record, count: int, eligible: Array, slots: Array) -> int:
    """Fill `slots` and the subject's flags. `count` is 0 for a single choice."""
    index = subject.segment
    segment = bandits.segments[index]
    experiment, policy = (
        bandits.experiments[segment.experiment],
        bandits.policies[segment.experiment],
    )
    posteriors = cells_of(experiment, segment, bandits.frozen)
    if len(eligible):
        posteriors = restrict(posteriors, eligible)
    if len(eligible) or count > 1:
        table = cached_table(bandits, index)
        filled, held = choose_among(policy, posteriors, table, count, subject.key, slots)
    else:
        if posteriors[0].share == UNSHARED:
            set_plain_shares(policy, posteriors)
        filled, held = choose_plain(policy, posteriors, subject.key, slots)
    drawn = holdout_share(policy, posteriors) > 0
    subject.flags = (SLATE if count else 0) | (HELD if held else 0) | (DRAWN if drawn else 0)
    return filled


@kernel
def _read_choice(operands: Array, subject: Record, slots: Array) -> int:
    """Take a choice that was made elsewhere: its flags, then an arm and a propensity a position."""
    subject.flags = int(operands[0])
    for position in range(len(operands) // 2):
        slots[position].arm = int(operands[1 + 2 * position])
        slots[position].propensity = operands[2 + 2 * position]
    return len(operands) // 2


@kernel
def _answer(
    answers: Array, cursor: Record, outcome: int, row: Record, arm: int, propensity: float
) -> None:
    answer = answers[cursor.answers]
    answer.operation, answer.event, answer.outcome = cursor.operation, cursor.event, outcome
    answer.segment, answer.flags = row.segment, row.flags & (SLATE | HELD)
    answer.arm, answer.propensity = arm, propensity
    cursor.answers += 1


@kernel
def _take_list(operands: Array, cursor: Record) -> Array:
    """The next list of operands, which its length precedes."""
    start = cursor.operand + 1
    cursor.operand = start + int(operands[start - 1])
    return operands[start : cursor.operand]


@one_signature
@kernel
def run(
    bandits: Bandits,
    book: Book,
    code_bytes: bytes,
    hash_bytes: bytes,
    operand_bytes: bytes,
    time_bytes: bytes,
    closes: bool,
    silent: bool,
    cursor_bytes: bytearray,
    answers: Array,
) -> tuple[int, bool]:
    """Go on from the cursor. Returns the number of answers, and whether the program has ended.

    It stops early when an array needs emptying or growing. If `closes`, the watermark follows the
    events' times. If `silent`, a request that comes with its choice gets no other.
    """
    bandits, book = borrowed(bandits), borrowed(book)
    codes, times = np.frombuffer(code_bytes, np.int64), np.frombuffer(time_bytes, np.int64)
    hashes, operands = np.frombuffer(hash_bytes, np.uint64), np.frombuffer(operand_bytes)
    cursor, totals = np.frombuffer(cursor_bytes, CURSOR)[0], book.totals[0]
    rows, buckets, lanes = book.rows, book.buckets, book.lanes
    subjects = np.zeros(1, ROW)
    slots = np.empty(limits.SLATE_LENGTH, SLOT)
    found = np.empty(limits.SLATE_LENGTH, np.int64)
    nothing = operands[:0]
    cursor.answers = 0
    while cursor.operation < len(codes):
        if cursor.answers + ROOM > len(answers) or totals.rows + ROOM > min(
            len(rows), len(buckets)
        ):
            return cursor.answers, False
        operation, index = (
            codes[cursor.operation] % OPERATIONS,
            codes[cursor.operation] // OPERATIONS,
        )
        cursor.event -= operation == FOLLOW
        if operation != SKIP:
            time = totals.clock if times[cursor.event] == NONE else times[cursor.event]
            totals.clock = max(totals.clock, time)
            if closes:
                totals.watermark = totals.clock
                if totals.clock >= totals.due:
                    close_windows(bandits, book, totals.clock)
            number = bandits.segments[index].experiment
            experiment = bandits.experiments[number]
            experiment.clock = max(experiment.clock, time)
            book.accounts[number].changed = 1
            subject = subjects[0]
            subject.key = hashes[2 * cursor.operation]
            subject.check = np.uint32(hashes[2 * cursor.operation + 1]) ^ np.uint32(number)
            subject.time, subject.segment, subject.position = time, index, 0

            if operation >= IMPRESSION:
                subject.arm = int(operands[cursor.operand])
                subject.number = operands[cursor.operand + 1]
                subject.flags = EARLY_IMPRESSION if operation == IMPRESSION else EARLY_REWARD
                if operation == TRIAL:
                    has_id = operands[cursor.operand + 2] > 0
                    outcome = count_trial(bandits, book, subject, has_id, found)
                else:
                    outcome = pay_or_wait(bandits, book, subject, found)
                cursor.operand += 3
            else:
                count, eligible, given = 0, nothing, nothing
                if operation != PLAIN:
                    count = int(operands[cursor.operand])
                    cursor.operand += 1
                    eligible = _take_list(operands, cursor)
                    given = _take_list(operands, cursor)
                near = first_near(rows, buckets, lanes, subject)
                filled = find_decision(rows, lanes, near, subject, found)
                outcome = APPLIED
                if operation == FOLLOW and cursor.outcome != APPLIED:
                    outcome = DUPLICATE
                elif filled:
                    outcome = DUPLICATE
                    for at in found[: 0 if operation == RECORD else filled]:
                        _answer(answers, cursor, APPLIED, rows[at], rows[at].arm, rows[at].number)
                else:
                    if operation != RECORD and is_stale(experiment, bandits.segments, index):
                        refresh(bandits, index)
                    if operation != RECORD and not (silent and len(given)):
                        filled = _choose(bandits, subject, count, eligible, slots)
                        for at in range(filled):
                            slot = slots[at]
                            _answer(answers, cursor, APPLIED, subject, slot.arm, slot.propensity)
                    if len(given):
                        filled = _read_choice(given, subject, slots)
                    if filled:
                        open_decision(bandits, book, subject, slots, filled, found)
                        if near != NONE:
                            pay_waiting(bandits, book, subject, found, filled)
                    else:
                        outcome = NO_ARM

            cursor.outcome = outcome
            if operation != FOLLOW:
                totals.ledger[outcome if outcome <= WAITING else REJECTED] += 1
                if outcome > WAITING:
                    _answer(answers, cursor, outcome, subject, NONE, 0.0)
        cursor.operation += 1
        cursor.event += 1
    return cursor.answers, True
