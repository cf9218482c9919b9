"""Read feature words: find each one's field, and put numbers of any unit on one scale."""

import numpy as np

from stream_ts.compiled import Array, Record, kernel
from stream_ts.events.features import VALUE_BITS
from stream_ts.learners.contextual.layout import (
    ARM_FIELDS,
    BATCH,
    FIELD_GROUPS,
    FIRST_ARM_GROUP,
    FIRST_FIELD_GROUP,
    KNOTS,
    REQUEST_FIELDS,
)

_NAME_SHIFT, _NUMBER_SHIFT = np.uint64(VALUE_BITS), np.uint64(64 - VALUE_BITS)
_PROBES = 16
_MOST_CREDIT = 256
# Quantiles are averaged over about this many batches.
_BATCHES = 256
_LARGEST = 8e307  # So that a difference of two is finite.
_MOST_DEVIATIONS = 4.0
UNRANKED = 1 << 15


@kernel
def mixed(bits: np.uint64) -> np.uint64:
    bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
    return bits ^ (bits >> np.uint64(32))


@kernel
def unlabelled(words: Array) -> Array:
    if len(words) and words[-1] >> _NAME_SHIFT == 0:
        return words[: np.int64(words[-1])]
    return words


@kernel
def name_of(word: np.uint64) -> int:
    """It is odd for a number."""
    return int(np.int64(word >> _NAME_SHIFT))


@kernel
def _number_of(word: np.uint64) -> float:
    return min(max(np.uint64(word << _NUMBER_SHIFT).view(np.float64), -_LARGEST), _LARGEST)


@kernel
def first_group(slot: int) -> int:
    return FIRST_FIELD_GROUP + FIELD_GROUPS * slot


@kernel
def differs(group: int) -> bool:
    """Whether a group's part of the log odds can differ among arms."""
    return bool((group & 1) | (group >= FIRST_ARM_GROUP))


@kernel
def _probe(name: int, of_arm: bool, attempt: int) -> int:
    at = (name >> 1) + attempt
    return REQUEST_FIELDS + at % ARM_FIELDS if of_arm else at % REQUEST_FIELDS


@kernel
def _find(weights: Record, name: int, of_arm: bool) -> int:
    """Its slot, or -1."""
    for attempt in range(_PROBES):
        slot = _probe(name, of_arm, attempt)
        if weights.fields[slot].name == name:
            return slot
        if weights.fields[slot].name == 0:
            break
    return -1


@kernel
def _admit(state: Record, weights: Record, name: int, of_arm: bool) -> int:
    """Give a new name a slot, or else wear down those in its way, so that common names stay."""
    for attempt in range(_PROBES):
        slot = _probe(name, of_arm, attempt)
        field, kept = weights.fields[slot], state.fields[slot]
        if kept.credit == 0:
            field.name, field.rank, field.axis = name, UNRANKED, 0
            field.spread, kept.numbers = 0.0, 0
            return slot
        kept.credit -= 1
    return -1


@kernel
def _sort(numbers: Array) -> None:
    """By insertion, since Numba's own sort takes seconds to compile."""
    for end in range(1, len(numbers)):
        moved, at = numbers[end], end
        while at and numbers[at - 1] > moved:
            numbers[at] = numbers[at - 1]
            at -= 1
        numbers[at] = moved


@kernel
def _add_number(field: Record, kept: Record, number: float) -> None:
    """Quantiles move at the end of each batch, and in the first whenever it has doubled."""
    kept.batch[kept.numbers % BATCH] = number
    kept.numbers += 1
    count = min(kept.numbers, BATCH)
    if kept.numbers % BATCH and (kept.numbers > BATCH or count & (count - 1)):
        return
    batch = kept.batch
    _sort(batch[:count])
    step = 1 / min(max(kept.numbers // BATCH, 1), _BATCHES)
    knots, centre, spread = field.knots, 0.0, 0.0
    for knot in range(KNOTS):
        found = batch[(2 * knot * (count - 1) + KNOTS - 1) // (2 * KNOTS - 2)]
        knots[knot] = found if step == 1 else knots[knot] + step * (found - knots[knot])
        centre += knots[knot] / KNOTS
    for knot in range(KNOTS):
        spread += abs(knots[knot] - centre) / KNOTS
    field.centre, field.spread = centre, spread if knots[-1] > knots[0] else 0.0


@kernel
def note(state: Record, weights: Record, words: Array, of_arm: bool) -> None:
    """Learn which fields there are, and how their numbers are spread."""
    for word in words:
        name = name_of(word)
        slot = _find(weights, name, of_arm)
        if slot < 0:
            slot = _admit(state, weights, name, of_arm)
        if slot >= 0:
            kept = state.fields[slot]
            kept.credit = min(kept.credit + 2, _MOST_CREDIT)
            if name & 1:
                _add_number(weights.fields[slot], kept, _number_of(word))


@kernel
def _place(knots: Array, number: float) -> float:
    """Partly by rank, which resolves a crowded range, and partly by size, which resolves a tail."""
    below = not_above = 0
    for knot in knots:
        below += knot < number
        not_above += knot <= number
    if not_above == 0 or below == KNOTS:
        return below / KNOTS
    if below < not_above:
        rank = (below + not_above - 1) / 2
    else:
        rank = below - (knots[below] - number) / (knots[below] - knots[below - 1])
    return float((rank / (KNOTS - 1) + (number - knots[0]) / (knots[-1] - knots[0])) / 2)


@kernel
def read(weights: Record, words: Array, of_arm: bool, readings: Array, count: int) -> int:
    """Add the known features to the first `count` readings. Returns the new count."""
    for word in words:
        name = name_of(word)
        slot = _find(weights, name, of_arm)
        if slot < 0:
            continue
        field, reading = weights.fields[slot], readings[count]
        if name & 1:
            if field.spread == 0:
                continue
            number = _number_of(word)
            size = (number - field.centre) / field.spread
            reading.x = min(max(size, -_MOST_DEVIATIONS), _MOST_DEVIATIONS)
            reading.place = _place(field.knots, number)
            reading.key = mixed(np.uint64(2 * name + of_arm))
        else:
            reading.x, reading.place, reading.value = 1.0, -1.0, np.uint32(word)
            reading.key = mixed(word + np.uint64(of_arm))
        reading.slot = slot
        count += 1
    return count
