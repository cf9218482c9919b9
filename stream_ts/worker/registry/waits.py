"""Fetches the schemas that inputs wait for, while the worker goes on with its other inputs."""

import asyncio
import logging
import time
from collections.abc import Callable

from stream_ts.worker.inputs import Input
from stream_ts.worker.registry.schemas import Schemas

_RETRY_S = 1
_REMIND_S = 30

log = logging.getLogger(__name__)


class SchemaWaits:
    """`resume` is called when an input may be read again. `trouble` says why one may not yet."""

    def __init__(self, resume: Callable[[], None]) -> None:
        self.trouble: str | None = None
        self._resume = resume
        self._waits: asyncio.Queue[tuple[Input, Schemas, set[bytes]]] = asyncio.Queue()
        self._remind_at = 0.0

    def add(self, reader: Input, schemas: Schemas, frames: set[bytes]) -> None:
        reader.awaits_schemas = True
        self._waits.put_nowait((reader, schemas, frames))

    async def run(self) -> None:
        while True:
            reader, schemas, frames = await self._waits.get()
            try:
                await asyncio.to_thread(schemas.fetch, schemas.lacking(frames))
            except Exception as error:  # Whatever went wrong, the records are not at fault.
                self._report(f"{reader.tp} waits for the Schema Registry at {schemas.url}", error)
                self._waits.put_nowait((reader, schemas, frames))
                await asyncio.sleep(_RETRY_S)
                continue
            reader.awaits_schemas = False
            self._resume()
            if self.trouble and self._waits.empty():
                log.info("the Schema Registry has answered")
                self.trouble, self._remind_at = None, 0.0

    def _report(self, what: str, error: Exception) -> None:
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            remedy = "give its authority with --schema-registry-ca"
        elif getattr(error, "http_status_code", None) in (401, 403):
            remedy = "check --schema-registry-username and its password"
        else:
            remedy = "check --schema-registry, and that it is running"
        self.trouble = f"{what} ({type(error).__name__}: {error!s:.200}): {remedy}"
        if time.monotonic() > self._remind_at:
            self._remind_at = time.monotonic() + _REMIND_S
            log.warning("%s", self.trouble)
