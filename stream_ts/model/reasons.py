"""What moved one decision: how likely its arm would have been without each of the features."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from msgspec import structs

from stream_ts.choice.draw import set_plain_shares
from stream_ts.compiled import Array, kernel
from stream_ts.events.messages import Candidate, Decision, Request
from stream_ts.model.chooser import Chooser

_MOST_TRIED, _MOST_SHOWN = 64, 8
_LEAST_CHANGE = 0.01


@kernel
def _shares(policies: Array, posteriors: Array) -> Array:
    set_plain_shares(policies[0], posteriors)
    return posteriors


def _without(features: dict[str, Any], name: str) -> dict[str, Any]:
    return {other: value for other, value in features.items() if other != name}


def _variants(event: Request | Decision) -> Iterator[tuple[str, str, Any, Request | Decision]]:
    """Whose each feature is, its name and value, and the event without it."""
    features, offered = event.features or {}, event.candidates or {}
    for name in list(features)[:_MOST_TRIED]:
        yield (
            "request",
            name,
            features[name],
            structs.replace(event, features=_without(features, name)),
        )
    names = dict.fromkeys(name for one in offered.values() for name in one.features or ())
    for name in list(names)[:_MOST_TRIED]:
        candidates = {
            arm: Candidate(one.value, _without(one.features or {}, name))
            for arm, one in offered.items()
        }
        yield "candidate", name, None, structs.replace(event, candidates=candidates)


def reasons(
    chooser: Chooser, event: Request | Decision, arm: str, policy: Array, posteriors: Array
) -> list[dict[str, Any]]:
    """The features that most changed `arm`'s chance of coming first, with its chance without each.

    `policy` and `posteriors` are the segment's, before the request has had its say.
    """
    names = chooser.model.arms
    if not chooser.model.packed_weights or arm not in names:
        return []

    def shares(asked: Request | Decision) -> Array:
        return _shares(policy, chooser.posteriors_for(asked, posteriors))["share"]

    number, found = names.index(arm), []
    chance = shares(event)[number]
    for whose, name, value, variant in _variants(event):
        without = shares(variant)
        if abs(without[number] - chance) >= _LEAST_CHANGE:
            about = {"of": whose, "name": name, "value": value}
            likeliest = names[int(np.argmax(without))]
            found.append(about | {"share_without": float(without[number]), "likeliest": likeliest})
    return sorted(found, key=lambda one: -abs(one["share_without"] - chance))[:_MOST_SHOWN]
