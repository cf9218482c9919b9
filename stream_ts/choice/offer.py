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
_LABELLED = 16


class Asking(Struct, gc=False):
    """`count` is 0 for a single choice. The fields after it are the lengths of the operands."""

    key: Hash = 0
    user_key: Hash = 0
    count: int = 0
    eligible: int = 0
    candidates: int = 0  # Either none, or one for each eligible arm.
    features: int = 0
    candidate_features: int = 0


def hash_of_user(user: Id) -> tuple[int, int]:
    """A key and a check, which differ from those of an id that is spelled the same."""
    return _HASH(xxh3_128_digest(text(user).encode(), 1))


def number_arms(numbers: dict[str, int], names: Sequence[Name]) -> list[int]:
    """The number of each named arm, or NONE."""
    try:
        return list(map(numbers.__getitem__, names))  # type: ignore[arg-type]
    except KeyError:
        return [numbers.get(text(name), NONE) for name in names]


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
    """The request's operands, whose lengths it sets. Unless `scored`, features are only checked."""
    operands = b""
    if (names := offered_names(request)) is not None:
        arms = number_arms(numbers, names) or [NONE]
        asking.eligible, operands = len(arms), struct.pack(f"{len(arms)}q", *arms)
    if not (scored or request.candidates):
        if request.features:
            features.check(request.features)
        return operands

    labelled = scored and xxh3_64_intdigest(text(request.id).encode()) % _LABELLED == 0
    given = request.features
    if scored and request.segment not in (None, ""):
        given = {**(given or {}), "segment": text(request.segment)}
    words, others = _words(given, scored, labelled), b""
    if request.candidates and names:
        candidates = list(map(request.candidates.__getitem__, names))  # type: ignore[arg-type]
        own = [
            _words(one.features, scored, labelled) if one.features else b"" for one in candidates
        ]
        ends = [end // 8 for end in accumulate(map(len, own), initial=0)]
        bids = [one.value or 0.0 for one in candidates]
        operands += b"".join(map(_CANDIDATE, arms, bids, ends, ends[1:]))
        asking.candidates, others = len(arms), b"".join(own)
    asking.features, asking.candidate_features = len(words) // 8, len(others) // 8
    return operands + words + others


def _words(given: dict[str, Any] | None, scored: bool, labelled: bool) -> bytes:
    if given and scored:
        return features.words(given, labelled)
    if given:
        features.check(given)
    return b""


def arm_features(settings: Settings, names: Sequence[str]) -> Array:
    """Every arm's own features. Arm n's are words[words[n]:words[n + 1]]."""
    arms = settings.arm_map()
    own = [_words(arms[name].features if name in arms else None, True, True) for name in names]
    starts = accumulate((len(words) // 8 for words in own), initial=len(own) + 1)
    return np.frombuffer(bytearray(struct.pack(f"{len(own) + 1}Q", *starts) + b"".join(own)), "<u8")
