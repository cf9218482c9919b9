"""One experiment at one moment: what is published on the models topic."""

from functools import cached_property
from typing import Any

import msgspec
import numpy as np
import xxhash

from stream_ts.compiled import Array
from stream_ts.errors import Refused
from stream_ts.events.settings import Settings
from stream_ts.events.values import text
from stream_ts.learners.layout import COUNTS, EVIDENCE, NONE, POLICY, POSTERIOR
from stream_ts.model.report import arm_reports, lift_report


def policy_of(name: str, settings: Settings, arms: dict[str, int]) -> tuple[Any, ...]:
    """The fields of a POLICY record."""
    seed = xxhash.xxh3_64_intdigest(name.encode(), settings.seed % 2**64)
    holdout = settings.holdout
    share, arm = (holdout.share, arms[text(holdout.arm)]) if holdout else (0.0, NONE)
    return seed, settings.floor, settings.exploration or 1.0, share, arm


class Model(msgspec.Struct, dict=True):
    """Counts, evidence and posteriors, as packed arrays with a row for each segment.

    The first row is the whole experiment, and the last is for a segment that has not been seen.
    """

    name: str
    settings: Settings
    arms: list[str]
    segments: list[str]
    time_ms: int
    lift: list[list[float]]
    visibility: list[float]
    packed_counts: bytes
    packed_evidence: bytes
    packed_posteriors: bytes

    @cached_property
    def arm_numbers(self) -> dict[str, int]:
        return {arm: number for number, arm in enumerate(self.arms)}

    @cached_property
    def _rows(self) -> dict[str | None, int]:
        return {None: 0} | {name: row for row, name in enumerate(self.segments, 1)}

    @cached_property
    def policy(self) -> Array:
        """An array of one POLICY record."""
        return np.array([policy_of(self.name, self.settings, self.arm_numbers)], POLICY)

    def row(self, segment: str | None) -> int:
        return self._rows.get(segment, len(self.segments) + 1)

    def counts(self, segment: str | None = None) -> Array:
        return self._unpack(self.packed_counts, COUNTS, segment)

    def evidence(self, segment: str | None = None) -> Array:
        return self._unpack(self.packed_evidence, EVIDENCE, segment)

    def posteriors(self, segment: str | None = None) -> Array:
        return self._unpack(self.packed_posteriors, POSTERIOR, segment)

    def _unpack(self, packed: bytes, dtype: np.dtype[np.void], segment: str | None) -> Array:
        count = len(self.arms)
        return np.frombuffer(
            packed, dtype, count, self.row(segment) * count * dtype.itemsize
        ).copy()

    def report(self, segment: str | None = None) -> dict[str, Any]:
        """This experiment's part of the report, for all its traffic or for one segment."""
        arms = arm_reports(self.policy, self.counts(segment), self.posteriors(segment))
        report: dict[str, Any] = {"arms": dict(zip(self.arms, arms, strict=True))}
        if self.segments:
            report["segments"] = self.segments
        if self.settings.holdout and segment is None:
            report["lift"] = lift_report(self.lift)
        if self.visibility:
            report["visibility"] = self.visibility
        return report


def report_of(
    models: dict[str, Model], ledger: dict[str, int], segment: str | None = None
) -> dict[str, Any]:
    """The report. With `segment`, it has that segment's figures for the experiments that saw it."""
    shown = {
        name: model.report(segment)
        for name, model in sorted(models.items())
        if segment is None or segment in model.segments
    }
    if segment is not None and not shown:
        raise Refused("unknown_segment", f"no experiment has seen a segment named {segment!r}")
    return {"experiments": shown, "ledger": ledger}
