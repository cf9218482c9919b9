"""Expand features into the regression's inputs: values, bends and crosses."""

import numpy as np

from stream_ts.compiled import Array, Record, kernel
from stream_ts.learners.contextual.fields import first_group, mixed, read, unlabelled
from stream_ts.learners.contextual.layout import CROSSES, FIRST_CROSS_GROUP, READING, TERM

# How many of the most relevant features are crossed: a request's with each other, and each side's
# with the other's.
_CROSSED, _MATCHED = 12, 24
_TERMS_A_VALUE = 5
# These bits of a key name its family (`gaps.py`). A cross with an arm's category is in the family
# of the request's feature.
_FAMILY = np.uint64(0xFFFF << 48)
_INTERCEPT = np.uint64(0x5851F42D4C957F2D)


@kernel
def room_for(request: int, arm: int) -> Array:
    """Enough for the terms of this many features of a request and of one arm."""
    crosses = _CROSSED * _CROSSED // 2 + 2 * min(request, _MATCHED) * min(arm, _MATCHED)
    return np.empty(2 + _TERMS_A_VALUE * (2 * request + arm) + crosses, TERM)


@kernel
def _put(terms: Array, count: int, key: np.uint64, x: float, group: int) -> int:
    term = terms[count]
    term.key, term.x, term.group = key, x, group
    return count + 1


@kernel
def _put_value(terms: Array, count: int, reading: Record, own: int) -> int:
    """A category is one term. A number is a slope, and a broken line of 4 pieces and one of 16."""
    group = first_group(reading.slot) + own
    count = _put(terms, count, reading.key, reading.x, group)
    if reading.place >= 0:
        for level in range(1, 3):
            pieces = 1 << 2 * level
            left = min(int(reading.place * pieces), pieces - 1)
            past = reading.place * pieces - left
            for side in range(2):
                key = mixed(reading.key + np.uint64(2 * pieces + left + side))
                count = _put(terms, count, key, past if side else 1 - past, group + 2 * level)
    return count


@kernel
def _cross_group(first: int, second: int) -> int:
    """The shared group of two fields' cross."""
    pair = np.uint64(min(first, second) << 16 | max(first, second))
    return FIRST_CROSS_GROUP + 2 * int(np.int64(mixed(pair) % np.uint64(CROSSES)))


@kernel
def _lead(weights: Record, readings: Array, most: int) -> int:
    """Move the features that are to be crossed to the front, and return how many they are."""
    count = 0
    for at in range(len(readings)):
        if count < most and weights.fields[readings[at].slot].rank < most:
            one, other = readings[at], readings[count]
            one.key, other.key = other.key, one.key
            one.x, other.x = other.x, one.x
            one.place, other.place = other.place, one.place
            one.slot, other.slot = other.slot, one.slot
            one.value, other.value = other.value, one.value
            count += 1
    return count


@kernel
def request_terms(weights: Record, readings: Array, terms: Array) -> int:
    """Fill in the terms that are alike for every arm, shared ones first. Returns how many."""
    count = 0
    for own in range(2):
        count = _put(terms, count, _INTERCEPT, 1.0, own)
        for reading in readings:
            count = _put_value(terms, count, reading, own)
    for first in range(_lead(weights, readings, _CROSSED)):
        one = readings[first]
        for other in readings[:first]:
            group = _cross_group(one.slot, other.slot) + 1
            count = _put(terms, count, mixed(one.key + other.key), one.x * other.x, group)
    return count


@kernel
def partners_of(weights: Record, readings: Array) -> Array:
    return readings[: _lead(weights, readings, _MATCHED)]


@kernel
def arm_terms(weights: Record, readings: Array, partners: Array, terms: Array, count: int) -> int:
    """Add the terms of one arm's features, alone and with the request's. Returns the new count."""
    for reading in readings:
        count = _put_value(terms, count, reading, 0)
    for one in partners_of(weights, readings):
        for other in partners:
            key = mixed(one.key + other.key) & ~_FAMILY
            key |= other.key & _FAMILY if one.place < 0 else np.uint64(0)
            count = _put(terms, count, key, one.x * other.x, _cross_group(one.slot, other.slot))
            if one.place < 0 and other.place < 0 and one.value == other.value:
                # The two say the same, as a user's language and an article's may.
                group = _cross_group(one.slot, other.slot + (1 << 15))
                count = _put(terms, count, mixed(np.uint64(group)) & ~_FAMILY, 1.0, group)
    return count


@kernel
def readings_of(weights: Record, words: Array) -> Array:
    """Of a request."""
    readings = np.empty(len(words), READING)
    return readings[: read(weights, words, False, readings, 0)]


@kernel
def usual_words(arm_features: Array, arm: int) -> Array:
    """The features that an arm has in the settings, with their labels."""
    if len(arm_features) == 0:
        return arm_features
    return arm_features[np.int64(arm_features[arm]) : np.int64(arm_features[arm + 1])]


@kernel
def read_arm(weights: Record, usual: Array, own: Array, room: Array) -> Array:
    """An arm's features from the settings, and those for this request."""
    count = read(weights, unlabelled(usual), True, room, 0)
    return room[: read(weights, unlabelled(own), True, room, count)]
