"""Reasons, in plain words, not to rely on an estimate."""

import numpy as np

from stream_ts.compiled import Array
from stream_ts.offline.evaluation.target import Target
from stream_ts.offline.wording import listed

_FEW_ROWS = 100
_FEW_REWARDS = 10
# Weights should add up to the traffic that they stand for. They may miss by this share, plus noise.
_SLACK, _NOISE_SIGMAS = 0.1, 3
_THIN_SHARE = 0.2  # Of an arm's weight, at most this may come from rows with a thin propensity.
_STARVED_TRAFFIC = 0.05
_PARTS = 8


def effective_size(weights: Array, counts: Array) -> float:
    """How many equally weighted tries these are worth (Kish)."""
    if not weights.any():
        return 0.0
    scaled = weights / weights.max()
    return float(scaled.sum() ** 2 / (scaled @ (scaled / counts)))


def starved_arms(target: Target) -> list[int]:
    """Arms that the log all but lacks, for some or all of its length, if enough rests on them."""
    rows, strata, wanted = target.trials.rows, target.strata, np.zeros(len(target.strata) + 1)
    np.add.at(wanted, strata, target.traffic)
    stratum, weights = strata[rows["arm"]], target.weights
    heaviest = np.zeros(len(wanted))
    np.maximum.at(heaviest, stratum, each := weights / rows["count"])
    found, squares, thin = (
        np.bincount(stratum, values, len(wanted))
        for values in (weights, weights * each, weights * (target.steadied < weights))
    )
    noise = _NOISE_SIGMAS * np.sqrt(squares + heaviest**2)
    starved = (found + noise < (1 - _SLACK) * wanted) | (thin > _THIN_SHARE * found)
    if wanted[starved].sum() < _STARVED_TRAFFIC * wanted.sum():
        return []
    arms: list[int] = np.flatnonzero(starved[strata] & (target.traffic > 0)).tolist()
    return arms


def _are_shown_throughout(target: Target, arms: list[int]) -> bool:
    """Whether the arms never had a thin propensity, and each came up in every part of the log."""
    rows = target.trials.rows
    own = np.flatnonzero(np.isin(rows["arm"], arms))
    met = np.unique(rows["arm"][own] * _PARTS + own * _PARTS // len(rows))
    is_thin = (rows["propensity"][own] < target.trials.thin_propensity()).any()
    return bool((rows["propensity"] == 1).all() or (len(met) == _PARTS * len(arms) and not is_thin))


def doubts(target: Target, starved: list[int]) -> list[str]:
    trials, weights = target.trials, target.weights
    rows, found = trials.rows, list(trials.doubts)
    counts = rows["count"]
    if (size := effective_size(weights, counts)) < _FEW_ROWS:
        few = "a few heavy rows" if size < counts.sum() / 10 else "too few rows"
        found.append(f"It rests on {few}: for this policy, the log is worth about {size:.0f}.")
    earned = np.abs(weights * rows["reward"])
    if not earned.any():
        found.append("No row on which the policy agrees with the log has a reward.")
    elif effective_size(earned, counts) < _FEW_REWARDS:
        top = earned.argmax()
        found.append(
            f"It rests on a handful of rewarded rows: {trials.unit} {rows['line'][top]} alone "
            f"makes up {earned[top] / earned.sum():.0%} of the IPS estimate."
        )
    if starved and _are_shown_throughout(target, starved):
        found.append(
            f"The propensities do not fit the log: {listed([trials.arms[a] for a in starved], 5)} "
            "came up all through it, but far less often than their propensities imply. Check that "
            "they are the chances of the arms shown, and that every arm could be shown on every "
            "row. A system that logs 1 did not choose at random, and its log cannot score another "
            "policy. An even A/B test needs --even-split and no propensities."
        )
    elif starved:
        share = target.traffic[starved].sum() / target.traffic.sum()
        found.append(
            f"The policy gives {share:.0%} of its traffic to arms that the logging policy had all "
            f"but stopped showing, or did not yet show, in part of the log "
            f"({listed([trials.arms[arm] for arm in starved], 5)}). The doubly robust estimate "
            "assumes that they earned as much then as when they were shown. A floor prevents this."
        )
    ratios = weights / counts / np.average(rows["weight"] / counts, weights=counts)
    mean = np.average(ratios, weights=counts)
    error = np.sqrt(counts @ (ratios - mean) ** 2) / counts.sum()
    if mean > 1 + _SLACK + _NOISE_SIGMAS * error:
        found.append(
            f"The propensities do not fit the log: the policy's arms were shown "
            f"{mean:.2g} times as often as they imply. Check that they are the chances "
            "of the arms shown."
        )
    if target.learned_from is not None and target.learned_from < _FEW_ROWS:
        found.append(
            f"The policy could learn from only {target.learned_from} rows, so this says little of "
            "what it earns once it has learned."
        )
    return found
