"""Tabulate the arms' posteriors on one grid, so that they can be compared by sums.

Arms are compared on the axis logit(score / largest scale), where a score is a Beta rate times the
arm's scale. On that axis even Beta(0.01, 0.01) has a smooth, bounded density. Each arm is first
integrated on knots spaced to its own width; the shared grid then follows whichever arm is
narrowest at each point, so a narrow posterior beside a flat one is resolved.
"""

import math

import numpy as np

from stream_ts.compiled import Array, Record, kernel

# The spacing of knots, in standard deviations. Chances of being best come out within about 0.002
# with the first, which choices use (0.005 among 1,000 arms), and 0.0002 with the second, which
# reports use.
CHOICE_STEP = 0.3
REPORT_STEP = 0.06

# Past this many nodes, a table of many arms that do not overlap is thinned.
_NODES = 512
_ENTRIES = 1 << 20
# Above this many tries, densities need log1p and expm1, which take twice as long as log and exp.
_PRECISE_COUNT = 1e9
LARGEST_TABLE = 10_000 * _NODES
# A posterior narrower than floating point can tell apart becomes a step about this wide.
_LEAST_WIDTH = 1e-13
_LEAST_RATIO = 1e-200


@kernel
def shape_of(posterior: Record, exploration: float, optimism: float) -> tuple[float, float, float]:
    """The alpha and beta that an arm is drawn with, and what to add to the log odds."""
    deviation = min(math.sqrt(1 / posterior.alpha + 1 / posterior.beta), 1.0)
    raised = optimism * posterior.hope * deviation
    return posterior.alpha / exploration, posterior.beta / exploration, raised


@kernel
def _density(small: float, large: float, offset: float) -> float:
    """Of logit(Beta(small, large)) at `offset` from its mode, relative to the mode's."""
    both = small + large
    if both > _PRECISE_COUNT and offset < 30:
        return math.exp(small * offset - both * math.log1p(small / both * math.expm1(offset)))
    if offset < 30:
        return math.exp(small * offset - both * math.log((large + small * math.exp(offset)) / both))
    return math.exp(-large * offset - both * math.log((small + large * math.exp(-offset)) / both))


@kernel
def _on_axis(logit: float, ratio: float) -> float:
    """logit(ratio * rate), from logit(rate)."""
    if ratio == 1:
        return logit
    if logit < 0:
        return logit + math.log(ratio / (1 + (1 - ratio) * math.exp(logit)))
    return math.log(ratio / (1 - ratio + math.exp(-logit)))


@kernel
def _integrate(
    shape: tuple[float, float, float],
    ratio: float,
    step: float,
    least: float,
    knots: Array,
    cdf: Array,
) -> tuple[int, int]:
    """Fill in one arm's knots and distribution, outwards from the middle. Returns their range."""
    alpha, beta, raised = shape
    small, large = min(alpha, beta), max(alpha, beta)
    mirror = 1.0 if alpha <= beta else -1.0
    mode = math.log(alpha / beta) + raised
    spacing = step * min(math.sqrt(1 / alpha + 1 / beta), 1.25)
    first = last = middle = len(knots) // 2
    knots[middle], cdf[middle] = _on_axis(mode, ratio), 0.0
    for side in (-1, 1):
        at, offset, density = middle, 0.0, 1.0
        while density > least and 0 < at < len(knots) - 1:
            width = spacing * max(1.0, offset / 3)
            density = _density(small, large, mirror * side * (offset + width / 2))
            offset += width
            at += side
            knots[at] = _on_axis(mode + side * offset, ratio)
            least_width = _LEAST_WIDTH * max(1.0, abs(knots[at]))
            if side * (knots[at] - knots[at - side]) < least_width:
                knots[at] = knots[at - side] + side * least_width
            cdf[at] = cdf[at - side] + side * density * width
        first, last = min(first, at), max(last, at)
    below, mass = cdf[first], cdf[last] - cdf[first]
    for at in range(first, last + 1):
        cdf[at] = (cdf[at] - below) / mass
    return first, last


@kernel
def _sample(
    knots: Array, cdf: Array, ranges: Array, start: float, stride: float, nodes: Array, rows: Array
) -> int:
    """Walk up the axis from `start`, filling a row for each node. Returns 0 if they run out."""
    ahead = ranges[:, 0].copy()
    here = start
    for node in range(len(nodes)):
        nodes[node] = here
        following = math.inf
        for arm in range(len(ranges)):
            first, last = ranges[arm, 0], ranges[arm, 1]
            at = ahead[arm]
            while at <= last and knots[arm, at] <= here:
                at += 1
            ahead[arm] = at
            if at > last:
                rows[node, arm] = 1
            elif at == first:
                rows[node, arm] = 0
                width = knots[arm, at + 1] - knots[arm, at]
                following = min(following, knots[arm, at] + width * stride)
            else:
                width = knots[arm, at] - knots[arm, at - 1]
                rest = (knots[arm, at] - here) / width
                rows[node, arm] = cdf[arm, at] - rest * (cdf[arm, at] - cdf[arm, at - 1])
                following = min(following, here + width * stride)
        if following == math.inf:
            return node + 1
        here = following
    return 0


@kernel
def tabulate(
    posteriors: Array, exploration: float, optimism: float, step: float, whole: bool
) -> tuple[Array, Array]:
    """The grid's nodes, and each arm's distribution function at them, one row for each arm.

    Unless `whole`, the grid leaves out the scores that one arm is sure to beat, so the table can
    only tell which arm of them all is best.
    """
    count = len(posteriors)
    top, playing = 0.0, 0
    for arm in range(count):
        top = max(top, posteriors[arm].scale)
        playing += posteriors[arm].scale > 0
    knots = np.empty((count, int(64 / step)))
    cdf = np.empty((count, int(64 / step)))
    ranges = np.zeros((count, 2), np.int64)
    lowest, surest = math.inf, -math.inf
    least = 1e-3 * step * step / max(playing, 1)
    for arm in range(count):
        one = posteriors[arm]
        if one.scale > 0:
            shape = shape_of(one, exploration, optimism)
            ratio = max(one.scale / top, _LEAST_RATIO)
            first, last = _integrate(shape, ratio, step, least, knots[arm], cdf[arm])
            ranges[arm, 0], ranges[arm, 1] = first, last
            lowest, surest = min(lowest, knots[arm, first]), max(surest, knots[arm, first])
        else:
            ranges[arm, 1] = -1

    room = min(2 * count * knots.shape[1], max(_NODES, _ENTRIES // count))
    nodes = np.empty(room)
    rows = np.empty((room, count), np.float32)
    stride, used = 1.0, 0
    while used == 0:
        used = _sample(knots, cdf, ranges, lowest if whole else surest, stride, nodes, rows)
        stride *= 1.5
        if stride > 1e300:
            raise FloatingPointError("a posterior is not finite")
    table = np.empty((count, used), np.float32)
    for arm in range(count):
        for node in range(used):
            table[arm, node] = rows[node, arm]
    return nodes[:used], table
