"""Events as version 1 of the counting rules read them, so that stored logs count as they did.

Fields that came later were then a user's own, or refused. They follow `ts` in every type.
"""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, structs

from stream_ts import limits
from stream_ts.events import messages
from stream_ts.events.messages import Adjust, Event, Experiment
from stream_ts.events.settings import Arm, Prior
from stream_ts.events.values import Name

_ARMS = Meta(min_length=1, max_length=limits.ARMS)


def _until(kind: type[msgspec.Struct], last: str, **types: Any) -> Any:
    """A type with the fields of `kind` up to `last`. Those named have another type, or none."""
    fields = []
    for field in structs.fields(kind):
        if (annotation := types.get(field.name, field.type)) is not None:
            fields.append((field.name, annotation, field.default))
        if field.name == last:
            break
    config = kind.__struct_config__
    return msgspec.defstruct(
        kind.__name__,
        fields,
        tag_field=config.tag_field,
        tag=config.tag,
        forbid_unknown_fields=config.forbid_unknown_fields,
        kw_only=True,
        gc=False,
    )


_Arm = _until(Arm, "paused")
_Change = _until(messages.Change, "evidence")
_Adjust = _until(Adjust, "ts", changes=list[_Change])  # type: ignore[valid-type]
_Experiment = _until(
    Experiment,
    "ts",
    arms=Annotated[list[Name], _ARMS] | Annotated[dict[str, _Arm], _ARMS],  # type: ignore[valid-type]
    prior=Prior,
    exploration=Annotated[float, Meta(ge=0.0001, le=100)],
    **dict.fromkeys(("learner", "sticky", "goals", "winner")),
)
_TRAFFIC = {
    _until(kind, "ts"): kind for kind in (*messages.Traffic.__args__, messages.Tick, messages.Rules)
}
_kinds: Any = _Adjust | _Experiment
for _kind in _TRAFFIC:
    _kinds |= _kind
_decode = msgspec.json.Decoder(_kinds).decode


def decode(raw: bytes) -> Event:
    """Raises as msgspec does."""
    old = _decode(raw)
    event: Event
    if kind := _TRAFFIC.get(type(old)):
        event = kind(*structs.astuple(old))
    elif isinstance(old, _Adjust):
        event = msgspec.json.decode(raw, type=Adjust)
    else:
        event = experiment = msgspec.json.decode(raw, type=Experiment)
        # These were the defaults, so they count as not set.
        experiment.prior = None if experiment.prior == (1, 1) else experiment.prior
        experiment.exploration = None if experiment.exploration == 1 else experiment.exploration
    return event
