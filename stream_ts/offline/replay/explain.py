"""Follows one id through a replay: what its decision was drawn from, and what became of it."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise, repeat
from operator import itemgetter
from typing import Any

import msgspec
import numpy as np

from stream_ts.choice.draw import restrict
from stream_ts.engine.batch import Batch, Outputs
from stream_ts.engine.layout import OUTCOMES
from stream_ts.errors import Refused
from stream_ts.events.messages import Adjust, Decision, Impression, Reward
from stream_ts.events.values import number, text, time_ms
from stream_ts.model.chooser import number_arms
from stream_ts.model.report import arm_reports
from stream_ts.offline.logs.format import claim_of, moment
from stream_ts.offline.replay.replay import Replay, TracedEngine

_FIGURES = ("alpha", "beta", "mean", "low", "high", "p_best", "share", "active")
# What a watcher notes of an event beside what a story shows of it.
_UNSHOWN = ("experiment", "order", "decision", "answer")


class Watcher(TracedEngine):
    """An engine that runs each event with the id by itself, and notes in `seen` what it did."""

    def __init__(self, id: str, in_order: bool) -> None:
        super().__init__(in_order)
        self._id = id
        # By line. A held event is run twice, and the second time counts.
        self.seen: dict[int, dict[str, Any]] = {}

    def feed(self, batch: Batch) -> Outputs:
        ids = map(getattr, map(_named, batch.events, batch.raws), repeat("id"), repeat(None))
        found = {index for index, id in enumerate(ids) if self._is_ours(id)}
        found |= {index for index, logged in batch.logged.items() if self._is_ours(logged.id)}
        outputs, start = Outputs(), 0
        for index in sorted(found):
            outputs.extend(super().feed(_part(batch, start, index)), start)
            outputs.extend(self._watch(_part(batch, index, start := index + 1)), index)
        outputs.extend(super().feed(_part(batch, start, len(batch.events))), start)
        return outputs

    def advance(self, watermark: int) -> Outputs:
        outputs = super().advance(watermark)
        for reject in outputs.rejects:  # Held events whose experiment or arm never came.
            if seen := self.seen.get(reject.origin["line"]):
                seen |= {"outcome": "rejected", "message": reject.message}
        return outputs

    def _is_ours(self, id: Any) -> bool:
        return id == self._id if type(id) is str else id is not None and text(id) == self._id

    def _watch(self, batch: Any) -> Outputs:
        event, time, line = batch.events[0], int(batch.times[0]), batch.origin(0)["line"]
        if isinstance(event, Adjust):
            return super().feed(batch)
        if self._in_order:
            self.advance(time)
        named, answer = _named(event, batch.raws[0]), batch.logged.get(0)
        name = text(named.experiment)
        is_known = name in self.experiments.entries
        ledger, before = self.ledger(), self.model(name).counts() if is_known else None
        outputs = super().feed(batch)
        after = self.ledger()
        seen = self.seen[line] = {
            "experiment": name,
            "order": (time if self._in_order else 0, line),
            "line": line,
            "time": moment(time),
            "type": text(named.type) if named is not event else event.__struct_config__.tag,
            "outcome": max(OUTCOMES, key=lambda outcome: after[outcome] - ledger[outcome]),
            "won": [],
        }
        if isinstance(event, Reward | Impression):
            seen["arm"] = None if event.arm is None else text(event.arm)
        if isinstance(event, Reward) and not outputs.rejects:
            with suppress(Refused):  # A held reward has not been checked yet.
                seen["value"] = number(event.value)
        if outputs.rejects:
            seen["message"] = outputs.rejects[0].message
        if answer and self._is_ours(answer.id):
            seen["answer"] = {
                "line": answer.line,
                "time": moment(time if answer.ts is None else time_ms(answer.ts)),
                "type": "decision",
                "outcome": "answer",
                "won": [],
                "arm": text(answer.arm),
            }
        if before is None:
            return outputs
        model = self.model(name)
        counts = model.counts()
        seen["won"] = [model.arms[arm] for arm in np.flatnonzero(counts["wins"] > before["wins"])]
        made = outputs.decisions[0] if outputs.decisions else None
        happened = answer or made or event
        if counts["selections"].sum() > before["selections"].sum() and self._is_ours(happened.id):
            seen["decision"] = self._decision(event, happened, made, time)
            if isinstance(event, Reward):
                seen["won"] = []  # That win was an earlier decision's.
        return outputs

    def _decision(
        self, event: Any, happened: Decision, made: Decision | None, time: int
    ) -> dict[str, Any]:
        model = self.model(text(event.experiment))
        segment = None if event.segment in (None, "") else text(event.segment)
        posteriors = model.posteriors(segment)
        if made:
            posteriors = self.experiments.frozen(self.experiments.find(model.name), segment)
        if (eligible := getattr(event, "eligible", None)) is not None:
            numbers = np.array(number_arms(model.arm_numbers, eligible), np.float64)
            posteriors = restrict(posteriors, numbers)
        arms = arm_reports(model.policy, model.counts(segment), posteriors)
        return {
            "segment": segment,
            "trial": model.settings.trial,
            "closes": time + model.settings.window_ms(),
            "happened": _choice(happened),
            "recomputed": made and _choice(made),
            "arms": {
                name: {figure: arm[figure] for figure in _FIGURES}
                for name, arm in zip(model.arms, arms, strict=True)
            },
        }


def stories(replay: Replay, id: str) -> Iterator[dict[str, Any]]:
    """Each decision with the id, and the events that belong to it. The engines must be watchers."""
    watchers = [engine for engine in replay.engines.values() if isinstance(engine, Watcher)]
    seen = [event for watcher in watchers for event in watcher.seen.values()]
    seen.sort(key=itemgetter("order"))
    for name, engine in replay.homes().items():
        events = [event for event in seen if event["experiment"] == name]
        starts = [at for at, event in enumerate(events) if "decision" in event]
        for start, end in pairwise([*starts, len(events)]):
            own = events[0 if start == starts[0] else start : end]
            yield _story(id, events[start], own, engine.watermark)


def _story(
    id: str, cause: dict[str, Any], events: list[dict[str, Any]], watermark: int
) -> dict[str, Any]:
    decision = cause["decision"]
    choice, closes = decision["happened"], decision["closes"]
    is_closed = watermark >= closes
    won = {arm for event in events for arm in event["won"]}
    counted = [
        event
        for event in events
        if event is not cause and "arm" in event and event["outcome"] in ("applied", "waiting")
        if event["outcome"] == "applied" or event["line"] < cause["line"]
    ]

    def fate(arm: str) -> str:
        own = [event for event in counted if event["arm"] in (None, arm)]
        if arm in won:
            return "won"
        if decision["trial"] == "reward":
            return "lost" if any("value" in event for event in own) else "no reward"
        if decision["trial"] == "impression" and not own:
            return "never shown" if is_closed else "not shown yet"
        return "lost" if is_closed else "pending"

    arms = [text(slot["arm"]) for slot in choice.get("slate", [choice])]
    return {
        **{key: cause[key] for key in ("experiment", "line", "time")},
        "id": id,
        **decision,
        "closes": moment(closes),
        "fates": {arm: fate(arm) for arm in arms},
        "events": [
            {key: line[key] for key in line if key not in _UNSHOWN}
            for event in events
            for line in filter(None, [event, event.get("answer")])
        ],
    }


def _named(event: Any, raw: Any) -> Any:
    """The event or, if it was refused, whatever its line says of itself."""
    return claim_of(raw) if isinstance(event, Refused) else event


def _choice(decision: Decision) -> dict[str, Any]:
    fields = msgspec.to_builtins(decision)
    return {key: fields[key] for key in ("arm", "propensity", "slate", "holdout") if key in fields}


def _part(batch: Any, start: int, end: int) -> Batch:
    logged = {at - start: decision for at, decision in batch.logged.items() if start <= at < end}
    raws, events, times = (column[start:end] for column in (batch.raws, batch.events, batch.times))
    return Batch(raws, events, lambda index: batch.origin(start + index), times, logged)
