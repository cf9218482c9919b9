"""Settings as an editor sees them: merge patches, and what a replacement took away."""

from typing import Any

import msgspec

from stream_ts.errors import Refused
from stream_ts.events.messages import Experiment
from stream_ts.events.mistakes import first_mistake
from stream_ts.events.settings import Settings
from stream_ts.serving.encoding import checked


def experiment_of(name: str, settings: dict[str, Any], **change: Any) -> Experiment:
    """The event for some settings given as JSON. `change` has its author, id or revision."""
    try:
        sound = msgspec.convert(settings, Settings)
    except msgspec.ValidationError as error:
        raise first_mistake(settings) or Refused("bad_event", str(error)) from None
    return checked(Experiment(experiment=name, **msgspec.structs.asdict(sound), **change))[1]


def patched(settings: Settings, patch: dict[str, Any]) -> dict[str, Any]:
    """After a JSON merge patch (RFC 7386). A list of arms is patched as a table of them."""
    unknown = {name: patch[name] for name in patch if name not in Settings.__struct_fields__}
    if unknown:  # Even if null, which would otherwise do nothing without a word.
        raise first_mistake(unknown) or Refused("bad_event", f"{unknown} are not settings")
    given = _given(settings)
    if isinstance(patch.get("arms"), dict):
        given["arms"] = msgspec.to_builtins(settings.arm_map())
    merged: dict[str, Any] = _merged(given, patch)
    return merged


def defaulted(before: Settings, after: Settings) -> dict[str, Any]:
    """The old value of each setting that is back at its default, by paths like `arms.red.url`."""
    kept, arms = _given(after), msgspec.to_builtins(after.arm_map())
    lost = {name: value for name, value in _given(before).items() if name not in kept}
    for arm, own in msgspec.to_builtins(before.arm_map()).items():
        lost |= {f"arms.{arm}.{name}": own[name] for name in own if name not in arms.get(arm, own)}
    return lost


def _given(settings: Settings) -> dict[str, Any]:
    """The settings that differ from their defaults."""
    return {
        field.name: msgspec.to_builtins(value)
        for field in msgspec.structs.fields(Settings)
        if (value := getattr(settings, field.name)) != field.default
    }


def _merged(target: Any, patch: Any) -> Any:
    if not isinstance(patch, dict):
        return patch
    merged = dict(target) if isinstance(target, dict) else {}
    for name, value in patch.items():
        if value is None:
            merged.pop(name, None)
        else:
            merged[name] = _merged(merged.get(name), value)
    return merged
