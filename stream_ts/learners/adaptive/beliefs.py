"""One Kalman filter on the arms' log odds, as an array with a BELIEF for each arm.

The covariance is a diagonal plus one shared factor, so every step is linear in the number of arms.
An arm's own part is read as a Beta, which makes updates exact when nothing changes, however few the
wins (the conjugate update of West, Harrison and Migon's dynamic generalised linear models).
"""

import math

from stream_ts.compiled import Array, kernel

_LARGEST_LOG_ODDS = 40.0
_NEWTON_STEPS, _NEWTON_TOLERANCE = 40, 0.1


@kernel
def as_beta(mean: float, variance: float) -> tuple[float, float]:
    odds = math.exp(min(max(mean, -_LARGEST_LOG_ODDS), _LARGEST_LOG_ODDS))
    return (1 + odds) / variance, (1 + 1 / odds) / variance


@kernel
def as_log_odds(alpha: float, beta: float) -> tuple[float, float]:
    """The mean and variance that `as_beta` turns into this Beta."""
    return math.log(alpha / beta), 1 / alpha + 1 / beta


@kernel
def rate_at(mean: float) -> float:
    alpha, beta = as_beta(mean, 1.0)
    return min(alpha / (alpha + beta), 1 - 1e-15)


@kernel
def centre(beliefs: Array) -> tuple[float, float]:
    """The mean and loading of the average arm."""
    mean = loading = 0.0
    for one in beliefs:
        mean, loading = mean + one.mean, loading + one.loading
    return mean / len(beliefs), loading / len(beliefs)


@kernel
def blend(into: Array, other: Array, share: float) -> None:
    """Match the moments of a mixture. What the two differ by in all arms goes to the loadings."""
    total = shift = 0.0
    for arm in range(len(into)):
        weight = 1 / (into[arm].variance + other[arm].variance)
        total += weight
        shift += weight * (other[arm].mean - into[arm].mean)
    shift /= total
    both = share * (1 - share)
    for arm in range(len(into)):
        one, two = into[arm], other[arm]
        gap = two.mean - one.mean
        one.mean += share * gap
        one.variance = (1 - share) * one.variance + share * two.variance + both * (gap - shift) ** 2
        shared = (1 - share) * one.loading**2 + share * two.loading**2
        one.loading = math.sqrt(shared + both * shift**2)


@kernel
def drift_together(beliefs: Array, variance: float) -> None:
    """All arms take one random step.

    That is a second factor. The principal one of the two is kept, and the other joins the diagonal.
    """
    step, old, cross, new = math.sqrt(variance), 0.0, 0.0, 0.0
    for one in beliefs:
        weight = 1 / one.variance
        old += weight * one.loading**2
        cross += weight * one.loading * step
        new += weight * variance
    angle = math.atan2(2 * cross, old - new) / 2
    cos, sin = math.cos(angle), math.sin(angle)
    for one in beliefs:
        one.variance += (cos * step - sin * one.loading) ** 2
        one.loading = cos * one.loading + sin * step


@kernel
def drift_apart(beliefs: Array, variance: float, kept: float, spread: float) -> None:
    """Each arm takes its own random step, and keeps only a share of its evidence.

    What it forgets is made up from the average arm, so its variance tends to `spread` at most.
    """
    mean, loading = centre(beliefs)
    for one in beliefs:
        own = kept / (one.variance + variance)
        usual = (1 - own * one.variance) / spread
        one.variance = 1 / (own + usual)
        one.mean += usual * one.variance * (mean - one.mean)
        one.loading += usual * one.variance * (loading - one.loading)


@kernel
def _fit_factor(beliefs: Array, tried: Array, wins: Array, losses: Array) -> tuple[float, float]:
    """The likeliest value of the shared factor, and its standard deviation."""
    factor, precision = 0.0, 1.0
    for _ in range(_NEWTON_STEPS):
        slope, precision, reach = -factor, 1.0, 0.0
        for at in range(len(tried)):
            one, tries = beliefs[tried[at]], wins[at] + losses[at]
            alpha, beta = as_beta(one.mean + one.loading * factor, one.variance)
            part = 1 / (alpha + beta + tries)
            slope += one.loading * (wins[at] * beta - losses[at] * alpha) * part
            scatter = (alpha + wins[at]) * part * (beta + losses[at]) * part
            precision += one.loading**2 * tries * (alpha + beta) * part * scatter
            reach = max(reach, one.loading)
        step = slope / precision
        factor += step / max(1.0, abs(step) * reach)
        if abs(step) * reach < _NEWTON_TOLERANCE:
            break
    return factor, 1 / math.sqrt(precision)


@kernel
def observe(beliefs: Array, tried: Array, wins: Array, losses: Array) -> float:
    """Learn from the `tried` arms' outcomes. Returns their log likelihood, by Laplace's method."""
    factor, deviation = _fit_factor(beliefs, tried, wins, losses)
    for one in beliefs:
        one.mean += one.loading * factor
        one.loading *= deviation
    fit = math.log(deviation) - factor**2 / 2
    for at in range(len(tried)):
        one = beliefs[tried[at]]
        alpha, beta = as_beta(one.mean, one.variance)
        won, lost = alpha + wins[at], beta + losses[at]
        mean, variance = as_log_odds(won, lost)
        fit += won * mean - (won + lost) * math.log1p(won / lost)
        fit -= alpha * one.mean - (alpha + beta) * math.log1p(alpha / beta)
        fit += math.log(variance / one.variance) / 2
        one.loading *= variance / one.variance
        one.mean, one.variance = mean, variance
    return fit
