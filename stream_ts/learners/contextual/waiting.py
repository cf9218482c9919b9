"""Hold each try until most rewards would have come, so that it is learned with its outcome.

A reward that comes later still is learned on its own, and makes up for the loss. When more tries
are in flight than the queue can hold, only a random share of them is learned from.
"""

import math

import numpy as np

from stream_ts.compiled import Array, Record, kernel
from stream_ts.learners.contextual.layout import DELAY_BINS, QUEUE, QUEUE_WORDS

_BINS_AN_OCTAVE = 4
_RECENT = 0.998
# Tries wait for nearly all rewards, unless that is much longer than it takes for most to come.
_NEARLY_ALL, _MOST, _LONGER, _GRACE_MS = 0.98, 0.65, 1.5, 10_000


@kernel
def lot(key: np.uint64) -> float:
    """From 0 to 1. A try is let in if this is below the share that is."""
    return float(key >> np.uint64(11)) * 2.0**-53


@kernel
def _load(length: int) -> float:
    return max(1 / QUEUE, length / QUEUE_WORDS)


@kernel
def _fill(waiting: Record) -> float:
    if waiting.head == waiting.tail:
        return 0.0
    words = waiting.word_tail - waiting.tries[waiting.head % QUEUE].first
    return float(max((waiting.tail - waiting.head) / QUEUE, words / QUEUE_WORDS))


@kernel
def is_full(waiting: Record, length: int) -> bool:
    """Whether the oldest must go before a try of `length` words, which may not wrap, can come."""
    return _fill(waiting) + 2 * _load(length) > 1


@kernel
def admits(waiting: Record, key: np.uint64) -> bool:
    """The queue settles at half full, however heavy the traffic."""
    waiting.admitted = min(max((1 - _fill(waiting)) / max(waiting.load, 1e-9), 1e-6), 1.0)
    return bool(lot(key) < waiting.admitted)


@kernel
def push(waiting: Record, key: np.uint64, features: Array, own: Array) -> Record:
    """A new last try, with its words. The caller fills in the rest."""
    one, length = waiting.tries[waiting.tail % QUEUE], len(features) + len(own)
    if waiting.word_tail % QUEUE_WORDS + length > QUEUE_WORDS:
        waiting.word_tail += -waiting.word_tail % QUEUE_WORDS
    one.key, one.first, one.features, one.own = key, waiting.word_tail, len(features), len(own)
    one.stands_for, first = 1 / waiting.admitted, one.first % QUEUE_WORDS
    for at in range(length):
        waiting.words[first + at] = features[at] if at < len(features) else own[at - len(features)]
    waiting.places[key % np.uint64(len(waiting.places))] = waiting.tail % QUEUE
    waiting.load += one.stands_for * _load(length)
    waiting.tail, waiting.word_tail = waiting.tail + 1, waiting.word_tail + length
    return one


@kernel
def pop(waiting: Record) -> Record:
    one = waiting.tries[waiting.head % QUEUE]
    waiting.head += 1
    waiting.load = max(0.0, waiting.load - one.stands_for * _load(one.features + one.own))
    return one


@kernel
def words_of(waiting: Record, one: Record) -> tuple[Array, Array]:
    """Its request's, and its arm's for that request."""
    words = waiting.words[one.first % QUEUE_WORDS :]
    return words[: one.features], words[one.features : one.features + one.own]


@kernel
def is_ripe(waiting: Record, now: int, window: int) -> bool:
    """Where rewards take no time, as in a file without times, later tries are the clock."""
    if waiting.head == waiting.tail:
        return False
    age = now - waiting.tries[waiting.head % QUEUE].time
    if age > min(waiting.hold, window):
        return True
    return bool(waiting.hold == 0 and waiting.tail - waiting.head > waiting.lag + 1)


@kernel
def note_delay(waiting: Record, delay: int) -> None:
    delays, total = waiting.delays, 0.0
    delays[min(math.ceil(_BINS_AN_OCTAVE * math.log2(1 + max(delay, 0))), DELAY_BINS - 1)] += 1
    for at in range(DELAY_BINS):
        delays[at] *= _RECENT
        total += delays[at]
    most, nearly_all, below = 0, 0, 0.0
    while below + delays[nearly_all] < _NEARLY_ALL * total:
        below += delays[nearly_all]
        most, nearly_all = most + (below < _MOST * total), nearly_all + 1
    longest = _LONGER * 2 ** (most / _BINS_AN_OCTAVE) + _GRACE_MS
    waiting.hold = int(min(2 ** (nearly_all / _BINS_AN_OCTAVE) - 1, longest))


@kernel
def pay(waiting: Record, key: np.uint64, total: float) -> bool:
    """Add to a try's reward, if it still waits."""
    place = np.int64(waiting.places[key % np.uint64(len(waiting.places))])
    if waiting.tries[place].key != key:
        return False
    lag = (waiting.tail - 1 - place) % QUEUE
    waiting.lag = max(float(lag), waiting.lag * _RECENT)
    if lag >= waiting.tail - waiting.head:
        return False
    waiting.tries[place].total += total
    return True


@kernel
def empty(waiting: Record, now: int) -> None:
    """Give up on the tries so far, and on their rewards."""
    waiting.head, waiting.load, waiting.opened_at = waiting.tail, 0.0, now
