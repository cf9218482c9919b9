"""TOML files of experiments and sources."""

import tomllib
from pathlib import Path
from typing import Any

import msgspec

from stream_ts import limits
from stream_ts.errors import StreamTsError
from stream_ts.events.codec import encode
from stream_ts.events.messages import Experiment
from stream_ts.events.settings import Settings
from stream_ts.events.sources import Source

_SECTIONS = ("experiments", "sources")


def _parsed(path: str | Path) -> dict[str, Any]:
    try:
        return tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise StreamTsError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeError:
        raise StreamTsError(f"{path} is not UTF-8 text: save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise StreamTsError(f"{path} is not valid TOML: {error}") from None


def read_toml(path: str | Path) -> dict[str, Any]:
    """The file's sections, each a table of named tables."""
    document = _parsed(path)
    for section, tables in document.items():
        if section not in _SECTIONS:
            raise StreamTsError(
                f"{path} has {section!r} at its top level: expected only [experiments.NAME] "
                "and [sources.NAME] tables"
            )
        if not isinstance(tables, dict) or not all(isinstance(t, dict) for t in tables.values()):
            raise StreamTsError(
                f"{path}: each of the {section} needs a named table of its own, "
                f"headed [{section}.NAME]"
            )
    return document


def load_experiments(path: str | Path) -> list[Experiment]:
    """The file's experiments, in order. Raises unless every one is sound."""
    tables = read_toml(path).get("experiments", {})
    return [_experiment(f"{path}: [experiments.{name}]", name, tables[name]) for name in tables]


def load_policies(path: str | Path, arms: list[str]) -> list[Experiment]:
    """Settings to try on a log. They may stand at the file's top level, and default to `arms`."""
    document = _parsed(path)
    bare = document and not document.keys() & _SECTIONS
    tables = {"policy": document} if bare else read_toml(path).get("experiments", {})
    return [_experiment(str(path), name, {"arms": arms} | tables[name]) for name in tables]


def load_sources(path: str | Path) -> dict[str, list[Source]]:
    """The file's sources, by topic."""
    sources: dict[str, list[Source]] = {}
    for name, table in read_toml(path).get("sources", {}).items():
        try:
            source = msgspec.convert(table, Source)
        except msgspec.ValidationError as error:
            raise StreamTsError(f"{path}: [sources.{name}]: {error}") from None
        sources.setdefault(source.topic, []).append(source)
    return sources


def _experiment(where: str, name: str, table: dict[str, Any]) -> Experiment:
    if unknown := [key for key in table if key not in Settings.__struct_fields__]:
        raise StreamTsError(
            f"{where} has no setting {unknown[0]!r}: "
            f"the settings are {', '.join(Settings.__struct_fields__)}"
        )
    try:
        experiment = msgspec.convert({**table, "experiment": name}, Experiment)
    except msgspec.ValidationError as error:
        raise StreamTsError(f"{where}: {error}") from None
    if (size := len(encode(experiment))) > limits.EVENT_BYTES:
        raise StreamTsError(
            f"{where} takes {size} bytes as an event, but the limit is {limits.EVENT_BYTES}: "
            "use fewer arms or shorter names"
        )
    return experiment
