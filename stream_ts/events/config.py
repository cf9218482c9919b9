"""TOML files of experiments and sources."""

import re
import tomllib
from pathlib import Path
from typing import Any

import msgspec

from stream_ts import limits
from stream_ts.errors import StreamTsError
from stream_ts.events.codec import encode
from stream_ts.events.messages import Experiment
from stream_ts.events.mistakes import first_mistake
from stream_ts.events.settings import Settings
from stream_ts.events.sources import Source

_SECTIONS = ("experiments", "sources")


def _parsed(path: str | Path) -> dict[str, Any]:
    try:
        content = Path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise StreamTsError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeError:
        raise StreamTsError(f"{path} is not UTF-8 text: save it as UTF-8") from None
    try:
        return tomllib.loads(content)
    except (ValueError, RecursionError) as error:
        # The line is shown escaped, since a pasted no-break space or curly quote is hard to see.
        place = re.search(r"\(at line (\d+), column \d+\)$", str(error))
        line = content.split("\n")[int(place[1]) - 1] if place else None
        shown = f": {line!a:.200}" if line else ""
        raise StreamTsError(f"{path} is not valid TOML: {error}{shown}") from None


def _section(path: str | Path, wanted: str) -> dict[str, dict[str, Any]]:
    """One section's tables, by name. Raises unless the whole file is made of such sections."""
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
    return dict(document.get(wanted, {}))


def load_experiments(path: str | Path) -> list[Experiment]:
    """The file's experiments, in order. Raises unless every one is sound, and every source."""
    load_sources(path)
    tables = _section(path, "experiments")
    return [_experiment(f"{path}: [experiments.{name}]", name, tables[name]) for name in tables]


def load_policies(path: str | Path, arms: list[str]) -> list[Experiment]:
    """Settings to try on a log. They may stand at the file's top level, and default to `arms`."""
    document = _parsed(path)
    bare = document and not document.keys() & _SECTIONS
    tables = {"policy": document} if bare else _section(path, "experiments")
    return [_experiment(str(path), name, {"arms": arms} | tables[name]) for name in tables]


def load_sources(path: str | Path) -> dict[str, list[Source]]:
    """The file's sources, by topic."""
    sources: dict[str, list[Source]] = {}
    for name, table in _section(path, "sources").items():
        try:
            source = Source(table)
        except ValueError as error:
            raise StreamTsError(f"{path}: [sources.{name}]: {error}") from None
        sources.setdefault(source.topic, []).append(source)
        if source.format != (first := sources[source.topic][0].format):
            raise StreamTsError(
                f'{path}: [sources.{name}]: format is "{source.format}", but another source reads '
                f'topic {source.topic} as "{first}": give them the same format'
            )
    return sources


def _experiment(where: str, name: str, table: dict[str, Any]) -> Experiment:
    try:
        msgspec.convert(table, Settings)  # An event has fields that a table may not.
        experiment = msgspec.convert({**table, "experiment": name}, Experiment)
    except msgspec.ValidationError as error:
        raise StreamTsError(f"{where}: {first_mistake(table) or error}") from None
    if (size := len(encode(experiment))) > limits.EVENT_BYTES:
        raise StreamTsError(
            f"{where} takes {size} bytes as an event, but the limit is {limits.EVENT_BYTES}: "
            "use fewer arms or shorter names"
        )
    return experiment
