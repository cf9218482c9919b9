"""Which column of a table holds what."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from stream_ts.errors import StreamTsError
from stream_ts.offline.wording import listed

# A role's own name wins over the others, which are equals.
USUAL_NAMES = {
    "arm": "arm arm_id action action_id item item_id variant variation ad ad_id creative_id",
    "reward": "reward click clicked is_click conversion converted outcome revenue",
    "propensity": "propensity propensity_score pscore probability prob action_prob",
    "time": "timestamp time ts datetime date event_time created_at",
    "position": "position pos slot",
    "segment": "segment",
    "id": "id request_id decision_id event_id impression_id",
    "experiment": "experiment experiment_id",
}
# What spreadsheets put in the first cell of a row of sums.
TOTALS = {"total", "totals", "grand total", "sum"}
_REQUIRED = ("arm", "reward")


@dataclass(frozen=True)
class Columns:
    """What the user said of a table. A column left as None is sought; one named "" is not used."""

    arm: str | None = None
    reward: str | None = None
    propensity: str | None = None
    time: str | None = None
    position: str | None = None
    segment: str | None = None
    id: str | None = None
    experiment: str | None = None
    day_first: bool | None = None
    decimal: Literal["point", "comma"] | None = None
    empty_reward: float | None = None

    def matches(self, role: str, header: Sequence[str]) -> list[int]:
        """The columns that could hold `role`."""
        given = getattr(self, role)
        if given == "":
            return []
        if given in header:
            return [at for at, name in enumerate(header) if name == given]
        keys = list(map(_key, header))
        usual = list(map(_key, USUAL_NAMES[role].split() if given is None else [given]))
        wanted = usual[:1] if usual[0] in keys else usual
        return [at for at, key in enumerate(keys) if key in wanted]

    def locate(self, header: Sequence[str]) -> dict[str, list[int]]:
        """The column of each role that has one. A time may take two: its date and its clock."""
        named = {
            at for role in USUAL_NAMES if getattr(self, role) for at in self.matches(role, header)
        }
        located = {}
        for role in USUAL_NAMES:
            given = getattr(self, role)
            found = [at for at in self.matches(role, header) if given or at not in named]
            names = [header[at] for at in found]
            if sorted(map(_key, names)) == ["date", "time"]:
                located[role] = sorted(found, key=lambda at: _key(header[at]))
            elif len(found) > 1:
                raise StreamTsError(
                    f"the columns {listed(names)} could each be the {role}: "
                    f"name one with {option(role)}"
                )
            elif found:
                located[role] = found
            elif given or role in _REQUIRED:
                sought = repr(given) if given else f"for the {role}"
                raise StreamTsError(
                    f"there is no column {sought}: the header has {listed(header, 20)}. "
                    f"Name the right one with {option(role)}"
                )
        return located


def counts_impressions(header: Sequence[str]) -> bool:
    """Whether the table has a column that a table of sums for each arm would."""
    return any(_key(name) in ("impressions", "views", "visitors") for name in header)


def option(role: str) -> str:
    """Plain --experiment and --segment pick one by its name, as they do in `status`."""
    return f"--{role}-column" if role in ("experiment", "segment") else f"--{role}"


def _key(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold()) or name
