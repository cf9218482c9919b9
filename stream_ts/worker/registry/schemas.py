"""The schemas that a worker has fetched, and the decoding of records by them."""

import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from stream_ts.errors import Refused, StreamTsError
from stream_ts.events.translation import FRAME_BYTES, Decode, is_framed, schema_id

_NO_SUCH_SCHEMA = 40403
# One of a registry's servers may hear of a new schema a moment after another.
_SECOND_TRY_S = 1
_REFUSAL_KEPT_S = 60
_TIMEOUT_S = 5
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


@dataclass(frozen=True)
class Registry:
    """Where a Schema Registry is, and how to log in. `url` may be several, with commas."""

    url: str
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    ca: Path | None = None
    cert: Path | None = None
    key: Path | None = None

    def __post_init__(self) -> None:
        if "@" in self.url:
            raise StreamTsError(
                "--schema-registry must not hold a password, which logs would show: give "
                "--schema-registry-username and STREAM_TS_SCHEMA_REGISTRY_PASSWORD"
            )
        if (self.username is None) != (self.password is None):
            raise StreamTsError(
                "--schema-registry-username and STREAM_TS_SCHEMA_REGISTRY_PASSWORD (or "
                "--schema-registry-password-file) go together: set both"
            )
        for url in map(urlsplit, map(str.strip, self.url.split(","))):
            if url.scheme not in ("http", "https") or not url.netloc:
                raise StreamTsError(
                    f"--schema-registry must be an http:// or https:// address, not {self.url!r}"
                )
            if self.password and url.scheme == "http" and url.hostname not in _LOOPBACK:
                raise StreamTsError(
                    f"{self.url} would get the registry's password in the clear: use https://"
                )

    def client(self) -> Any:
        from confluent_kafka.schema_registry import SchemaRegistryClient  # Slow to import.

        settings = {
            "basic.auth.user.info": self.username and f"{self.username}:{self.password}",
            "ssl.ca.location": self.ca,
            "ssl.certificate.location": self.cert,
            "ssl.key.location": self.key,
        }
        given = {name: str(value) for name, value in settings.items() if value}
        try:
            return SchemaRegistryClient(
                {"url": self.url, "timeout": _TIMEOUT_S, "max.retries": 0, **given}
            )
        except (OSError, ValueError) as error:
            raise StreamTsError(
                f"cannot load the registry's TLS files ({error}): --schema-registry-ca, -cert and "
                "-key take PEM files, and a key needs its certificate"
            ) from None


class Schemas:
    """Decodes records of one format. `fetch` what is `lacking` first."""

    def __init__(self, registry: Registry, format: str) -> None:
        self.url, self._format = registry.url, format
        self._client = registry.client()
        self._library = import_module(f"{__package__}.{format}")
        # By the bytes that a record starts with.
        self._decoders: dict[bytes, Decode] = {}
        self._refused_at: dict[bytes, float] = {}

    def lacking(self, raws: Iterable[bytes | None]) -> set[bytes]:
        """The frames of these records that name a schema not fetched yet."""
        if self._refused_at:
            self._forget_refusals()
        frames = {raw[:FRAME_BYTES] for raw in raws if raw}
        return {frame for frame in frames if frame not in self._decoders and is_framed(frame)}

    def fetch(self, frames: Collection[bytes]) -> None:
        """Blocks. Raises unless the registry gives each schema, or says that there is none."""
        if unknown := [frame for frame in frames if not self._fetch(frame)]:
            time.sleep(_SECOND_TRY_S)
        for frame in unknown:
            if not self._fetch(frame):
                self._refuse(frame, f"{self.url} has no schema {schema_id(frame)}")

    def decode(self, raw: bytes) -> Any:
        if (decode := self._decoders.get(raw[:FRAME_BYTES])) is None:
            raise Refused(
                "bad_record",
                f"expected {self._format} after a zero byte and a schema's id, as a Schema "
                f"Registry's serializer writes it, but the record starts with {raw[:8]!r}",
            )
        return decode(raw)

    def _fetch(self, frame: bytes) -> bool:
        try:
            schema = self._client.get_schema(schema_id(frame), fmt=self._library.SCHEMA_FORMAT)
        except Exception as error:
            if getattr(error, "error_code", None) == _NO_SUCH_SCHEMA:
                return False
            raise
        if (found := (schema.schema_type or "avro").lower()) == self._format:
            self._decoders[frame] = self._library.decoder(self._client, schema)
        else:
            self._refuse(
                frame,
                f"schema {schema_id(frame)} is {found}, but the source's format is "
                f'{self._format}: give it format = "{found}"',
            )
        return True

    def _refuse(self, frame: bytes, message: str) -> None:
        self._decoders[frame] = partial(_raise, message)
        self._refused_at[frame] = time.monotonic()

    def _forget_refusals(self) -> None:
        for frame, refused_at in list(self._refused_at.items()):
            if time.monotonic() > refused_at + _REFUSAL_KEPT_S:
                del self._refused_at[frame], self._decoders[frame]


def _raise(message: str, _: bytes) -> None:
    raise Refused("bad_record", message)
