"""Join rewards and impressions to their decisions, and close windows.

An event's outcome depends on its time and the times of the rows it meets, never on whether rows
past their window are still there. So a run that closes windows later gets the same outcomes.

`subject` is the event in hand, in the form of a row.
"""

from stream_ts import limits
from stream_ts.compiled import Array, Record, kernel
from stream_ts.engine.layout import (
    APPLIED,
    DECISION,
    DRAWN,
    DUPLICATE,
    EARLY_IMPRESSION,
    EARLY_REWARD,
    HELD,
    KIND,
    NEVER,
    RECEIPT,
    SHOWN,
    TOO_MANY_WAITING,
    TRIED,
    UNMATCHED,
    USED,
    WAITING,
    WHICH_ARM,
    WON,
    WRONG_ARM,
    Book,
)
from stream_ts.join.rows import bucket_of, drop_first, mark, next_with, open_row
from stream_ts.learners.evidence import add_try, add_win
from stream_ts.learners.layout import BANDIT, HELD_OUT, NONE, TRIAL_DECISION, TRIAL_REWARD, Bandits


@kernel
def first_near(rows: Array, buckets: Array, lanes: Array, subject: Record) -> int:
    """A row with the subject's id and within a window of it, or NONE."""
    return next_near(rows, lanes, buckets[bucket_of(buckets, subject.key, subject.check)], subject)


@kernel
def next_near(rows: Array, lanes: Array, start: int, subject: Record) -> int:
    at = next_with(rows, start, subject.key, subject.check)
    while at != NONE and abs(subject.time - rows[at].time) >= lanes[rows[at].lane].window:
        at = next_with(rows, rows[at].chain, subject.key, subject.check)
    return at


@kernel
def find_decision(rows: Array, lanes: Array, first: int, subject: Record, found: Array) -> int:
    """Put the rows of the subject's decision in `found`, by position, and return how many.

    If the id was used again a window later and both are near, the earlier is meant.
    """
    count, earliest, at = 0, NEVER, first
    while at != NONE:
        row = rows[at]
        if row.flags & KIND == DECISION and row.time <= earliest:
            if row.time < earliest:
                count, earliest = 0, row.time
            found[row.position] = at
            count += 1
        at = next_near(rows, lanes, row.chain, subject)
    return count


@kernel
def _count(
    bandits: Bandits, row: Record, selections: int, wins: int, losses: int, pending: int
) -> None:
    """Move the exact counts of a row's arm, in its segment and the root."""
    segment = bandits.segments[row.segment]
    root = bandits.segments[bandits.experiments[segment.experiment].root]
    for first in (root.first_cell, segment.first_cell):
        cell = bandits.cells[first + row.arm]
        cell.selections += selections
        cell.wins += wins
        cell.losses += losses
        cell.pending += pending
        if segment.first_cell == root.first_cell:
            break


@kernel
def _learn(bandits: Bandits, row: Record, tried: bool, value: float, delay: int) -> None:
    """Tell the bandit of a row's try, its win (if `value` is not 0), or both."""
    index, arm, at = row.segment, row.arm, row.position
    experiment = bandits.experiments[bandits.segments[index].experiment]
    if tried:
        add_try(experiment, bandits.segments, bandits.cells, index, arm, at, row.time)
    if value > 0:
        add_win(experiment, bandits.segments, bandits.cells, index, arm, at, row.time, value, delay)
    if row.flags & DRAWN and at == 0 and row.time >= experiment.lift_since:
        worth = value * bandits.cells[bandits.segments[experiment.root].first_cell + arm].value
        group = HELD_OUT if row.flags & HELD else BANDIT
        experiment.lift[group, 0] += tried
        experiment.lift[group, 1] += worth
        experiment.lift[group, 2] += worth * worth


@kernel
def open_decision(
    bandits: Bandits, book: Book, subject: Record, slots: Array, count: int, found: Array
) -> None:
    """Open a row for each of the first `count` slots, and put them in `found`."""
    number = bandits.segments[subject.segment].experiment
    tried = bandits.experiments[number].trial == TRIAL_DECISION
    lane = book.accounts[number].lane
    for position in range(count):
        at = open_row(book.rows, book.buckets, book.lanes, book.totals[0], lane, subject)
        found[position] = at
        row = book.rows[at]
        row.arm, row.number = slots[position].arm, slots[position].propensity
        row.position = position
        _count(bandits, row, 1, 0, 0, tried)
        if tried:
            row.flags |= TRIED
            _learn(bandits, row, tried, 0.0, 0)


