"""Apply an `adjust` event: a repair, a warm start or a table's sums. Nothing goes below zero."""

from itertools import accumulate

import numpy as np
from msgspec import structs

from stream_ts.choice.offer import LABELLED, feature_words, request_words
from stream_ts.compiled import Array
from stream_ts.engine.configuring import check_first_limits, too_many_segments
from stream_ts.engine.entry import Entry
from stream_ts.engine.folding import most_segments
from stream_ts.events.messages import RULES, Adjust, Change, Evidence
from stream_ts.events.values import text
from stream_ts.learners.layout import ROOT
from stream_ts.learners.learning import teach
from stream_ts.trial import TRIAL

_MOST_COUNT = 2**53
_MASSES = ("tries", "hits", "total", "squares")


def adjust(entry: Entry, event: Adjust, time: int, rules: int) -> None:
    arms = [entry.arm(change.arm) for change in event.changes]
    words = [part for at, change in enumerate(event.changes) for part in _words(entry, change, at)]
    segments = _segments(entry, event.changes, rules)
    bandit = entry.bandit
    bandit.catch_up(time, range(len(entry.segment_names)))
    periods = _periods(entry, event, time)
    trials = np.zeros(len(arms), TRIAL)
    trials[["time", "settled"]], trials["arm"], trials["segment"] = (time, True), arms, segments
    masses = [structs.astuple(_evidence(change)) for change in event.changes]
    trials[["tries", "wins", "total", "squares"]] = masses or 0
    for change, arm, segment, mass in zip(event.changes, arms, segments, masses, strict=True):
        if segment != ROOT:
            _add(entry.cells(segment)[arm], change, mass)
            bandit.arrays["segments"]["active"][segment] = bandit.fields["clock"]
        _add_goals(entry, {ROOT, segment}, arm, change)
        added = _add(entry.cells()[arm], change, mass)
        _add_to_history(bandit.arrays["tallies"][:, arm], periods, added)
        bandit.arrays["periods"]["tries"][periods[0]] += max(0, added["tries"])
    if any(min(mass) < 0 for mass in masses):
        bandit.arrays["checks"][:], bandit.fields["checked"] = 0, 0
        bandit.start()
    else:
        ends = np.array(list(accumulate((len(part) // 8 for part in words), initial=0)))
        teach(bandit.record, trials, np.frombuffer(bytearray(b"".join(words)), np.uint64), ends)
    entry.profile.adjustments[text(event.id)], entry.encoded = None, None


def stored_sums(entry: Entry, now: int) -> dict[str | None, Array]:
    """For each segment and arm, the tries, wins, total and squares that `adjust` would change."""
    half_life, landmarks = (
        entry.settings.half_life_ms(),
        entry.bandit.arrays["segments"]["landmark"],
    )
    sums = {}
    for index, segment in enumerate(entry.segment_names):
        cells = entry.cells(index)
        fade = 2 ** ((int(landmarks[index]) - now) / half_life) if half_life else 1
        masses = [cells[name].reshape(len(cells), -1).sum(axis=1) for name in _MASSES]
        sums[segment] = fade * np.column_stack(masses)
    return sums


def _evidence(change: Change) -> Evidence:
    wins = change.wins
    return change.evidence or Evidence(wins + change.losses, wins, wins, wins)


def _words(entry: Entry, change: Change, index: int) -> tuple[bytes, bytes]:
    how = entry.is_scored, index % LABELLED == 0
    return (
        request_words(change.features, change.segment, *how),
        feature_words(change.arm_features, *how),
    )


def _segments(entry: Entry, changes: list[Change], rules: int) -> list[int]:
    names = ["" if change.segment is None else text(change.segment) for change in changes]
    new = [name for name in dict.fromkeys(names) if name and name not in entry.segments]
    count = len(entry.segments) + len(new)
    if rules < RULES:
        check_first_limits(entry, len(entry.arms), count)
    elif new and count > most_segments(len(entry.settings.arms), len(entry.profile.arms)):
        raise too_many_segments(entry, count)
    for name in new:
        entry.add_segment(name)
    return [entry.segments[name] if name else ROOT for name in names]


def _periods(entry: Entry, event: Adjust, time: int) -> list[int]:
    """Where counts go, and then where to take them from. A repaired stretch leaves the lift."""
    periods = entry.bandit.used("periods")
    repaired = np.zeros(len(periods), bool)
    for start, end in event.without:
        repaired |= (periods["start"] < 1000 * end) & (1000 * start < periods["end"])
    periods["left_out"] |= repaired
    periods["lift"][repaired] = 0
    own = max(0, int(np.searchsorted(periods["start"], time, "right")) - 1)
    newest_first = np.arange(len(periods))[::-1]
    return [own, *newest_first[repaired[::-1]].tolist(), *newest_first.tolist()]


def _add(cell: np.void, change: Change, masses: tuple[float, ...]) -> dict[str, float]:
    """Returns what the history must gain."""
    added, total = {}, masses[2] if change.reward_total is None else change.reward_total
    for field in ("selections", "wins", "losses"):
        added[field] = min(
            max(-int(cell[field]), getattr(change, field)), _MOST_COUNT - int(cell[field])
        )
        cell[field] += added[field]
    added["reward_total"] = max(-float(cell["reward_total"]), total)
    cell["reward_total"] += added["reward_total"]
    for field, mass in zip(_MASSES, masses, strict=True):
        cell[field] = _with_mass(cell[field], mass)
    added["tries"] = added["wins"] + added.pop("losses")
    return added


def _add_goals(entry: Entry, segments: set[int], arm: int, change: Change) -> None:
    for number, name in enumerate(entry.profile.goals):
        wins, total = change.goals.get(name, (0, 0))
        for goal in (entry.bandit.arrays["goals"][segment, arm, number] for segment in segments):
            goal["wins"] = min(max(0, int(goal["wins"]) + wins), _MOST_COUNT)
            goal["total"] = max(0, goal["total"] + total)


def _add_to_history(tallies: Array, periods: list[int], added: dict[str, float]) -> None:
    for field, amount in added.items():
        column = tallies[field]
        column[periods[0]] += max(0, amount)
        for period in periods[1:] if amount < 0 else ():
            taken = min(column[period], -amount)
            column[period] -= taken
            amount += taken


def _with_mass(masses: Array, change: float) -> Array:
    """Add to a sum, or to sums by position in proportion. What is new goes to the first."""
    total = masses.sum()
    shares = masses / total if total > 0 else np.arange(masses.size).reshape(masses.shape) == 0
    return np.asarray(shares * max(0.0, total + change))
