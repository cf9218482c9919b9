"""What the report warns of. Incidents count for a day of the experiment's own time."""

from collections.abc import Iterator

import numpy as np

from stream_ts import limits
from stream_ts.compiled import Array
from stream_ts.trial import SEGMENT_OVERFLOW, TWO_ARMS, UNMATCHED_REWARD, USER_MOVED

RECENT_MS = 86_400_000
# Fewer events than this show nothing, and nor does a gap of fewer standard errors.
_ENOUGH, _SURE = 30, 5.0
_MISSED_SHARE, _SHOWN_RATIO, _PROPENSITY_GAP = 0.2, 0.5, 0.1

Found = Iterator[tuple[str, str]]


def stopped() -> tuple[str, str]:
    return (
        "rewards_stopped",
        "Rewards have stopped for all arms, so learning is paused until they come again. "
        "Check the tracking.",
    )


def of_incidents(periods: Array, tallies: Array, window: object) -> Found:
    if len(periods) == 0 or not periods["incidents"].any():
        return
    recent = periods["end"] > periods["end"][-1] - RECENT_MS
    counts = periods["incidents"][recent].sum(axis=0).tolist()
    missed, wins = counts[UNMATCHED_REWARD], int(tallies["wins"][recent].sum())
    if missed >= _ENOUGH and missed > _MISSED_SHARE * (missed + wins):
        yield (
            "rewards_missed",
            f"{missed:,} recent rewards ({missed / (missed + wins):.0%}) found no open decision. "
            f"Lengthen the window ({window}), or check that they carry their decision's id.",
        )
    if count := counts[TWO_ARMS]:
        yield (
            "id_with_two_arms",
            f"A recent decision had the id of an earlier one, but another arm ({count:,} in all). "
            "Only the first counts: give each decision its own id.",
        )
    if count := counts[USER_MOVED]:
        yield (
            "users_moved",
            f"{count:,} sticky users were recently shown another arm than their own, by a caller "
            "that chose without a worker's answer.",
        )
    if count := counts[SEGMENT_OVERFLOW]:
        yield (
            "too_many_segments",
            f"{count:,} recent events had a new segment past the limit ({limits.SEGMENTS:,} "
            f"segments, or {limits.ARMS_TIMES_SEGMENTS:,} arms times segments), and were treated "
            "as having none. Use coarser segments, or features.",
        )


def of_showing(arms: list[str], counts: Array) -> Found:
    """For `trial = "impression"`: arms that are shown far less often than the others."""
    chosen = counts["selections"].astype(float)
    shown = np.minimum(chosen, counts["wins"] + counts["losses"] + counts["pending"])
    others = chosen.sum() - chosen
    expected = chosen * (shown.sum() - shown) / np.maximum(others, 1)
    is_low = (shown < _SHOWN_RATIO * expected) & (expected - shown > _SURE * np.sqrt(expected))
    for arm in np.flatnonzero(is_low & (others >= _ENOUGH) & (expected >= _ENOUGH))[:5]:
        yield (
            "arm_not_shown",
            f"Arm {arms[arm]!r} is shown {shown[arm] / chosen[arm]:.0%} of the times that it is "
            f"chosen, against {expected[arm] / chosen[arm]:.0%} for the others. "
            "Check that it renders.",
        )


def of_propensities(arms: list[str], checks: Array) -> Found:
    """Weighted by 1 over its propensity, each arm's decisions should come to all the decisions.

    Fewer prove nothing unless the propensity is constant: the arm may have had none at times.
    """
    count, inverse, squares = checks["count"], checks["inverse"], checks["squares"]
    if (total := count.sum()) < _ENOUGH:
        return
    is_constant = count * squares <= inverse**2 * (1 + 1e-6)
    variance = np.where(is_constant, total * (inverse / np.maximum(count, 1) - 1), squares)
    gap = np.where(is_constant, np.abs(inverse - total), inverse - total)
    is_off = (gap > _PROPENSITY_GAP * total) & (gap**2 > _SURE**2 * variance) & (count >= _ENOUGH)
    if is_off.any():
        arm = int(np.argmax(np.where(is_off, gap, 0)))
        yield (
            "propensities_do_not_fit",
            f"Arm {arms[arm]!r} has {count[arm] / total:.0%} of the logged decisions, but "
            f"propensities of about {count[arm] / inverse[arm]:.0%}. Log the chance with which "
            "the arm was chosen, and `eligible` if not all arms were.",
        )


def of_fields(near_misses: dict[str, tuple[str, int]], now: int) -> Found:
    for field, (meant, time) in near_misses.items():
        if time > now - RECENT_MS:
            yield (
                "ignored_field",
                f"Events have a field {field!r}, which is ignored. Is {meant!r} meant?",
            )
