"""A table like `table.py`'s for a tenth of the work, where no posterior is far from a bell.

The cube root of a Beta's odds is close to a ratio of two normal draws (Paulson, 1942), so its
distribution function is plain arithmetic on that root, which is this table's axis. Chances of being
best come out within 0.01, and mostly 0.002. Choices are drawn from it, so propensities stay exact.
"""

import math

import numpy as np

from stream_ts.arrays import record
from stream_ts.choice.table import shape_of
from stream_ts.compiled import Array, Record, kernel

_LEAST_COUNT, _MOST_COUNT, _LEAST_RATIO = 3.0, 1e14, 1e-100
_NODES = 512
# In standard deviations: the spacing of nodes, and where tails are cut off.
_STEP, _LOWEST, _HIGHEST = 0.4, 3.7, 4.8
# Abramowitz and Stegun's 26.2.19, highest power first.
_TAIL = (5.383e-6, 4.88906e-5, 3.80036e-5, 3.2776263e-3, 2.11410061e-2, 4.9867347e-2, 1.0)

# The root of an arm's odds is `centre` times a ratio of two normals, each with mean 1 - variance.
# Its scores lie from `low` to `high`, where each node must be within `growth` times the last.
_CURVE = record(
    centre="<f8", variances=("<f8", 2), ratio="<f8", low="<f8", high="<f8", growth="<f8"
)


@kernel
def _quantile(curve: Record, deviations: float) -> float:
    above, below = curve.variances[0], curve.variances[1]
    squared = deviations * deviations
    spread = (1 - above) ** 2 * below + (1 - below) ** 2 * above - squared * above * below
    reach = (1 - above) * (1 - below) + deviations * math.sqrt(spread)
    return float(curve.centre * reach / ((1 - below) ** 2 - squared * below))


@kernel
def _rescaled(root: float, ratio: float) -> float:
    """The root of the odds of `ratio` times a rate, from that of the rate's."""
    return root * math.exp(math.log(ratio / (1 + (1 - ratio) * root * root * root)) / 3)


@kernel
def _fit(curve: Record, shape: tuple[float, float, float], ratio: float, highest: float) -> bool:
    """False if the posterior needs the exact table."""
    alpha, beta, raised = shape
    if not (_LEAST_COUNT <= min(alpha, beta) <= _MOST_COUNT and ratio > _LEAST_RATIO):
        return False
    curve.centre, curve.ratio = math.exp((math.log(alpha / beta) + raised) / 3), ratio
    curve.variances[0], curve.variances[1] = 1 / (9 * alpha), 1 / (9 * beta)
    curve.low, curve.high = _quantile(curve, -_LOWEST), _quantile(curve, highest)
    step = _STEP * math.sqrt(curve.variances[0] + curve.variances[1])
    if ratio < 1:
        if curve.high > 1:  # Scaled down, rates above a half crowd together on the axis.
            return False
        step /= 1 + (1 - ratio) * curve.centre**3
        curve.low, curve.high = _rescaled(curve.low, ratio), _rescaled(curve.high, ratio)
    curve.growth = 1 + step
    return True


@kernel
def _nodes(curves: Array, here: float) -> Array:
    """From `here` up, following whichever arm is narrowest. There are none if they run out."""
    nodes = np.empty(_NODES)
    for count in range(_NODES):
        nodes[count], following = here, math.inf
        for curve in curves:
            wanted = max(here, curve.low) * curve.growth
            following = min(following, wanted if here < curve.high else math.inf)
        if following == math.inf:
            return nodes[: count + 1]
        here = following
    return nodes[:0]


@kernel
def _normal(deviations: float) -> float:
    base = 0.0
    for coefficient in _TAIL:
        base = base * abs(deviations) + coefficient
    for _ in range(4):
        base *= base
    return 0.5 / base if deviations < 0 else 1 - 0.5 / base


@kernel
def _fill(curve: Record, nodes: Array, roots: Array, cdf: Array) -> None:
    """`roots` are the nodes before the arm's scale. The loop has no branch, so it vectorises."""
    above, below, low, high = curve.variances[0], curve.variances[1], curve.low, curve.high
    inverse = 1 / curve.centre
    for at in range(len(cdf)):
        root = roots[at] * inverse
        chance = _normal(
            ((1 - below) * root - (1 - above)) / math.sqrt(above + below * root * root)
        )
        cdf[at] = 0.0 if nodes[at] <= low else 1.0 if nodes[at] >= high else chance


@kernel
def rough_table(posteriors: Array, exploration: float, optimism: float, whole: bool) -> Array:
    """As `tabulate`'s table. It has no rows if the posteriors need that one."""
    top, playing = 0.0, 0
    for one in posteriors:
        top, playing = max(top, one.scale), playing + (one.scale > 0)
    highest = min(math.sqrt(2 * math.log(500.0 * max(playing, 1))), _HIGHEST)
    curves, start = np.zeros(len(posteriors), _CURVE), math.inf if whole else 0.0
    for arm, one in enumerate(posteriors):
        if one.scale > 0:
            if not _fit(
                curves[arm], shape_of(one, exploration, optimism), one.scale / top, highest
            ):
                return np.empty((0, 0), np.float32)
            start = min(start, curves[arm].low) if whole else max(start, curves[arm].low)

    nodes = _nodes(curves, start)
    table, roots = np.ones((len(curves) if len(nodes) else 0, len(nodes)), np.float32), nodes.copy()
    for arm, curve in enumerate(curves[: len(table)]):
        if curve.high > start:
            for at in range(len(nodes) if curve.ratio < 1 else 0):
                if curve.low < nodes[at] < curve.high:
                    roots[at] = _rescaled(nodes[at], 1 / curve.ratio)
            _fill(curve, nodes, roots if curve.ratio < 1 else nodes, table[arm])
    return table
