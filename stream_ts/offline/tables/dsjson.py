"""The decision logs of Vowpal Wabbit and Azure Personalizer."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, field

from stream_ts.errors import StreamTsError
from stream_ts.events.values import text
from stream_ts.offline.files import Progress, text_lines

_UNSUPPORTED = {
    "_outcomes": "a multi-slot (CCB or slates) decision",
    "_label_ca": "a continuous action",
}


class _Outcome(Struct):
    taken: bool = field(name="ActionTaken", default=False)


class _Context(Struct):
    actions: list[dict[str, Any]] = field(name="_multi", default_factory=list)


class _Event(Struct):
    cost: float | None = field(name="_label_cost", default=None)
    probability: float | str | None = field(name="_label_probability", default=None)
    action: int | None = field(name="_label_Action", default=None)
    ranking: list[int] = field(name="a", default_factory=list)
    chances: list[float | str | None] = field(name="p", default_factory=list)
    context: _Context = field(name="c", default_factory=_Context)
    outcomes: list[_Outcome] | None = field(name="o", default=None)
    time: str | float | None = field(name="Timestamp", default=None)
    id: str | int | None = field(name="EventId", default=None)
    deferred: bool = field(name="DeferredAction", default=False)
    skipped: bool = field(name="_skipLearn", default=False)
    pdrop: Annotated[float, Meta(ge=0, lt=1)] = 0.0


class Dsjson:
    """`left_out` counts the lines that are no try, by reason, once `rows` has run."""

    roles = ("arm", "reward", "propensity", "time", "id", "candidates", "weight")

    def __init__(self, path: Path) -> None:
        self._path = path
        self.left_out: Counter[str] = Counter()

    def rows(self, progress: Progress) -> Iterator[list[object]]:
        """Each decision's line, then its value for each of `roles`."""
        for line, raw in enumerate(text_lines(self._path, progress), 1):
            if not raw.strip():
                continue
            try:
                fields = msgspec.json.decode(raw, type=dict[str, Any])
                event = msgspec.convert(fields, _Event, strict=False)
                if reason := _why_no_try(fields, event):
                    self.left_out[reason] += 1
                else:
                    yield [line, *_row(event)]
            except (ValueError, msgspec.DecodeError, RecursionError) as error:
                raise StreamTsError(f"line {line} cannot be read as DSJSON: {error}") from None


def _why_no_try(fields: dict[str, Any], event: _Event) -> str | None:
    for key, kind in _UNSUPPORTED.items():
        if key in fields:
            raise ValueError(f"it is {kind} ({key}), and only single choices of arm are supported")
    if "RewardValue" in fields and not event.ranking:
        return "rewards that were joined to no decision"
    if event.skipped or (event.deferred and not any(o.taken for o in event.outcomes or [])):
        return "deferred actions that were never activated (DeferredAction, _skipLearn)"
    return None


def _row(event: _Event) -> list[object]:
    chosen = event.action or next(iter(event.ranking), None)
    if chosen is None or event.cost is None:
        raise ValueError("it needs _label_cost and _label_Action: use the log that has the rewards")
    actions = event.context.actions
    numbers = sorted({chosen, *(event.ranking or range(1, len(actions) + 1))})
    if actions and not 1 <= numbers[0] <= numbers[-1] <= len(actions):
        raise ValueError(f"its actions must be numbered from 1 to {len(actions)}, as in _multi")
    names = {number: _name(actions[number - 1]) if actions else None for number in numbers}
    if None in names.values():
        names = {number: str(number) for number in numbers}
    if len(set(names.values())) < len(names):
        raise ValueError("two of its actions have the same _tag or id")
    chance = event.probability
    if chance is None:
        chance = dict(zip(event.ranking, event.chances, strict=False)).get(chosen)
    candidates = msgspec.json.encode(sorted(map(str, names.values()))).decode()
    weight = 1 / (1 - event.pdrop)
    return [names[chosen], 0.0 - event.cost, chance, event.time, event.id, candidates, weight]


def _name(action: dict[str, Any]) -> str | None:
    """Where Personalizer and the Decision Service put an action's id."""
    identity = action.get("i")
    nested = identity.get("id") if isinstance(identity, dict) else None
    for name in (action.get("_tag"), nested, action.get("_id"), action.get("id")):
        if isinstance(name, str | int | float) and text(name).strip():
            return text(name).strip()
    return None
