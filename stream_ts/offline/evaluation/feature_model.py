"""What features add to the reward model: a ridge regression on what its means leave unexplained.

It has a weight for each feature of the request, one for each pair of such a feature and an arm, and
one for each feature that an arm has for the request.
"""

import numpy as np
from scipy.sparse import csr_array, hstack
from scipy.sparse.linalg import lsqr

from stream_ts.compiled import Array
from stream_ts.offline.evaluation.design import Design
from stream_ts.offline.evaluation.target import Target

# A weight is drawn toward 0 as if by one of these many rows: whichever predicts best.
_PULLS = (10, 100, 1000)
_MOST_TAUGHT = 100_000
_STEPS = 50


class FeatureModel:
    def __init__(self, target: Target, design: Design) -> None:
        self._target, self._design = target, design
        rows, self._arms = target.trials.rows, len(target.trials.arms)
        self._requests = requests = design.requests[rows["context"]]
        self._row_of = np.repeat(np.arange(len(rows)), np.diff(requests.indptr))
        self._pairs, places = np.unique(
            requests.indices.astype(np.int64) * self._arms + rows["arm"][self._row_of],
            return_inverse=True,
        )
        crossed = csr_array((requests.data, places, requests.indptr), (len(rows), len(self._pairs)))
        keys = rows["context"].astype(np.int64) * self._arms + rows["arm"]
        at = design.own_keys.searchsorted(keys)
        at[np.append(design.own_keys, -1)[at] != keys] = len(design.own_keys)
        self._matrix = hstack([requests, crossed, design.own[at]], format="csr")
        self._pull: float | None = None

    def predict(self, taught: Array, rest: Array) -> tuple[Array, Array]:
        """For every row, the gain of the logged arm and of the policy's choice.

        It is learned from the rows at the indexes `taught`, which have these rewards left over.
        """
        order = np.random.default_rng(0).permutation(len(taught))[:_MOST_TAUGHT]
        taught, rest = taught[order], rest[order]
        if self._pull is None:
            self._pull = self._best_pull(taught, rest)
        weights = self._fit(taught, rest, self._pull)
        return self._matrix @ weights, self._of_policy(weights)

    def _fit(self, taught: Array, rest: Array, pull: float) -> Array:
        if pull == np.inf or not len(taught):
            return np.zeros(self._matrix.shape[1])
        scale = np.sqrt(self._target.trials.rows["weight"][taught])
        matrix = self._matrix[taught].multiply(scale[:, None]).tocsr()
        weights: Array = lsqr(matrix, rest * scale, damp=pull**0.5, iter_lim=_STEPS)[0]
        return weights

    def _best_pull(self, taught: Array, rest: Array) -> float:
        """Infinite if the features predict nothing."""
        cut = len(taught) // 4
        tested, sizes = self._matrix[taught[:cut]], self._target.trials.rows["weight"][taught[:cut]]

        def error(pull: float) -> float:
            guesses = tested @ self._fit(taught[cut:], rest[cut:], pull)
            return float(sizes @ (rest[:cut] - guesses) ** 2)

        return min((np.inf, *_PULLS), key=error)

    def _of_policy(self, weights: Array) -> Array:
        target, requests = self._target, self._requests
        width, rows = requests.shape[1], target.trials.rows
        shared, crossed, own = np.split(weights, [width, width + len(self._pairs)])
        gains: Array = requests @ shared
        if requests.nnz:
            by_arm = csr_array((crossed, np.divmod(self._pairs, self._arms)), (width, self._arms))
            by_choice = (by_arm @ target.chances.T).tocsr()
            cells = requests.data * by_choice[requests.indices, target.picks[self._row_of]]
            gains += np.bincount(self._row_of, cells, len(rows))
        if len(keys := self._design.own_keys):
            shape = len(target.trials.contexts), self._arms
            scores = csr_array(((self._design.own @ own)[:-1], np.divmod(keys, self._arms)), shape)
            gains += (scores[rows["context"]] * target.chances[target.picks]).sum(axis=1)
        return gains
