"""Fold away long-retired arms and idle segments, so that an experiment stays level in memory.

An arm's totals go to the experiment's `folded`. A segment's are in the root's already. Any of their
tries that are still open become losses.
"""

from itertools import takewhile

import numpy as np

from stream_ts import limits
from stream_ts.arrays import NONE
from stream_ts.engine.entry import Entry
from stream_ts.join.store import Store
from stream_ts.model.model import Folded

_KEPT_ARMS = _KEPT_SEGMENTS = 100
_IDLE_MS, _LOOK_MS = 14 * 86_400_000, 3_600_000
# With its retired arms, an experiment may be this many times the limits.
_SLACK = 3


def most_segments(live_arms: int, all_arms: int) -> int:
    cells = limits.ARMS_TIMES_SEGMENTS
    return min(limits.SEGMENTS, cells // live_arms, _SLACK * cells // all_arms)


def fold_arms(entry: Entry, store: Store, live: int, time: int) -> None:
    """Keep as many retired arms as live ones, or a hundred, and those that may yet be paid."""
    profile, segments = entry.profile, max(1, len(entry.segments))
    retired, cells = list(profile.retired.items()), limits.ARMS_TIMES_SEGMENTS // segments
    spare = retired[: max(0, len(retired) - min(max(_KEPT_ARMS, live), cells))]
    settled = len(
        list(takewhile(lambda arm: arm[1] + entry.bandit.fields["window"] <= time, spare))
    )
    too_many = live + len(retired) - _SLACK * min(limits.ARMS, max(live, cells))
    if not (names := [name for name, _ in retired[: max(settled, too_many)]]):
        return
    numbers = [entry.arms[name] for name in names]
    gone, before = entry.cells()[numbers], profile.folded or Folded()
    profile.folded = Folded(
        arms=before.arms + len(names),
        selections=before.selections + sum(gone["selections"].tolist()),
        wins=before.wins + sum(gone["wins"].tolist()),
        losses=before.losses + sum((gone["losses"] + gone["pending"]).tolist()),
        reward_total=before.reward_total + float(gone["reward_total"].sum()),
    )
    entry.bandit.clear_arms(numbers)
    renumbered = np.arange(len(profile.arms))
    renumbered[numbers] = NONE
    store.renumber(entry.number, "arm", renumbered)
    for name, number in zip(names, numbers, strict=True):
        del profile.retired[name]
        profile.arms[number] = ""
    entry.renamed()


def may_have_idle(entry: Entry, time: int) -> bool:
    """Whether a new segment at this time is the moment to look for idle ones."""
    if time < entry.profile.fold_after:  # As that of an event without a time always is.
        return False
    most = most_segments(len(entry.settings.arms), len(entry.profile.arms))
    return len(entry.segments) >= min(_KEPT_SEGMENTS, most)


def fold_idle_segments(entry: Entry, store: Store, time: int) -> None:
    since = time - max(_IDLE_MS, entry.settings.window_ms())
    active = entry.bandit.used("segments")["active"][1:]
    fold_segments(entry, store, int(np.count_nonzero(active > since)))
    entry.profile.fold_after, entry.encoded = time + _LOOK_MS, None


def fold_segments(entry: Entry, store: Store, most: int) -> None:
    """Keep only this many, those that were active last."""
    if len(entry.segments) <= most:
        return
    order = 1 + np.argsort(-entry.bandit.used("segments")["active"][1:], stable=True)
    kept, root = [0, *sorted(order[:most].tolist())], entry.cells()
    pending = entry.bandit.arrays["cells"]["pending"][order[most:]].sum(axis=0)
    root["pending"] -= pending
    root["losses"] += pending
    renumbered = np.full(len(order) + 1, NONE)
    renumbered[kept] = range(len(kept))
    store.renumber(entry.number, "segment", renumbered)
    entry.bandit.keep_segments(kept)
    entry.profile.segments = [entry.profile.segments[number - 1] for number in kept[1:]]
    entry.renamed()
