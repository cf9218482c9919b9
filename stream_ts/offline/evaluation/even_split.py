"""Propensities for a log that has none, on the user's word that all arms had the same chance."""

import numpy as np
from scipy.special import chdtrc

from stream_ts.errors import StreamTsError
from stream_ts.offline.evaluation.trials import Trials

_PERIODS = 10
# A split is uneven if chance would hardly explain it, and this share of tries is out of place.
_BY_CHANCE, _MISPLACED = 1e-4, 0.02


def split_evenly(file: str, trials: Trials) -> None:
    """Marks the log as doubtful if its counts say otherwise, overall or for part of the time."""
    rows = trials.rows
    if not np.isnan(rows["propensity"]).all():
        raise StreamTsError(
            f"{file} has propensities of its own: leave out --even-split or, in a table, set "
            "them aside with --propensity ''"
        )
    sizes = np.array([len(offer) for offer in trials.offers])
    rows["propensity"] = 1 / np.maximum(sizes, 1)[rows["offer"]]

    times = rows["time"] - rows["time"].min()
    periods = times * _PERIODS // (times.max() + 1)
    shown, expected = np.zeros((2, _PERIODS, len(trials.arms)))
    np.add.at(shown, (periods, rows["arm"]), rows["weight"])
    offered = np.zeros((len(sizes), _PERIODS))
    np.add.at(offered, (rows["offer"], periods), rows["weight"] * rows["propensity"])
    for offer, shares in zip(trials.offers, offered, strict=True):
        expected[:, list(offer)] += shares[:, None]
    possible = expected > 0
    statistic = ((shown - expected)[possible] ** 2 / expected[possible]).sum()
    freedom = max(1, possible.sum() - possible.any(axis=1).sum())
    misplaced = np.abs(shown - expected).sum() / 2 / shown.sum()
    if chdtrc(freedom, statistic) < _BY_CHANCE and misplaced > _MISPLACED:
        period, arm = np.unravel_index(np.abs(shown - expected).argmax(), shown.shape)
        had, due = (table[period, arm] / shown[period].sum() for table in (shown, expected))
        trials.doubts.append(
            f"The split was not even: {trials.arms[arm]!r} had {had:.0%} of the tries"
            f"{' for part of the time' if times.any() else ''}, where {due:.0%} was due. Give the "
            "real chances in a column, with --propensity."
        )
