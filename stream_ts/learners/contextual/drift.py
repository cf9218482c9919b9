"""Let old evidence go: slowly always, by the user's half-life, and quickly when tastes change.

A change shows as errors that run against what the arms' own weights predict, for which each review
makes a cumulative sum test (Page, 1954). Or it shows as a fall in the rate. That may be a slump
that all arms share, but nothing can tell without trying the others again.
"""

from stream_ts.compiled import Record, kernel
from stream_ts.learners.contextual.fields import differs
from stream_ts.learners.contextual.layout import FIRST_ARM_GROUP, REQUEST_FIELDS, SHARED_INTERCEPT

# The shared intercept rests on no more than this, so a trend goes into it and favours no arm.
# With the second it takes the leading arm's advantage too. That is wanted where arms have features:
# otherwise one arm's results make those too sure, and the others are never tried again.
_TREND_PRECISION, _LOOSE_PRECISION = 60.0, 2.0
# The variance that a weight gains for each win, as a share of its width up to `_USUAL_WIDTH`.
# Crosses gain the second figure, as do all weights where arms have features.
_WANDER, _ARM_WANDER, _USUAL_WIDTH = 6e-6, 2e-5, 0.1
# The change tested for takes away this much of the predicted differences. It is accepted at this
# log likelihood ratio, and then each weight gains its whole width. Each review takes a little off.
_LOST, _SURE, _ALLOWANCE = 0.9, 8.0, 1.0
# A fall is to this share of the usual rate, and by this many standard errors.
_FALL, _ERRORS, _RECENT = 0.6, 4.0, 0.7


@kernel
def note_error(state: Record, differing: float, slope: float, bend: float) -> None:
    sums = state.calibration
    sums[0] += bend
    sums[1] += bend * differing
    sums[2] += bend * differing * differing
    sums[3] += slope
    sums[4] += slope * differing


@kernel
def _has_changed(state: Record) -> bool:
    sums = state.calibration
    centre = sums[1] / max(sums[0], 1e-9)
    error, information = sums[4] - centre * sums[3], sums[2] - centre * sums[1]
    sums.fill(0)
    state.doubt = max(0.0, state.doubt - _LOST * (error + _LOST / 2 * information) - _ALLOWANCE)
    if state.doubt < _SURE:
        return False
    state.doubt = 0.0
    return True


@kernel
def _has_fallen(state: Record, tries: float, won: float) -> bool:
    usual = state.usual
    expected = max(0.0, tries * usual[1] / max(usual[0], 1e-9))
    variance = expected * (1 + tries / max(usual[0], 1e-9))
    fallen = won < _FALL * expected and (expected - won) ** 2 > _ERRORS**2 * variance > 0
    kept = 0.0 if fallen else _RECENT
    usual[0], usual[1] = kept * usual[0] + tries, kept * usual[1] + won
    return bool(fallen)


@kernel
def forget(state: Record, fade: float) -> None:
    """`fade` is what the half-life leaves of evidence since the last review."""
    tries, won = state.tries - state.reviewed_tries, state.won - state.reviewed_won
    upheaval = _has_changed(state) | _has_fallen(state, tries, won)
    state.reviewed_tries, state.reviewed_won = state.tries, state.won
    groups, is_loose = state.groups, False
    for field in state.fields[REQUEST_FIELDS:]:
        is_loose |= field.credit > 0
    trend = _LOOSE_PRECISION if is_loose else _TREND_PRECISION
    for site in state.sites:
        if site.tag:
            width = groups[site.group].width
            wander = _ARM_WANDER if is_loose or site.group >= FIRST_ARM_GROUP else _WANDER
            gained = wander * max(0.0, won) * min(width, _USUAL_WIDTH)
            if differs(site.group):
                gained += upheaval * width
            kept = fade / (1 + site.precision * gained)
            if site.group == SHARED_INTERCEPT:
                kept = min(kept, trend / max(site.precision, 1e-9))
            site.precision *= kept
            site.pull *= kept
