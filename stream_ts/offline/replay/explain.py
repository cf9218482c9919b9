"""Follows one id through a replay: what its decision was drawn from, and what became of it."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import msgspec

from stream_ts.engine.batch import Batch, Outputs
from stream_ts.engine.tries import Try
from stream_ts.errors import Refused
from stream_ts.events.messages import Control, Decision, Impression, Request, Reward
from stream_ts.events.values import number, text, time_ms
from stream_ts.join.layout import OUTCOMES
from stream_ts.model.chooser import Chooser
from stream_ts.model.reasons import reasons
from stream_ts.model.report import arm_reports
from stream_ts.offline.logs.format import claim_of, moment
from stream_ts.offline.logs.stretch import LogBatch
from stream_ts.offline.replay.replay import Replay, TracedEngine

_FIGURES = ("alpha", "beta", "mean", "low", "high", "p_best", "share", "active")


@dataclass
class _Seen:
    """One event: `lines` tell of it and of its answer. It may have made a `decision`."""

    experiment: str
    order: tuple[int, int]
    lines: list[dict[str, Any]]
    decision: dict[str, Any] | None = None
    tries: list[Try] = field(default_factory=list)


class Watcher(TracedEngine):
    """An engine that runs by itself each event that may bear on the id, and notes what it did."""

    def __init__(self, id: str, in_order: bool, rules: int) -> None:
        super().__init__(in_order, rules=rules, recording=True)
        self._id = id
        # By line. A parked event is run twice, and the second time counts.
        self.seen: dict[int, _Seen] = {}
        # The decision's users, and the ids of their other visits, through which it can be paid.
        self._users: set[str] = set()
        self._ids = {id}

    def feed(self, batch: Batch) -> Outputs:
        outputs, start = Outputs(), 0
        for index, event in enumerate(map(_named, batch.events, batch.raws)):
            if self._may_bear(event) or self._is_ours(batch.logged.get(index)):
                outputs.extend(super().feed(_part(batch, start, index)), start)
                outputs.extend(self._watch(_part(batch, index, start := index + 1)), index)
        outputs.extend(super().feed(_part(batch, start, len(batch.events))), start)
        self.tries.take()
        return outputs

    def advance(self, watermark: int) -> Outputs:
        outputs = super().advance(watermark)
        for reject in outputs.rejects:  # Parked events whose experiment or arm never came.
            if seen := self.seen.get(reject.origin["line"]):
                seen.lines[0] |= {"outcome": "rejected", "message": reject.message}
        return outputs

    def _is_ours(self, event: Any) -> bool:
        return _field(event, "id") == self._id

    def _may_bear(self, event: Any) -> bool:
        is_named = _field(event, "id") in self._ids or _field(event, "user") in self._users
        return is_named and not isinstance(event, Control)

    def _earned(self) -> list[tuple[bool, float, dict[str, float]]]:
        return [(t.tried, t.value, dict(t.goals)) for one in self.seen.values() for t in one.tries]

    def _watch(self, batch: Any) -> Outputs:
        event, time, line = batch.events[0], int(batch.times[0]), batch.origin(0)["line"]
        if self._in_order:
            self.advance(time)
        named, answer = _named(event, batch.raws[0]), batch.logged.get(0)
        ledger, earned = self.ledger(), self._earned()
        outputs = super().feed(batch)
        after = self.ledger()
        if not (self._is_ours(named) or self._is_ours(answer) or self._earned() != earned):
            if isinstance(event, Request | Decision) and _field(event, "user") in self._users:
                self._ids.add(text(event.id))
            return outputs
        outcome = max(OUTCOMES, key=lambda outcome: after[outcome] - ledger[outcome])
        lines = [_line(named, line, time, outcome, outputs)]
        if self._is_ours(answer):
            at = time if answer.ts is None else time_ms(answer.ts)
            lines.append(_line(answer, answer.line, at, "answer") | {"arm": text(answer.arm)})
        order = time if self._in_order else 0, line
        seen = self.seen[line] = _Seen(text(named.experiment), order, lines)
        made = outputs.decisions[0] if outputs.decisions else None
        happened = answer or made or event
        if outcome == "applied" and isinstance(happened, Decision) and self._is_ours(happened):
            self._add_decision(seen, event, happened, made)
        return outputs

    def _add_decision(
        self, seen: _Seen, event: Any, happened: Decision, made: Decision | None
    ) -> None:
        user = _field(event, "user")
        own = [one for one in self.tries.rest() if one.experiment == seen.experiment]
        seen.tries = new = [one for one in own if one.origin["line"] == seen.order[1]]
        if user is not None:
            self._users.add(user)
        if not new:  # A return visit.
            theirs = [one for one in own if user is not None and _field(one, "user") == user]
            last = max((one.origin["line"] for one in theirs), default=None)
            seen.tries = [one for one in theirs if one.origin["line"] == last]
        if first := next(iter(seen.tries), None):
            seen.decision = {
                "segment": first.segment,
                "trial": first.settings.trial,
                "closes": moment(first.time_ms + first.settings.window_ms()),
                "kept_from": None if new else first.id,
                "happened": _choice(happened),
                "recomputed": None if getattr(event, "proposal", None) else made and _choice(made),
                **self._figures(event, first, is_drawn_here=bool(made and new)),
            }

    def _figures(self, event: Any, first: Try, is_drawn_here: bool) -> dict[str, Any]:
        """Each arm's figures for this very request, and the features that moved the choice."""
        model, segment = self.model(first.experiment), first.segment
        policy, posteriors = model.policy(segment), model.posteriors(segment)
        if is_drawn_here and not getattr(event, "proposal", None):
            policy, posteriors = self.experiments.find(model.name).frozen(segment)
        features = []
        if isinstance(event, Request | Decision):
            features = reasons(chooser := Chooser(model), event, first.arm, policy, posteriors)
            posteriors = chooser.posteriors_for(event, posteriors)
        arms = arm_reports(policy, model.counts(segment), posteriors)
        shown = {
            name: {figure: arms[at][figure] for figure in _FIGURES}
            for name, at in model.arm_numbers.items()
        }
        return {"arms": shown, "features": features}


