"""The options that say where a Schema Registry is."""

import os
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from stream_ts.cli.options import FILE
from stream_ts.kafka.security import secret
from stream_ts.worker.registry.schemas import Registry

_OPTIONS = {
    "": ("URL", str, "For sources in Avro or Protobuf. One or more, with commas."),
    "-username": ("NAME", str, "The registry's user, or API key."),
    "-password-file": ("FILE", FILE, "Its password; or set STREAM_TS_SCHEMA_REGISTRY_PASSWORD."),
    "-ca": ("FILE", FILE, "Trust this PEM authority for the registry."),
    "-cert": ("FILE", FILE, "This worker's PEM certificate, for mutual TLS with the registry."),
    "-key": ("FILE", FILE, "Its key, unless the certificate's file holds it."),
}


def registry_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """Adds --schema-registry and its companions, and passes them as `registry`, or None."""

    @wraps(function)
    def command(**options: Any) -> Any:
        url, username, file, *tls = (
            options.pop(f"schema_registry{name.replace('-', '_')}") for name in _OPTIONS
        )
        registry = url and Registry(url, username, _password(file), *tls)
        return function(registry=registry, **options)

    decorated: Callable[..., Any] = command
    for name, (metavar, kind, text) in reversed(_OPTIONS.items()):
        option = click.option(f"--schema-registry{name}", metavar=metavar, type=kind, help=text)
        decorated = option(decorated)
    return decorated


def _password(file: Path | None) -> str | None:
    given = {"STREAM_TS_SCHEMA_REGISTRY_PASSWORD_FILE": str(file)} if file else {}
    return secret(os.environ | given, "SCHEMA_REGISTRY_PASSWORD")
