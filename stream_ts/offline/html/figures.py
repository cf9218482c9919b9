"""Numbers as a page writes them: in full, with separators, and never with an exponent."""

import math

_MOST_DECIMALS = 12


def figure(value: float, digits: int = 4) -> str:
    """With at least `digits` significant ones: 51,066,200 or 0.003472."""
    if not math.isfinite(value):
        return "unbounded"
    written = to_step(value, abs(value) / 10 ** (digits - 1))
    return written.rstrip("0").rstrip(".") if "." in written else written


def to_step(value: float, step: float) -> str:
    """With enough decimals to show a difference of `step`."""
    decimals = math.ceil(-math.log10(step) - 1e-9) if step > 0 else 0
    return f"{value:z,.{min(max(decimals, 0), _MOST_DECIMALS)}f}"


def reward(value: float, step: float, is_rate: bool) -> str:
    """As `to_step`, and as a percentage if it is a rate."""
    return f"{to_step(100 * value, 100 * step)}%" if is_rate else to_step(value, step)


def chance(value: float) -> str:
    """A probability, which rounding never makes certain."""
    if 0 < value < 0.001:
        return "<0.1%"
    return ">99.9%" if 0.999 < value < 1 else f"{value:.1%}"
