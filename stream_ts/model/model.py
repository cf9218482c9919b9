"""One experiment at one moment: what is published on the models topic."""

from functools import cached_property
from typing import Any

import msgspec
import numpy as np
import xxhash

from stream_ts.arrays import NONE
from stream_ts.choice.layout import POLICY, POSTERIOR
from stream_ts.compiled import Array
from stream_ts.errors import Refused
from stream_ts.events.settings import Settings
from stream_ts.events.values import text
from stream_ts.learners.contract import learner_named
from stream_ts.learners.layout import CHECK, COUNTS, EVIDENCE, GOAL, PERIOD, TALLY
from stream_ts.model import warnings
from stream_ts.model.changes import SettingsChange
from stream_ts.model.history import history
from stream_ts.model.report import arm_reports, lift_report
from stream_ts.model.verdict import verdict
from stream_ts.trial import USER_MOVED


def policy_of(name: str, settings: Settings, arms: dict[str, int]) -> tuple[Any, ...]:
    """The fields of a POLICY record, before the learner has its say."""
    seed = xxhash.xxh3_64_intdigest(name.encode(), settings.seed % 2**64)
    exploration, holdout = settings.exploration or 1.0, settings.holdout
    unset = False, False, 0.0  # What only a learner knows.
    if settings.winner is not None:
        return seed, 0.0, exploration, 1.0, arms[text(settings.winner)], 0.0, 0.0, True, *unset
    share, arm = (holdout.share, arms[text(holdout.arm)]) if holdout else (0.0, NONE)
    return seed, settings.floor, exploration, share, arm, 0.0, 0.0, False, *unset


class Folded(msgspec.Struct):
    """The totals of arms that were retired long ago."""

    arms: int = 0
    selections: int = 0
    wins: int = 0
    losses: int = 0
    reward_total: float = 0.0


