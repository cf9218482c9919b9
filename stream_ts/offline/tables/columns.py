"""What the user says of a table's columns."""

from dataclasses import dataclass
from typing import Literal

# Each role, and what its column holds.
ROLES = {
    "arm": "the arm",
    "reward": "the reward, or a sum or mean of rewards",
    "tries": "how many tries a row sums up",
    "count": "how many tries each had the row's reward",
    "losses": "how many of a row's tries were lost",
    "wins": "how many wins a sum of amounts came from",
    "propensity": "the chance with which the arm was shown",
    "time": "the time",
    "position": "the position in a slate",
    "segment": "the segment",
    "id": "the try's id",
    "experiment": "the experiment",
}


@dataclass(frozen=True)
class Columns:
    """A role left as None is sought, and one named "" is not used. "A+B" joins two columns.

    `features` and `ignore` hold names, or patterns such as "user_*".
    """

    arm: str | None = None
    reward: str | None = None
    tries: str | None = None
    count: str | None = None
    losses: str | None = None
    wins: str | None = None
    propensity: str | None = None
    time: str | None = None
    position: str | None = None
    segment: str | None = None
    id: str | None = None
    experiment: str | None = None
    features: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    wide: bool = False
    day_first: bool | None = None
    decimal: Literal["point", "comma"] | None = None
    empty_reward: float | None = None

    def given(self) -> dict[str, str]:
        return {role: name for role in ROLES if (name := getattr(self, role)) is not None}


def option(role: str) -> str:
    """Plain --experiment and --segment pick one by its name, as they do in `status`."""
    return f"--{role}-column" if role in ("experiment", "segment") else f"--{role}"
