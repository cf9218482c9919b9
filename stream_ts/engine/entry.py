"""One experiment of an engine: its names and settings, and its arrays."""

from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from stream_ts.arrays import NONE
from stream_ts.choice.layout import POLICY, POSTERIOR
from stream_ts.choice.offer import arm_features
from stream_ts.compiled import Array
from stream_ts.engine import layout
from stream_ts.engine.layout import Operation, pack
from stream_ts.errors import Refused
from stream_ts.events.settings import Holdout, Settings
from stream_ts.events.values import Name, text
from stream_ts.learners.bandit import Bandit
from stream_ts.learners.layout import COUNTS, EVIDENCE, POSITION_GROUP, ROOT
from stream_ts.learners.learning import summarise
from stream_ts.model.changes import SettingsChange
from stream_ts.model.model import Folded, Model

_VISIBILITY_WINS = 50


class Profile(Struct, omit_defaults=True):
    """What is stored of an experiment beside its arrays. Times are epoch milliseconds."""

    name: str
    settings: Settings
    learner: tuple[str, int]  # The one in use, and the version of its state.
    generation: int
    arms: list[str] = []  # By number. "" is a free place.
    segments: list[str] = []  # From number 1.
    goals: list[str] = []  # From number 1.
    retired: dict[str, int] = {}  # When each arm left the settings, oldest first.
    folded: Folded | None = None
    fold_after: int = 0  # Idle segments are not looked for before this.
    settings_time: int = 0
    revision: str = ""
    changes: list[SettingsChange] = []
    lift_holdout: Holdout | None = None  # The one that the lift is about.
    adjustments: dict[str, None] = {}
    issued: int = 0  # Numbers the decisions that `choose_on_reward` makes.
    near_misses: dict[str, tuple[str, int]] = {}
    forgotten: int = 0


class Entry:
    """Call `renamed` when the profile's names have changed, and `link` when its settings have."""

    def __init__(self, number: int, profile: Profile, bandit: Bandit) -> None:
        self.number, self.profile, self.bandit = number, profile, bandit
        self.name, self.settings = profile.name, profile.settings
        self.is_scored = self.is_paid_once = False
        # The usual request, and the same with a logged choice.
        self.plain = pack(Operation(kind=layout.REQUEST, experiment=number))
        self.logged = pack(Operation(kind=layout.REQUEST, experiment=number, given=1, words=2))
        self.encoded: bytes | None = None  # The profile, unless it has changed.
        self.renamed()

    def renamed(self) -> None:
        profile = self.profile
        self.arms = {arm: number for number, arm in enumerate(profile.arms) if arm}
        self.segments = {name: number for number, name in enumerate(profile.segments, 1)}
        self.arm_names = profile.arms
        self.segment_names: list[str | None] = [None, *profile.segments]
        self.encoded = None

    def link(self) -> None:
        settings = self.settings = self.profile.settings
        self.is_scored, self.encoded = self.bandit.learner.score is not None, None
        self.is_paid_once = settings.trial != "reward" and settings.reward != "amount"
        if self.is_scored:
            self.bandit.set_arm_features(arm_features(settings, self.profile.arms))

    def arm(self, name: Name) -> int:
        if (number := self.arms.get(name if type(name) is str else text(name))) is None:
            raise Refused("unknown_arm", f"experiment {self.name!r} has no arm {text(name)!r}")
        return number

    def add_segment(self, name: str) -> int:
        self.profile.segments.append(name)
        self.segment_names.append(name)
        number = self.segments[name] = len(self.profile.segments)
        self.bandit.grow("segment", number + 1)
        self.encoded = None
        return number

    def cells(self, segment: int = ROOT) -> Array:
        return self.bandit.arrays["cells"][segment]  # type: ignore[no-any-return]

    def frozen(self, segment: str | None) -> tuple[Array, Array]:
        """Copies of the policy and the posteriors that a segment's last choice was drawn from."""
        index, arrays = self.segments.get(segment or "", ROOT), self.bandit.arrays
        return arrays["segments"]["policy"][index : index + 1].copy(), arrays["frozen"][
            index
        ].copy()

    def buffers(self) -> list[Any]:
        self.encoded = self.encoded or msgspec.json.encode(self.profile)
        return [self.encoded, *self.bandit.buffers()]

    def model(self, now: int) -> Model:
        profile, bandit, fields = self.profile, self.bandit, self.bandit.fields
        indexes = np.arange(len(self.segment_names) + 1)
        indexes[-1], shape = NONE, (len(indexes), len(profile.arms))
        counts, totals, evidence, policies, posteriors = outputs = (
            np.zeros(shape, COUNTS),
            np.zeros(shape),
            np.zeros(shape, EVIDENCE),
            np.zeros(len(indexes), POLICY),
            np.zeros(shape, POSTERIOR),
        )
        summarise(bandit.record, indexes, now, outputs)
        periods = bandit.used("periods")
        goals = bandit.used("goals").tobytes() if profile.goals else b""
        return Model(
            name=self.name,
            settings=self.settings,
            arms=profile.arms.copy(),
            segments=profile.segments.copy(),
            time_ms=max(now, int(fields["clock"])),
            lift=periods["lift"].sum(axis=0).tolist() if self.settings.holdout else [],
            visibility=self._visibility() if any(fields["slate_tries"].tolist()) else [],
            packed_counts=counts.tobytes(),
            packed_evidence=evidence.tobytes(),
            packed_posteriors=posteriors.tobytes(),
            packed_totals=totals.tobytes(),
            packed_policies=policies.tobytes(),
            packed_goals=goals + bytes(len(goals) // (len(indexes) - 1)),
            packed_checks=bandit.arrays["checks"].tobytes() if fields["checked"] else b"",
            packed_periods=periods.tobytes(),
            packed_tallies=bandit.arrays["tallies"][: len(periods)].tobytes(),
            packed_weights=bandit.arrays["weights"].tobytes()
            if "weights" in bandit.arrays
            else b"",
            learner=bandit.learner.name,
            goals=profile.goals.copy(),
            paused=bool(fields["paused"]),
            has_bids=bool(fields["has_bids"]),
            folded=profile.folded,
            near_misses=profile.near_misses,
            forgotten=profile.forgotten,
            revision=profile.revision,
            generation=profile.generation,
            changes=profile.changes,
        )

    def _visibility(self) -> list[float]:
        """For each position that has been tried, once there are enough wins to go by."""
        if self.cells()["wins"].sum() < _VISIBILITY_WINS:
            return []
        tried = np.count_nonzero(self.cells()["tries"].sum(axis=0))
        fitted = self.bandit.fields["visibility"].tolist()
        return [fitted[group] for group in POSITION_GROUP if group < tried]
