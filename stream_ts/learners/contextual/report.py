"""The report's `features`: which of them change the choice, and where each arm wins.

A feature's importance is the share of recent requests whose best arm changes when its values are
passed round among those requests, or for an arm's feature, among the arms. Where features stand in
for each other so well that none has any, it is how well each alone tells the best arm.
"""

from collections import Counter, defaultdict
from itertools import accumulate, chain
from typing import Any

import numpy as np

from stream_ts.choice.layout import CANDIDATE, POSTERIOR
from stream_ts.choice.offer import arm_features
from stream_ts.compiled import Array, kernel
from stream_ts.events.features import VALUE_BITS
from stream_ts.events.settings import Settings
from stream_ts.learners.contextual.fields import unlabelled
from stream_ts.learners.contextual.layout import ARMS, REQUEST_FIELDS, SAMPLES
from stream_ts.learners.contextual.scoring import score_with

# At most this many fields of each side are tried, and each on this many pairs of request and arm.
_FIELDS, _PAIRS, _FEWEST_REQUESTS = 12, 4096, 8
# Among arms that are level, any noise changes the choice. So a feature is listed only if its arm
# leads by the first number of standard deviations for half of the requests that it changes, or by
# the second for this share of all requests.
_SURE, _VERY_SURE, _SURE_SHARE = 1.5, 2.5, 0.05
_LEAST_IMPORTANCE, _LEAST_TOLD = 0.02, 0.25
_VALUES, _RANGES = 8, 4

_Rows = list[list[int]]


@kernel
def _worths(weights: Array, usual: Array, requests: Array, own: Array, bids: Array) -> Array:
    """The means and the variances of what each arm earns from each request.

    The arguments are packed as `arm_features` packs. Each arm borrows some sample's `own`.
    """
    count, arms = np.int64(requests[0]) - 1, np.flatnonzero(bids)
    candidates, posteriors = np.zeros(len(arms), CANDIDATE), np.empty(len(arms), POSTERIOR)
    worths = np.zeros((2, count, len(bids)))
    for row in range(count):
        for index in range(len(arms)):
            one, lender = candidates[index], (row + index) % count
            one.arm, one.first, one.last = arms[index], own[lender], own[lender + 1]
        words = requests[np.int64(requests[row]) : np.int64(requests[row + 1])]
        score_with(weights[0], usual, words, candidates, own, posteriors)
        for index in range(len(arms)):
            one = posteriors[index]
            arm, size = arms[index], one.alpha + one.beta
            worths[0, row, arm] = mean = bids[arm] * one.alpha / size
            worths[1, row, arm] = mean * (bids[arm] - mean) / (size + 1)
    return worths


def _packed(rows: _Rows) -> Array:
    starts = accumulate(map(len, rows), initial=len(rows) + 1)
    return np.fromiter(chain(starts, *rows), np.uint64)


def _passed_round(rows: _Rows, name: int) -> _Rows:
    """Each row with the next one's values of this field."""
    return [
        [word for word in row if word >> VALUE_BITS != name]
        + [word for word in following if word >> VALUE_BITS == name]
        for row, following in zip(rows, rows[1:] + rows[:1], strict=True)
    ]


def _by_value(name: int, requests: _Rows, best: list[str], labels: dict[int, str]) -> list[Any]:
    """For a field's commonest values, or ranges of a number, the arm that is most often best."""
    pairs = [
        (word, arm)
        for row, arm in zip(requests, best, strict=True)
        for word in row
        if word >> VALUE_BITS == name
    ]
    winners: dict[str, Counter[str]] = defaultdict(Counter)
    if name & 1 and pairs:
        words = np.array([word for word, _ in pairs], np.uint64)
        numbers = (words << np.uint64(64 - VALUE_BITS)).view(np.float64)
        cuts = np.quantile(numbers, np.arange(1, _RANGES) / _RANGES, method="lower")
        ranges = np.searchsorted(cuts, numbers)
        for one in np.unique(ranges):
            inside = np.flatnonzero(ranges == one)
            ends = dict.fromkeys(f"{end(numbers[inside]):.6g}" for end in (min, max))
            winners[" to ".join(ends)].update(pairs[at][1] for at in inside)
    else:
        for word, _ in Counter(word for word, _ in pairs if word in labels).most_common(_VALUES):
            winners[labels[word]].update(arm for other, arm in pairs if other == word)
    return [
        {"value": value, "requests": total / len(requests), "arm": arm, "share": count / total}
        for value, counts in winners.items()
        for total, (arm, count) in [(counts.total(), counts.most_common(1)[0])]
    ]


