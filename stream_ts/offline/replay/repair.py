"""Turns what a replay counted into `adjust` events: a repair, or a warm start.

They hold differences, so whatever a running experiment has counted since the log ended stays.
Their ids come from their content, so sending them twice changes nothing.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace
from xxhash import xxh3_64_hexdigest

from stream_ts import limits
from stream_ts.arrays import NONE
from stream_ts.choice.offer import number_arms
from stream_ts.compiled import Array
from stream_ts.engine.adjusting import stored_sums
from stream_ts.engine.engine import Engine
from stream_ts.errors import StreamTsError
from stream_ts.events.codec import encode
from stream_ts.events.messages import Adjust, Change, Evidence
from stream_ts.learners.layout import GOAL
from stream_ts.model.model import Model
from stream_ts.offline.replay.without import Period, Without

_COUNTS = ("selections", "wins", "losses")
_MASSES = ("tries", "wins", "total", "squares")
# What a change's evidence can take, and an event beside its changes.
_EVIDENCE_BYTES, _FRAME_BYTES = 160, 16_384
# A difference of sums that is smaller than this is only their rounding.
_ROUNDING = 1e-6

# For the whole experiment (None) and each segment: a row for each arm. It has the counts, the
# masses, the reward total, each further goal's wins, and each one's total.
_Totals = dict[str | None, Array]


def repair(
    name: str, whole: Engine, repaired: Engine, without: Without, now_ms: int
) -> list[Adjust]:
    """What takes an experiment from one replay's counts to the other's, if applied at `now_ms`."""
    model, other = whole.model(name), repaired.model(name)
    if still_open := abs(int(model.counts()["pending"].sum() - other.counts()["pending"].sum())):
        raise StreamTsError(
            f"{still_open:,} of the decisions to leave out of {name!r} were still open when the "
            f"log ended: wait for their window ({model.settings.window}) to close, and export again"
        )
    now_ms = max(now_ms, model.time_ms)
    before, after = (_stored(one, name, model.arms, now_ms) for one in (whole, repaired))
    change = {segment: after.get(segment, 0) - before[segment] for segment in before}
    return adjust_events(name, without.repair_id(), _changes(model, change), without.periods)


def warm_start(source: Model, target: Model, changes: list[Change] | None = None) -> list[Adjust]:
    """What adds all that one experiment had learned, by the end of its log, to another."""
    if lacking := [
        arm
        for arm, used in zip(source.arms, source.evidence()["tries"] > 0, strict=True)
        if used and arm and arm not in target.arm_numbers
    ]:
        raise StreamTsError(
            f"experiment {target.name!r} lacks {len(lacking):,} of the log's arms, such as "
            f"{lacking[0]!r}: add them to its settings, paused if they are not to be chosen"
        )
    kinds = ["binary", "fraction", "amount"]
    if kinds.index(source.settings.reward) > kinds.index(target.settings.reward):
        raise StreamTsError(
            f'the log has reward = "{source.settings.reward}", but experiment {target.name!r} has '
            f'"{target.settings.reward}": change that setting, or the log\'s rewards'
        )
    firsts = [one.settings.goal_names()[0] for one in (source, target) if one.settings.goals]
    if len(set(firsts)) > 1:
        raise StreamTsError(
            f"the log's wins are of the goal {firsts[0]!r}, but experiment {target.name!r} "
            f"optimises {firsts[1]!r}: put the same goal first in its settings"
        )
    if changes is not None:
        return adjust_events(target.name, "seed:", changes)
    totals = {}
    for segment in (None, *source.segments):
        evidence = source.evidence(segment)
        totals[segment] = _columns(source, segment, *(evidence[mass] for mass in _MASSES))
    return adjust_events(target.name, "seed:", _changes(source, totals))


def _stored(engine: Engine, name: str, arms: list[str], now_ms: int) -> _Totals:
    """The sums that `adjust` changes, for these arms. They are not yet discounted for delay."""
    entry, model = engine.experiments.find(name), engine.model(name)
    numbers = np.array(number_arms(entry.arms, arms))
    is_there = (numbers != NONE)[:, None]
    return {
        segment: is_there * _columns(model, segment, masses)[numbers]
        for segment, masses in stored_sums(entry, now_ms).items()
    }


def _columns(model: Model, segment: str | None, *masses: Array) -> Array:
    counts, shape = (
        model.counts(segment),
        (len(model.segments) + 2, len(model.arms), len(model.goals)),
    )
    goals = np.frombuffer(model.packed_goals, GOAL).reshape(shape)[model.row(segment)]
    exact = model.reward_totals(segment), goals["wins"], goals["total"]
    return np.column_stack([*(counts[name] for name in _COUNTS), *masses, *exact])


def _changes(model: Model, totals: _Totals) -> list[Change]:
    # A segment's change goes to the whole experiment too.
    totals[None] = totals[None] - sum(rows for segment, rows in totals.items() if segment)
    changes = (
        _change(arm, segment, row, model.goals)
        for segment, rows in totals.items()
        for arm, row in zip(model.arms, rows.tolist(), strict=True)
        if arm
    )
    return [change for change in changes if change]


def _change(arm: str, segment: str | None, row: list[float], goals: list[str]) -> Change | None:
    counts, masses, reward_total, of_goals = list(map(int, row[:3])), row[3:7], row[7], row[8:]
    sums = zip(goals, map(int, of_goals), of_goals[len(goals) :], strict=False)
    moved = {goal: (wins, total) for goal, wins, total in sums if wins or abs(total) > _ROUNDING}
    if not (any(counts) or moved or abs(reward_total) > _ROUNDING):
        return None
    selections, wins, losses = counts
    evidence = Evidence(*masses)
    return Change(
        arm, segment, selections, wins, losses, evidence, reward_total=reward_total, goals=moved
    )


def adjust_events(
    name: str, id_prefix: str, changes: list[Change], periods: Sequence[Period] = ()
) -> list[Adjust]:
    """Events that each fit the limit on size. `periods` are those that a repair takes out."""
    # Masses fade from one run to the next, so neither the ids nor the cuts depend on them.
    contents = [encode(replace(change, evidence=None)) for change in changes]
    id = id_prefix + xxh3_64_hexdigest(encode(list(map(_identity, changes))))
    if len(id) + 10 > limits.ID_CHARS:
        raise StreamTsError("too many periods for one repair: give at most 30 at a time")
    without = [(start / 1000, end / 1000) for start, end in periods]
    parts = _cut(changes, map(len, contents))
    return [Adjust(name, f"{id}:{n}", part, without=without) for n, part in enumerate(parts, 1)]


def _identity(one: Change) -> tuple[Any, ...]:
    """A history has the id that 0.2.0 gave it, so that it is still added only once."""
    counts = one.arm, one.segment, one.selections, one.wins, one.losses
    features = one.features, one.arm_features
    return (*counts, *features) if any(features) else counts


def _cut(changes: list[Change], sizes: Iterable[int]) -> Iterator[list[Change]]:
    part, size = list[Change](), _FRAME_BYTES
    for change, own in zip(changes, sizes, strict=True):
        if part and size + own + _EVIDENCE_BYTES > limits.EVENT_BYTES:
            yield part
            part, size = [], _FRAME_BYTES
        part.append(change)
        size += own + _EVIDENCE_BYTES
    if part:
        yield part
