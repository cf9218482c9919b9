"""An experiment's settings, checked as they are built."""

from collections import Counter
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from msgspec import Meta, Struct, json

from stream_ts import limits
from stream_ts.events.values import Name, duration_ms, text

_Shape = Annotated[float, Meta(ge=0.001, le=1e13)]
Prior = tuple[_Shape, _Shape]
Bid = Annotated[float, Meta(ge=1e-12, le=1e12)]
Features = dict[str, Any]

# The values of `learner`. Registering another learner adds its name.
LEARNERS = ["adaptive", "textbook", "contextual"]


class Arm(Struct, forbid_unknown_fields=True, omit_defaults=True, frozen=True):
    """One arm's own settings. `value` is what a win is worth, such as a bid."""

    prior: Prior | None = None
    value: Bid = 1.0
    paused: bool = False
    payload: Any = None
    features: Features | None = None
    url: Annotated[str, Meta(max_length=limits.URL_CHARS)] | None = None

    def __post_init__(self) -> None:
        if (size := len(json.encode(self.payload))) > limits.PAYLOAD_BYTES:
            raise ValueError(f"payload has {size} bytes: the limit is {limits.PAYLOAD_BYTES}")
        if self.url is not None:
            parts = urlsplit(self.url)
            if not (parts.scheme in ("http", "https") and parts.netloc and self.url.isprintable()):
                raise ValueError(f"url must start with http:// or https://, not {self.url!r:.60}")


class Holdout(Struct, forbid_unknown_fields=True, frozen=True):
    """The share of requests that gets one fixed arm, to measure lift against."""

    arm: Name
    share: Annotated[float, Meta(gt=0, lt=1)]


class Settings(Struct, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """How an experiment counts tries and chooses arms.

    A `prior`, `half_life` or `exploration` of None is left to the learner.
    """

    arms: (
        Annotated[list[Name], Meta(min_length=1, max_length=limits.ARMS)]
        | Annotated[dict[str, Arm], Meta(min_length=1, max_length=limits.ARMS)]
    )
    trial: Literal["decision", "impression", "reward"] = "decision"
    choose_on_reward: bool = False
    window: float | str = "10m"
    reward: Literal["binary", "fraction", "amount"] = "binary"
    prior: Prior | None = None
    half_life: float | str | None = None
    floor: Annotated[float, Meta(ge=0, le=1)] = 0.0
    holdout: Holdout | None = None
    exploration: Annotated[float, Meta(ge=0.0001, le=100)] | None = None
    seed: Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)] = 0
    learner: str = "adaptive"
    sticky: bool = False
    goals: Annotated[list[Name], Meta(min_length=1, max_length=limits.GOALS)] | None = None
    winner: Name | None = None

    def __post_init__(self) -> None:
        arms = self.arm_map()
        if len(arms) < len(self.arms):
            repeated = Counter(map(text, self.arms)).most_common(1)[0][0]
            raise ValueError(f"arms names {repeated!r} more than once")
        if not all(0 < len(name) <= limits.NAME_CHARS for name in arms):
            raise ValueError(f"an arm's name must have 1 to {limits.NAME_CHARS} characters")
        if self.choose_on_reward and self.trial != "reward":
            raise ValueError(f'choose_on_reward needs trial = "reward", not "{self.trial}"')
        if self.holdout and text(self.holdout.arm) not in arms:
            raise ValueError(f"holdout arm {self.holdout.arm!r} is not one of the arms")
        if self.learner not in LEARNERS:
            raise ValueError(f"learner must be {' or '.join(LEARNERS)}, not {self.learner!r:.60}")
        if self.winner is not None and arms.get(text(self.winner), Arm(paused=True)).paused:
            raise ValueError(f"winner {self.winner!r} must be one of the arms, and not paused")
        if len(set(self.goal_names())) < len(self.goal_names()):
            raise ValueError("goals names a goal more than once")
        if self.trial == "reward" and (self.sticky or self.goals):
            raise ValueError('sticky and goals need decisions: they do not fit trial = "reward"')
        room = 1 - (self.holdout.share if self.holdout else 0)
        playing = sum(not arm.paused for arm in arms.values())
        if self.floor * playing > room + 1e-9:
            raise ValueError(
                f"floor {self.floor} is more than {playing} arms can each keep: "
                f"set it to {room / playing:.4g} or less"
            )
        self.window_ms()
        self.half_life_ms()

    def arm_map(self) -> dict[str, Arm]:
        """The arms by name, whichever way they were given."""
        if isinstance(self.arms, dict):
            return self.arms
        return dict.fromkeys(map(text, self.arms), Arm())

    def goal_names(self) -> list[str]:
        return list(map(text, self.goals or ()))

    def is_paused(self, arm: str) -> bool:
        return isinstance(self.arms, dict) and self.arms[arm].paused

    def window_ms(self) -> int:
        return duration_ms(self.window, "window")

    def half_life_ms(self) -> int:
        """0 if evidence never fades."""
        return 0 if self.half_life is None else duration_ms(self.half_life, "half_life")
