"""The decision logs of Vowpal Wabbit and Azure Personalizer, read as Vowpal Wabbit's parser does.

That parser puts the label on the action at `_labelIndex` in `_multi`. It passes over a line that is
no object, cannot be parsed, has `_skipLearn`, has no actions, or has a `pdrop` of 1.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, field

from stream_ts.errors import StreamTsError
from stream_ts.events.values import text
from stream_ts.offline.files import Progress, text_lines
from stream_ts.offline.wording import name_lines

_UNSUPPORTED = {
    "_outcomes": "a multi-slot (CCB or slates) decision",
    "_label_ca": "a continuous action",
}
_Object = dict[str, Any]


class _Outcome(Struct):
    taken: bool = field(name="ActionTaken", default=False)


class _Event(Struct):
    cost: float | None = field(name="_label_cost", default=None)
    probability: float | str | None = field(name="_label_probability", default=None)
    action: int | None = field(name="_label_Action", default=None)
    index: Annotated[int, Meta(ge=0)] | None = field(name="_labelIndex", default=None)
    ranking: list[int] = field(name="a", default_factory=list)
    chances: list[float | str | None] = field(name="p", default_factory=list)
    context: _Object = field(name="c", default_factory=dict)
    outcomes: list[_Outcome] | None = field(name="o", default=None)
    time: str | float | None = field(name="Timestamp", default=None)
    id: str | int | None = field(name="EventId", default=None)
    deferred: bool = field(name="DeferredAction", default=False)
    skipped: bool = field(name="_skipLearn", default=False)
    pdrop: Annotated[float, Meta(ge=0, le=1)] = 0.0


class _NoTry(Exception):
    """Why a line is passed over."""


class Dsjson:
    """Its rows have a column for each role, and three that only DSJSON has."""

    def __init__(self, path: Path) -> None:
        self.header = ["arm", "reward", "propensity", "time", "id", "offer", "weight", "context"]
        self._path = path
        self._left_out: dict[str, list[int]] = defaultdict(list)
        self._first_fault = ""

    def rows(self, progress: Progress) -> Iterator[list[Any]]:
        """Each decision's line, then its cells."""
        for line, raw in enumerate(text_lines(self._path, progress), 1):
            try:
                if raw.strip():
                    yield [line, *_row(_decision(raw.strip()))]
            except _NoTry as reason:
                self._left_out[str(reason)].append(line)
            except StreamTsError as error:
                raise StreamTsError(f"line {line} is {error}") from None
            except (ValueError, msgspec.DecodeError, RecursionError) as error:
                self._first_fault = self._first_fault or f"not DSJSON (the first: {error})"
                self._left_out[self._first_fault].append(line)

    def notes(self) -> list[str]:
        """What `rows` left out."""
        return [
            f"left out {name_lines(lines, len(lines))}: {reason}"
            for reason, lines in self._left_out.items()
        ]


def _decision(raw: str) -> _Event:
    if not raw.startswith("{"):
        raise _NoTry("no JSON object")
    fields = msgspec.json.decode(raw, type=_Object)
    for key, kind in _UNSUPPORTED.items():
        if key in fields:
            raise StreamTsError(f"{kind} ({key}), and only single choices of arm are supported")
    event = msgspec.convert(fields, _Event, strict=False)
    if not event.ranking and ("a" in fields or not event.context.get("_multi")):
        raise _NoTry("no actions, as in a reward that was joined to no decision")
    if event.skipped or (event.deferred and not any(o.taken for o in event.outcomes or [])):
        raise _NoTry("deferred actions that were never activated (DeferredAction, _skipLearn)")
    if event.pdrop == 1:
        raise _NoTry("a pdrop of 1")
    if event.cost is None:
        raise _NoTry("no _label_cost, so the reward is not known")
    return event


def _row(event: _Event) -> list[Any]:
    actions = msgspec.convert(event.context.get("_multi", []), list[_Object])
    first = 0 if 0 in event.ranking or event.action == 0 else 1
    if event.index is not None:
        chosen = event.index + first
    elif event.action is not None or event.ranking:
        chosen = event.ranking[0] if event.action is None else event.action
    else:
        raise ValueError("it has neither _labelIndex nor _label_Action")
    numbers = sorted({chosen, *(event.ranking or range(first, first + len(actions)))})
    if actions and not first <= numbers[0] <= numbers[-1] < first + len(actions):
        raise ValueError(f"it names an action that is not among the {len(actions)} in _multi")
    offered = {number: actions[number - first] if actions else {} for number in numbers}
    names = _names(offered)
    chance = event.probability
    if chance is None:
        chance = dict(zip(event.ranking, event.chances, strict=False)).get(chosen)
    own = {names[number]: _features(action) for number, action in offered.items()}
    context = {
        "features": _features(event.context),
        "candidates": {name: {"features": found} for name, found in own.items() if found},
    }
    offer, seen = (msgspec.json.encode(one).decode() for one in (sorted(own), context))
    reward, weight = 0.0 - (event.cost or 0), 1 / (1 - event.pdrop)
    return [names[chosen], reward, chance, event.time, event.id, offer, weight, seen]


def _names(actions: dict[int, _Object]) -> dict[int, str]:
    """Actions go by their ids if all have one. A second "tea" in one decision is "tea#2"."""
    ids = {number: _id(action) for number, action in actions.items()}
    if not all(ids.values()):
        return {number: str(number) for number in actions}
    seen, names = Counter[str](), {}
    for number, name in ids.items():
        seen[name] += 1
        names[number] = name if seen[name] == 1 else f"{name}#{seen[name]}"
    return names


def _id(action: _Object) -> str:
    """Where Personalizer and the Decision Service put an action's id."""
    identity = action.get("i")
    nested = identity.get("id") if isinstance(identity, dict) else None
    for name in (action.get("_tag"), nested, action.get("_id"), action.get("id")):
        if isinstance(name, str | int | float) and text(name).strip():
            return text(name).strip()
    return ""


def _features(namespace: _Object) -> _Object:
    """Of the keys that start with "_", only `_text` holds features: its words."""
    found: _Object = {}
    for name, value in namespace.items():
        if name == "_text" and isinstance(value, str):
            found["text"] = value.split()
        elif name.startswith("_"):
            continue
        elif isinstance(value, list) and any(isinstance(one, dict) for one in value):
            parts = (_features(one) for one in value if isinstance(one, dict))
            found[name] = {key: one for part in parts for key, one in part.items()}
        else:
            found[name] = _features(value) if isinstance(value, dict) else value
    return found