def stories(replay: Replay, id: str) -> Iterator[dict[str, Any]]:
    """Each decision with the id, and the events that belong to it. The engines must be watchers."""
    for watcher in replay.engines.values():
        assert isinstance(watcher, Watcher)
        seen = sorted(watcher.seen.values(), key=lambda one: one.order)
        for name in dict.fromkeys(one.experiment for one in seen):
            events = [one for one in seen if one.experiment == name]
            starts = [at for at, one in enumerate(events) if one.decision]
            for start, end in pairwise([*starts, len(events)]):
                own = events[0 if start == starts[0] else start : end]
                yield _story(id, events[start], own, watcher.tries.rest())


def _story(id: str, cause: _Seen, events: list[_Seen], still_open: list[Try]) -> dict[str, Any]:
    return {
        "experiment": cause.experiment,
        **{key: cause.lines[0][key] for key in ("line", "time")},
        "id": id,
        **(cause.decision or {}),
        "fates": {one.arm: _fate(one, any(one is t for t in still_open)) for one in cause.tries},
        "rewards": {one.arm: one.value for one in cause.tries},
        "goals": {one.arm: one.goals for one in cause.tries if one.goals},
        "events": [line for event in events for line in event.lines],
    }


def _fate(one: Try, is_open: bool) -> str:
    if one.value > 0:
        return "won"
    if not (one.closed or is_open):
        return "dropped by a reset or a delete"
    if one.tried:
        return "pending" if is_open else "lost"
    if one.settings.trial == "reward":
        return "no reward"
    return "not shown yet" if is_open else "never shown"


def _line(
    event: Any, line: int, time: int, outcome: str, outputs: Outputs | None = None
) -> dict[str, Any]:
    kind = event.__struct_config__.tag or text(event.type)
    told = {"line": line, "time": moment(time), "type": kind, "outcome": outcome}
    if isinstance(event, Reward | Impression):
        told["arm"] = _field(event, "arm")
    if outputs and outputs.rejects:
        told["message"] = outputs.rejects[0].message
    elif isinstance(event, Reward):
        told |= {name: text(it) for name in ("user", "goal") if (it := getattr(event, name))}
        with suppress(Refused):  # A parked reward has not been checked yet.
            told["value"] = number(event.value)
    return told


def _field(event: Any, name: str) -> str | None:
    value = getattr(event, name, None)
    return None if value is None else text(value)


def _named(event: Any, raw: Any) -> Any:
    """The event or, if it was refused, whatever its line says of itself."""
    return claim_of(raw) if isinstance(event, Refused) else event


def _choice(decision: Decision) -> dict[str, Any]:
    fields = msgspec.to_builtins(decision)
    return {key: fields[key] for key in ("arm", "propensity", "slate", "holdout") if key in fields}


def _part(batch: Any, start: int, end: int) -> Batch:
    logged = {at - start: decision for at, decision in batch.logged.items() if start <= at < end}
    raws, events, times = (column[start:end] for column in (batch.raws, batch.events, batch.times))
    return LogBatch(raws, events, lambda index: batch.origin(start + index), times, logged)