class Model(msgspec.Struct, dict=True):
    """Counts, evidence and posteriors, as packed arrays with a row for each segment.

    The first row is the whole experiment, and the last is for a segment that has not been seen.
    An arm named "" is a free place. The fields that have defaults are absent from version 1.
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
    packed_totals: bytes = b""
    packed_policies: bytes = b""
    packed_goals: bytes = b""
    packed_checks: bytes = b""
    packed_periods: bytes = b""
    packed_tallies: bytes = b""
    packed_weights: bytes = b""
    learner: str = "textbook"  # The one in use.
    goals: list[str] = []  # Those of `packed_goals`.
    paused: bool = False
    has_bids: bool = False
    folded: Folded | None = None
    near_misses: dict[str, tuple[str, int]] = {}
    forgotten: int = 0  # How many `forget` events it has had.
    revision: str = "0"
    generation: int = 0
    changes: list[SettingsChange] = []

    @cached_property
    def arm_numbers(self) -> dict[str, int]:
        return {arm: number for number, arm in enumerate(self.arms) if arm}

    @cached_property
    def _rows(self) -> dict[str | None, int]:
        return {None: 0} | {name: row for row, name in enumerate(self.segments, 1)}

    @property
    def learning(self) -> str:
        return (
            "concluded" if self.settings.winner is not None else "paused" if self.paused else "on"
        )

    def row(self, segment: str | None) -> int:
        return self._rows.get(segment, len(self.segments) + 1)

    def policy(self, segment: str | None = None) -> Array:
        """An array of one POLICY record."""
        if not self.packed_policies:
            return np.array([policy_of(self.name, self.settings, self.arm_numbers)], POLICY)
        return self._unpack(self.packed_policies, POLICY, segment, 1)

    def packed_choosing(self, row: int) -> bytes:
        """A row's policy and then its posteriors."""
        size = len(self.arms) * POSTERIOR.itemsize
        policy = self.packed_policies[row * POLICY.itemsize : (row + 1) * POLICY.itemsize]
        posteriors = self.packed_posteriors[row * size : (row + 1) * size]
        return (policy or self.policy().tobytes()) + posteriors

    def counts(self, segment: str | None = None) -> Array:
        return self._unpack(self.packed_counts, COUNTS, segment, len(self.arms))

    def evidence(self, segment: str | None = None) -> Array:
        return self._unpack(self.packed_evidence, EVIDENCE, segment, len(self.arms))

    def posteriors(self, segment: str | None = None) -> Array:
        return self._unpack(self.packed_posteriors, POSTERIOR, segment, len(self.arms))

    def reward_totals(self, segment: str | None = None) -> Array:
        if not self.packed_totals:
            return self.evidence(segment)["total"]
        return self._unpack(self.packed_totals, np.dtype(float), segment, len(self.arms))

    def periods(self) -> tuple[Array, Array]:
        """The PERIOD records, oldest first, and a row of TALLY records for each."""
        tallies = np.frombuffer(self.packed_tallies, TALLY).reshape(-1, len(self.arms))
        return np.frombuffer(self.packed_periods, PERIOD), tallies

    def _comparable(self) -> tuple[Array, Array]:
        """The periods. If some arms' rewards come later, those still waiting have no tries."""
        periods, tallies = self.periods()
        if self.policy()["uneven"][0]:
            tallies = tallies.copy()
            tallies[periods["end"] + self.settings.window_ms() > self.time_ms] = 0
            if not self.visibility:  # These allowed for trends by the wins that had come so far.
                tallies["adjustment"] = tallies["blurred"] = 0
        return periods, tallies

    def _unpack(
        self, packed: bytes, dtype: np.dtype[Any], segment: str | None, count: int
    ) -> Array:
        start = self.row(segment) * count * dtype.itemsize
        return np.frombuffer(bytearray(packed[start : start + count * dtype.itemsize]), dtype)

    def report(self, segment: str | None = None) -> dict[str, Any]:
        """This experiment's part of the report, for all its traffic or for one segment."""
        posteriors = self.posteriors(segment)
        figures = arm_reports(self.policy(segment), self.counts(segment), posteriors)
        for arm, total in zip(figures, self.reward_totals(segment).tolist(), strict=True):
            arm["reward_total"] = total
        if self.learner != "textbook" and self.settings.prior is None:
            self._doubt_the_winless(figures)
        if self.settings.goals:
            self._add_goals(figures, segment)
        p_best = [arm["p_best"] for arm in figures]
        periods = self._comparable() if segment is None else None
        report: dict[str, Any] = {
            "arms": {arm: figures[number] for arm, number in self.arm_numbers.items()},
            "learning": self.learning,
            "verdict": verdict(self.evidence(segment), posteriors, p_best, periods),
            "warnings": self.warnings(),
        }
        optional = {
            "segments": self.segments,
            "lift": lift_report(self.lift) if self.lift and segment is None else None,
            "visibility": self.visibility,
            "bids": self.has_bids,
            "folded": segment is None and msgspec.to_builtins(self.folded),
        }
        report |= {name: value for name, value in optional.items() if value}
        if self.settings.sticky:
            report["moved"] = int(self.periods()[0]["incidents"][:, USER_MOVED].sum())
        if self.packed_weights and (describe := learner_named(self.learner).describe):
            weights = np.frombuffer(
                bytearray(self.packed_weights), learner_named(self.learner).weights
            )
            described = describe(weights, self.arms, self.settings)
            for arm, more in described.pop("arms", {}).items():
                report["arms"][arm] |= more if segment is None else {}
            report |= described
        return report

    def _doubt_the_winless(self, figures: list[dict[str, Any]]) -> None:
        """Only the other arms' record speaks for one that has never won, and it may be broken."""
        wins = self.counts()["wins"]
        for name, arm in self.settings.arm_map().items():
            if arm.prior is None and wins[self.arm_numbers[name]] == 0:
                figures[self.arm_numbers[name]]["low"] = 0.0

    def _add_goals(self, figures: list[dict[str, Any]], segment: str | None) -> None:
        first, *others = self.settings.goal_names()
        counted = self._unpack(self.packed_goals, GOAL, segment, len(self.arms) * len(self.goals))
        for arm, row in zip(figures, counted.reshape(len(figures), -1).tolist(), strict=True):
            sums = {first: (arm["wins"], arm["reward_total"])}
            sums |= {goal: row[self.goals.index(goal)] for goal in others}
            arm["goals"] = {goal: {"wins": n, "total": total} for goal, (n, total) in sums.items()}

    def warnings(self) -> list[dict[str, str]]:
        found = [warnings.stopped()] if self.learning == "paused" else []
        found += warnings.of_incidents(*self.periods(), self.settings.window)
        if self.settings.trial == "impression":
            found += warnings.of_showing(self.arms, self.counts())
        if self.packed_checks:
            found += warnings.of_propensities(self.arms, np.frombuffer(self.packed_checks, CHECK))
        found += warnings.of_fields(self.near_misses, self.time_ms)
        return [{"code": code, "message": message} for code, message in found]

    def headline(self) -> dict[str, Any]:
        """What a list of experiments shows. It costs far less than the report."""
        return {
            "learning": self.learning,
            "warnings": self.warnings(),
            "selections": int(self.counts()["selections"].sum()),
            "arms": len(self.settings.arms),
        }

    def history(self) -> dict[str, Any]:
        periods, tallies = self.periods()
        now = arm_reports(self.policy(), self.counts(), self.posteriors())
        return history(self.arms, periods, tallies.copy(), [arm["p_best"] for arm in now])

    def change_log(self) -> dict[str, Any]:
        """Oldest first."""
        return {"changes": msgspec.to_builtins(self.changes)}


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
