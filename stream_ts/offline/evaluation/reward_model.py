"""The doubly robust estimate's guess at each reward, from arm, segment, position and features.

It is cross-fitted: the guess for a row comes from the rows of the other folds.
"""

import numpy as np
from scipy.sparse import csr_array

from stream_ts.compiled import Array
from stream_ts.offline.evaluation.design import design_of
from stream_ts.offline.evaluation.feature_model import FeatureModel
from stream_ts.offline.evaluation.target import Target

_FOLDS = 5
# A mean is drawn toward the broader one above it as if by this many rows.
_ARM_PULL, _CELL_PULL = 5, 50


def predict(target: Target) -> tuple[Array, Array]:
    """For each row, the reward expected of the logged arm, and of the policy's choice."""
    rows, arm_count = target.trials.rows, len(target.trials.arms)
    arms, rewards = rows["arm"], rows["reward"]
    place = rows["segment"].astype(np.int64) << 8 | rows["position"]
    places, contexts = np.unique(place, return_inverse=True)
    keys, cells = np.unique(contexts * arm_count + arms, return_inverse=True)
    pairs, situations = np.unique(
        contexts * len(target.choices) + target.picks, return_inverse=True
    )
    pair_contexts, pair_picks = np.divmod(pairs, len(target.choices))
    folds, weights = _folds(rows), rows["weight"]
    design = design_of(target.trials)
    features = design and FeatureModel(target, design)

    logged, chosen = np.zeros(len(rows)), np.zeros(len(rows))
    for fold in range(_FOLDS):
        held, taught = folds == fold, folds != fold
        sizes = weights[taught]
        mean = np.average(rewards[taught], weights=sizes) if taught.any() else 0.0
        rest = rewards[taught] - mean
        by_context = _effects(contexts[taught], rest, sizes, len(places), _CELL_PULL)
        by_arm = _effects(arms[taught], rest, sizes, arm_count, _ARM_PULL)
        by_cell = _effects(cells[taught], rest, sizes, len(keys), _CELL_PULL)
        logged[held] = (mean + by_context[contexts] + by_arm[arms] + by_cell[cells])[held]

        table = csr_array((by_cell, np.divmod(keys, arm_count)), shape=(len(places), arm_count))
        of_cells = (table[pair_contexts] * target.chances[pair_picks]).sum(axis=1)
        of_arms = (target.chances @ by_arm)[pair_picks]
        chosen[held] = (mean + by_context[pair_contexts] + of_arms + of_cells)[situations[held]]
        if features:
            of_logged, of_policy = features.predict(np.flatnonzero(taught), rest)
            logged[held] += of_logged[held]
            chosen[held] += of_policy[held]
    return logged, chosen


def _folds(rows: Array) -> Array:
    """Decisions are dealt at random, so that no fold follows a pattern in the log, and evenly for
    each arm, so that none lacks one."""
    _, firsts, decisions = np.unique(rows["decision"], return_index=True, return_inverse=True)
    order = np.lexsort((np.random.default_rng(0).random(len(firsts)), rows["arm"][firsts]))
    folds: Array = (order.argsort() % _FOLDS)[decisions]
    return folds


def _effects(groups: Array, rest: Array, sizes: Array, count: int, pull: int) -> Array:
    """Each group's shrunken mean of `rest`, which is then taken out of `rest`."""
    effects = np.bincount(groups, rest * sizes, count) / (np.bincount(groups, sizes, count) + pull)
    rest -= effects[groups]
    return effects