@kernel
def _pay(bandits: Bandits, book: Book, subject: Record, found: Array, count: int) -> int:
    """Apply a reward or an impression to the decision in `found`. Returns the outcome."""
    is_reward = subject.flags & KIND == EARLY_REWARD
    if is_reward and subject.arm == NONE and count > 1:
        return WHICH_ARM
    outcome = WRONG_ARM
    for at in found[:count]:
        row = book.rows[at]
        if subject.arm != NONE and subject.arm != row.arm:
            continue
        if row.flags & (WON if is_reward else SHOWN):
            outcome = min(outcome, DUPLICATE)
            continue
        outcome = APPLIED
        tried, won = not row.flags & TRIED, is_reward and subject.number > 0
        experiment = bandits.experiments[bandits.segments[row.segment].experiment]
        if not is_reward and experiment.trial == TRIAL_REWARD:
            mark(book, at, SHOWN)
            continue
        mark(book, at, TRIED | (WON if won else 0) | (0 if is_reward else SHOWN))
        _count(bandits, row, 0, won, 0, int(tried) - int(won))
        _learn(bandits, row, tried, subject.number if won else 0.0, max(0, subject.time - row.time))
    return outcome


@kernel
def pay_waiting(bandits: Bandits, book: Book, decision: Record, found: Array, count: int) -> None:
    """Apply what came ahead of a decision that has just been opened, oldest first."""
    rows, ledger = book.rows, book.totals[0].ledger
    account = book.accounts[bandits.segments[decision.segment].experiment]
    while True:
        oldest, at = NONE, first_near(rows, book.buckets, book.lanes, decision)
        while at != NONE:
            if _waits(rows[at]) and (oldest == NONE or _order(rows[at]) < _order(rows[oldest])):
                oldest = at
            at = next_near(rows, book.lanes, rows[at].chain, decision)
        if oldest == NONE:
            return
        mark(book, oldest, USED)
        ledger[WAITING] -= 1
        ledger[min(_pay(bandits, book, rows[oldest], found, count), UNMATCHED)] += 1
        account.waiting = max(0, account.waiting - 1)


@kernel
def _waits(row: Record) -> bool:
    kind = row.flags & KIND
    return (kind == EARLY_REWARD or kind == EARLY_IMPRESSION) and not row.flags & USED  # noqa: SIM109


@kernel
def _order(row: Record) -> tuple[int, int, float, int]:
    return row.time, row.flags & KIND, row.number, row.arm


@kernel
def pay_or_wait(bandits: Bandits, book: Book, subject: Record, found: Array) -> int:
    """Apply a reward or an impression, or keep it for a decision that may yet come."""
    rows, lanes = book.rows, book.lanes
    at = first_near(rows, book.buckets, lanes, subject)
    count = find_decision(rows, lanes, at, subject, found)
    if count:
        return _pay(bandits, book, subject, found, count)

    number = bandits.segments[subject.segment].experiment
    experiment, account = bandits.experiments[number], book.accounts[number]
    if account.period != experiment.clock // experiment.window:
        account.period, account.waiting = experiment.clock // experiment.window, 0
    alike = 0
    while at != NONE:
        alike += 1
        at = next_near(rows, lanes, rows[at].chain, subject)
    if account.waiting >= limits.WAITING_PER_WINDOW or alike >= limits.WAITING_PER_ID:
        return TOO_MANY_WAITING
    account.waiting += 1
    open_row(rows, book.buckets, lanes, book.totals[0], account.lane, subject)
    return WAITING


@kernel
def count_trial(bandits: Bandits, book: Book, subject: Record, has_id: bool, found: Array) -> int:
    """Count a reward that is a try by itself. A decision with its id lends it its context."""
    rows, lanes = book.rows, book.lanes
    subject.flags = RECEIPT
    if has_id:
        first = at = first_near(rows, book.buckets, lanes, subject)
        count = find_decision(rows, lanes, first, subject, found)
        in_slate = False
        for row in found[:count]:
            if rows[row].arm == subject.arm:
                subject.segment, subject.position = rows[row].segment, rows[row].position
                subject.flags |= rows[row].flags & (DRAWN | HELD)
                in_slate = count > 1
        while at != NONE:
            if rows[at].flags & KIND == RECEIPT and (rows[at].arm == subject.arm or not in_slate):
                return DUPLICATE
            at = next_near(rows, lanes, rows[at].chain, subject)
        lane = book.accounts[bandits.segments[subject.segment].experiment].lane
        open_row(rows, book.buckets, lanes, book.totals[0], lane, subject)
    won = subject.number > 0
    _count(bandits, subject, 0, won, 1 - won, 0)
    _learn(bandits, subject, True, subject.number, 0)
    return APPLIED


@kernel
def close_windows(bandits: Bandits, book: Book, watermark: int) -> None:
    """Settle the rows whose windows have ended: silence is a loss, and waiting was in vain."""
    rows, totals = book.rows, book.totals[0]
    totals.due = NEVER
    for lane in book.lanes[: totals.lanes]:
        while lane.head != NONE and rows[lane.head].time + lane.window <= watermark:
            row = rows[lane.head]
            if _waits(row):
                totals.ledger[WAITING] -= 1
                totals.ledger[UNMATCHED] += 1
            elif row.flags & TRIED and not row.flags & WON:
                _count(bandits, row, 0, 0, 1, -1)
                book.accounts[bandits.segments[row.segment].experiment].changed = 1
            drop_first(rows, book.buckets, lane, totals)
        if lane.head != NONE:
            totals.due = min(totals.due, rows[lane.head].time + lane.window)
