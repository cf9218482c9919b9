"""Follows one id through a replay: what its decision was drawn from, and what became of it."""

from collections.abc import Iterator
from itertools import repeat
from typing import Any

import msgspec
import numpy as np

from stream_ts.bandit.choice import restrict
from stream_ts.bandit.chooser import number_arms
from stream_ts.bandit.report import arm_reports
from stream_ts.engine.batch import Batch, Outputs
from stream_ts.engine.layout import OUTCOMES
from stream_ts.events.messages import Adjust, Decision, Impression, Reward
from stream_ts.events.values import number, text
from stream_ts.offline.logs.format import moment
from stream_ts.offline.replay.replay import TracedEngine

_FIGURES = ("alpha", "beta", "mean", "low", "high", "p_best", "share", "active")


class Watcher(TracedEngine):
    """An engine that runs each event with the id by itself, and notes what it did."""

    def __init__(self, id: str, in_order: bool) -> None:
        super().__init__(in_order)
        self._id, self._closes = id, in_order
        # By line. A held event is run twice, and the second time counts.
        self._events: dict[int, dict[str, Any]] = {}

    def feed(self, batch: Batch) -> Outputs:
        ids = map(getattr, batch.events, repeat("id"), repeat(None))
        found = {index for index, id in enumerate(ids) if self._is_ours(id)}
        found |= {index for index, logged in batch.logged.items() if self._is_ours(logged.id)}
        outputs, start = Outputs(), 0
        for index in sorted(found):
            outputs.extend(super().feed(_part(batch, start, index)), start)
            outputs.extend(self._watch(_part(batch, index, start := index + 1)), index)
        outputs.extend(super().feed(_part(batch, start, len(batch.events))), start)
        return outputs

    def stories(self) -> Iterator[dict[str, Any]]:
        """Each decision with the id, and the events that belong to it."""
        for name in self.experiments.entries:
            events = [event for event in self._events.values() if event["experiment"] == name]
            starts = [at for at, event in enumerate(events) if "decision" in event]
            for start, end in zip(starts, [*starts[1:], len(events)], strict=False):
                own = events[0 if start == starts[0] else start : end]
                yield self._story(events[start], own)

    def _is_ours(self, id: Any) -> bool:
        return id == self._id if type(id) is str else id is not None and text(id) == self._id

    def _watch(self, batch: Any) -> Outputs:
        event, time = batch.events[0], int(batch.times[0])
        name = text(event.experiment)
        if isinstance(event, Adjust) or name not in self.experiments.entries:
            return super().feed(batch)
        if self._closes:
            self.advance(time)
        ledger, before = self.ledger(), self.model(name).counts()
        outputs = super().feed(batch)
        model, after = self.model(name), self.ledger()
        counts = model.counts()
        seen = self._events[batch.origin(0)["line"]] = {
            "experiment": name,
            "line": batch.origin(0)["line"],
            "time": moment(time),
            "type": event.__struct_config__.tag,
            "outcome": max(OUTCOMES, key=lambda outcome: after[outcome] - ledger[outcome]),
            "won": [model.arms[arm] for arm in np.flatnonzero(counts["wins"] > before["wins"])],
        }
        if isinstance(event, Reward | Impression):
            seen["arm"] = None if event.arm is None else text(event.arm)
        if isinstance(event, Reward) and not outputs.rejects:
            seen["value"] = number(event.value)
        if outputs.rejects:
            seen["message"] = outputs.rejects[0].message
        made = outputs.decisions[0] if outputs.decisions else None
        happened = batch.logged.get(0) or made or event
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

    def _story(self, cause: dict[str, Any], events: list[dict[str, Any]]) -> dict[str, Any]:
        decision = cause["decision"]
        choice, closes = decision["happened"], decision["closes"]
        is_closed = self.keeper.totals["watermark"] >= closes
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
            "id": self._id,
            **decision,
            "closes": moment(closes),
            "fates": {arm: fate(arm) for arm in arms},
            "events": [
                {key: event[key] for key in event if key not in ("experiment", "decision")}
                for event in events
            ],
        }


def _choice(decision: Decision) -> dict[str, Any]:
    fields = msgspec.to_builtins(decision)
    return {key: fields[key] for key in ("arm", "propensity", "slate", "holdout") if key in fields}


def _part(batch: Any, start: int, end: int) -> Batch:
    logged = {at - start: decision for at, decision in batch.logged.items() if start <= at < end}
    raws, events, times = (column[start:end] for column in (batch.raws, batch.events, batch.times))
    return Batch(raws, events, lambda index: batch.origin(start + index), times, logged)
