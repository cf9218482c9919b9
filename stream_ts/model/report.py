"""The figures that the report gives for arms and for a holdout."""

import math
from typing import Any

import numpy as np

from stream_ts.choice.chances import chances_of_best, playing
from stream_ts.choice.draw import set_plain_shares
from stream_ts.choice.table import REPORT_STEP, tabulate
from stream_ts.compiled import Array, kernel
from stream_ts.learners.layout import BANDIT, COUNTS, HELD_OUT

_ERROR = 0.05
# The lift's interval is tightest near 8,000 tries in the smaller group.
_LIFT_TUNING = 0.001
# It rests on a normal approximation, so it waits for the equal of this many wins in that group.
_LIFT_WINS = 5


@kernel
def _compare(policies: Array, posteriors: Array) -> tuple[Array, Array]:
    """Set the shares, and return each arm's chance of being best and its expected loss."""
    set_plain_shares(policies[0], posteriors)
    best, loss = np.zeros(len(posteriors)), np.zeros(len(posteriors))
    arms = playing(posteriors)
    if len(arms) == 0:
        return best, loss
    nodes, table = tabulate(posteriors, 1.0, 0.0, REPORT_STEP, False)
    chances = chances_of_best(table, arms)
    leader, top = arms[0], 0.0
    for index in range(len(arms)):
        best[arms[index]] = chances[index]
        top = max(top, posteriors[arms[index]].scale)
        if table[arms[index], 0] < table[leader, 0]:
            leader = arms[index]
    # The leader lies wholly on the grid. Its loss is the area between its distribution function
    # and that of the largest score; the others' follow from their means.
    area = gap = score = 0.0
    for node in range(len(nodes)):
        largest = 1.0
        for arm in arms:
            largest *= table[arm, node]
        last_gap, gap = gap, table[leader, node] - largest
        last_score, score = score, top / (1 + math.exp(-nodes[node]))
        area += (gap + last_gap) / 2 * (score - last_score)
    for arm in arms:
        one = posteriors[arm]
        loss[arm] = one.scale * one.alpha / (one.alpha + one.beta)
    expected_best = loss[leader] + area
    for arm in arms:
        loss[arm] = max(0.0, expected_best - loss[arm])
    return best, loss


def arm_reports(policy: Array, counts: Array, posteriors: Array) -> list[dict[str, Any]]:
    """One entry for each arm. `low` and `high` bound the 95% credible interval of `mean`."""
    from scipy.special import betaincinv  # Slow to import, and choosing does not need it.

    best, loss = _compare(policy, posteriors)
    alpha, beta, unit = posteriors["alpha"], posteriors["beta"], posteriors["unit"]
    rate, active = alpha / (alpha + beta), posteriors["scale"] > 0
    # Doubt that all arms share favours none, so it is not in the posteriors.
    kept = 1 / (1 + policy["level_doubt"][0] / (1 / alpha + 1 / beta))
    # SciPy gives NaN for some posteriors that are so narrow that they are all at their mean.
    ends = betaincinv(kept * alpha, kept * beta, [[_ERROR / 2], [1 - _ERROR / 2]])
    low, high = unit * np.where(np.isnan(ends), rate, ends)
    columns = {name: counts[name] for name in COUNTS.names or ()} | {
        "alpha": alpha,
        "beta": beta,
        "mean": unit * alpha / (alpha + beta),
        "low": low,
        "high": high,
        "p_best": best,
        "share": posteriors["share"],
        "expected_loss": np.where(active, loss, np.array(None)),
        "active": active,
    }
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]


def lift_report(sums: list[list[float]]) -> dict[str, Any]:
    """How much more a try earns from the bandit than from the holdout.

    The 95% interval is the asymptotic confidence sequence of Waudby-Smith et al. (2021), so it
    holds however often it is looked at. Figures are None until there is enough to go on.
    """
    (tries, total, squares), (held, held_total, held_squares) = sums[BANDIT], sums[HELD_OUT]
    mean, held_mean = total / max(tries, 1), held_total / max(held, 1)
    report: dict[str, Any] = {
        "bandit": {"tries": int(tries), "mean": mean},
        "holdout": {"tries": int(held), "mean": held_mean},
        **dict.fromkeys(("value", "relative", "low", "high")),
    }
    if not (tries and held):
        return report
    lift = mean - held_mean
    report |= {"value": lift, "relative": lift / held_mean if held_mean else None}
    both, fewer = tries + held, min(tries, held)
    if (total + held_total) ** 2 * fewer > _LIFT_WINS * (squares + held_squares) * both:
        # A group that has had bad luck also seems to vary little, so neither goes below the pool.
        pooled = max(0.0, (squares + held_squares) / both - ((total + held_total) / both) ** 2)
        variance = max(squares / tries - mean**2, pooled) / tries
        variance += max(held_squares / held - held_mean**2, pooled) / held
        spread = fewer * _LIFT_TUNING
        radius = math.sqrt(variance * (1 + 1 / spread) * math.log((spread + 1) / _ERROR**2))
        report |= {"low": lift - radius, "high": lift + radius}
    return report