def _leading(fields: Array, labels: dict[int, str]) -> list[int]:
    named = np.sort(fields[["rank", "name"]][fields["name"] > 0], order="rank")
    return [name for name in named["name"][:_FIELDS].tolist() if name in labels]


def _importance(expected: Array, changed: Array) -> float:
    """The share of requests whose best arm has changed, or 0 if that may be noise."""
    (means, variances), rows = expected, np.arange(expected.shape[1])
    best, other = means.argmax(1), changed[0].argmax(1)
    doubt = np.sqrt(variances[rows, best] + variances[rows, other])
    lead = means[rows, best] - means[rows, other]
    share = float(np.mean(other != best))
    is_sure = np.mean(lead > _SURE * doubt) >= share / 2
    is_sure |= np.mean(lead > _VERY_SURE * doubt) >= _SURE_SHARE
    return share * bool(share >= _LEAST_IMPORTANCE and is_sure)


def _told_alone(values: list[Any], best: list[str]) -> float:
    """The share of requests whose best arm a field's values tell, beyond the commonest arm's."""
    usual = max(Counter(best).values()) / len(best)
    gain: float = sum(one["requests"] * (one["share"] - usual) for one in values)
    gain /= max(1.0, sum(one["requests"] for one in values))
    return gain * (gain >= _LEAST_TOLD * (1 - usual))


def _features(weights: Array, arms: list[str], settings: Settings, bids: Array) -> list[Any]:
    model = weights[0]
    count = min(model["sampled"], SAMPLES, max(_PAIRS // len(arms), _FEWEST_REQUESTS))
    samples = model["samples"][:count]
    requests = [one["words"][: one["features"]].tolist() for one in samples]
    own = [one["words"][one["features"] :][: one["own"]].tolist() for one in samples]
    given = arm_features(settings, arms)
    usual = [unlabelled(given[given[at] : given[at + 1]]).tolist() for at in range(len(arms))]
    labels = {
        int(one["word"]): text
        for one in model["labels"][model["labels"]["text"][:, 0] > 0]
        if (text := one["text"].tobytes().rstrip(b"\0").decode(errors="ignore"))
    }

    def worths(usual: _Rows, requests: _Rows, own: _Rows) -> Array:
        return _worths(weights, _packed(usual), _packed(requests), _packed(own), bids)

    expected = worths(usual, requests, own)
    best = [arms[arm] for arm in expected[0].argmax(1)]

    def entry(name: int, side: str, changed: Array) -> dict[str, Any]:
        about = {"name": labels[name], "kind": "number" if name & 1 else "category", "of": side}
        values = _by_value(name, requests, best, labels) if side == "request" else []
        return about | {"importance": _importance(expected, changed), "values": values}

    found = [
        entry(name, "request", worths(usual, _passed_round(requests, name), own))
        for name in _leading(model["fields"][:REQUEST_FIELDS], labels)
    ]
    together = _importance(expected, worths(usual, requests[1:] + requests[:1], own))
    if together and not any(one["importance"] for one in found):
        for one in found:
            one["importance"] = _told_alone(one["values"], best)
    found += [
        entry(name, "arm", worths(_passed_round(usual, name), requests, _passed_round(own, name)))
        for name in _leading(model["fields"][REQUEST_FIELDS:], labels)
    ]
    return sorted((one for one in found if one["importance"]), key=lambda one: -one["importance"])


def describe(weights: Array, arms: list[str], settings: Settings) -> dict[str, Any]:
    given = settings.arm_map()
    bids = np.array(
        [given[arm].value * (not given[arm].paused) if arm in given else 0.0 for arm in arms]
    )
    if not (weights[0]["in_use"] and bids.any()):
        return {"features": []}
    features = _features(weights, arms, settings, bids)
    described: dict[str, Any] = {"features": features}
    if any(feature["of"] == "request" for feature in features):
        described["verdict"] = "collecting"  # Concluding would give everyone the same arm.
    recent = weights[0]["arms"]["recent"][np.arange(len(arms)) % ARMS] * (bids > 0)
    if settings.winner is None and recent.any():
        shares = zip(arms, (recent / recent.sum()).tolist(), strict=True)
        described["arms"] = {arm: {"share": share} for arm, share in shares if arm}
    return described
