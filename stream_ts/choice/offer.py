"""Write what a request offers, and says of itself, as operands for `request.py`."""

import struct
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from msgspec import Struct
from xxhash import xxh3_64_intdigest, xxh3_128_digest

from stream_ts.arrays import NONE, Hash
from stream_ts.compiled import Array
from stream_ts.errors import Refused
from stream_ts.events import features
from stream_ts.events.messages import Decision, Request
from stream_ts.events.settings import Settings
from stream_ts.events.values import Id, Name, text

_CANDIDATE = struct.Struct("<qdqq").pack
_HASH = struct.Struct("<QI").unpack_from
# The features of one request in this many come with their names, for the report.
LABELLED = 16


class Asking(Struct, gc=False):
    """`count` is 0 for a single choice. The fields after it are the lengths of the operands."""

    key: Hash = 0
    user_key: Hash = 0
    count: int = 0
    eligible: int = 0
    candidates: int = 0  # Either none, or one for each eligible arm.
    features: int = 0
    candidate_features: int = 0


def hash_of_id(id: str, seed: int = 0) -> tuple[int, int]:
    """A key and a check."""
    return _HASH(xxh3_128_digest(id.encode(), seed))


def hash_of_user(user: Id) -> tuple[int, int]:
    """It differs from that of an id that is spelled the same."""
    return hash_of_id(text(user), 1)


def number_arms(numbers: dict[str, int], names: Sequence[Name]) -> list[int]:
    """The number of each named arm, or NONE."""
    try:
        return list(map(numbers.__getitem__, names))  # type: ignore[arg-type]
    except KeyError:
        return [numbers.get(text(name), NONE) for name in names]


def arm_words(arms: list[int]) -> bytes:
    """Never empty, which would stand for all arms."""
    return struct.pack(f"{len(arms) or 1}q", *arms or [NONE])


def offered_names(request: Request | Decision) -> Sequence[Name] | None:
    """The arms that both `eligible` and `candidates` allow. None stands for all."""
    if request.candidates is None:
        return request.eligible
    if request.eligible is None:
        return list(request.candidates)
    return [name for name in map(text, request.eligible) if name in request.candidates]


def nothing_eligible(experiment: str) -> Refused:
    return Refused(
        "no_eligible_arm",
        f"experiment {experiment!r} has no arm to choose: each is paused, removed or not eligible "
        "(names in `eligible` and `candidates` must match exactly)",
    )


def write_offer(
    asking: Asking, request: Request | Decision, numbers: dict[str, int], scored: bool
) -> bytes:
    """The request's operands, whose lengths it sets."""
    operands = b""
    if (names := offered_names(request)) is not None:
        operands = arm_words(arms := number_arms(numbers, names))
        asking.eligible = len(operands) // 8
    if not (scored or request.features or request.candidates):
        return operands

    labelled = scored and is_labelled(text(request.id))
    words, others = request_words(request.features, request.segment, scored, labelled), b""
    if request.candidates and names:
        candidates = list(map(request.candidates.__getitem__, names))  # type: ignore[arg-type]
        own = [
            feature_words(one.features, scored, labelled) if one.features else b""
            for one in candidates
        ]
        ends = [end // 8 for end in accumulate(map(len, own), initial=0)]
        bids = [one.value or 0.0 for one in candidates]
        operands += b"".join(map(_CANDIDATE, arms, bids, ends, ends[1:]))
        asking.candidates, others = len(arms), b"".join(own)
    asking.features, asking.candidate_features = len(words) // 8, len(others) // 8
    return operands + words + others


def is_labelled(id: str) -> bool:
    return xxh3_64_intdigest(id.encode()) % LABELLED == 0


def request_words(
    given: dict[str, Any] | None, segment: Name | None, scored: bool, labelled: bool
) -> bytes:
    """A request's features, of which its segment is one more."""
    if scored and segment is not None and segment != "":
        given = {**(given or {}), "segment": text(segment)}
    return feature_words(given, scored, labelled)


def feature_words(given: dict[str, Any] | None, scored: bool, labelled: bool) -> bytes:
    """Unless `scored`, features are only checked."""
    if given and scored:
        return features.words(given, labelled)
    if given:
        features.check(given)
    return b""


def arm_features(settings: Settings, names: Sequence[str]) -> Array:
    """Every arm's own features. Arm n's are words[words[n]:words[n + 1]]."""
    arms = settings.arm_map()
    own = [
        feature_words(arms[name].features if name in arms else None, True, True) for name in names
    ]
    starts = accumulate((len(words) // 8 for words in own), initial=len(own) + 1)
    return np.frombuffer(bytearray(struct.pack(f"{len(own) + 1}Q", *starts) + b"".join(own)), "<u8")
