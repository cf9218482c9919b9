"""Signed links, by which a browser or a mail reader reports for itself, with no token."""

import base64
import hmac
import time
from typing import Literal
from urllib.parse import urlsplit

import msgspec

from stream_ts.errors import Refused, StreamTsError
from stream_ts.events.values import text
from stream_ts.model.model import Model
from stream_ts.serving.choice import Choice, Links
from stream_ts.serving.tokens import check_secret

SECRET = "STREAM_TS_LINK_SECRET"
PREFIX = "/l/"
Kind = Literal["impression", "click"]
_SIGNATURE_BYTES = 18


class Signed(msgspec.Struct, array_like=True, gc=False):
    """What a link says. Anyone who holds the link can read it, so it never has the user."""

    version: Literal[1]
    experiment: str
    id: str
    arm: str
    expires_ms: int
    segment: str | None


class Signer:
    """`url` is where visitors reach a server. A link holds only for the install `name`."""

    def __init__(self, secret: str, url: str | None, name: str) -> None:
        parts = urlsplit(url or "")
        if not url or parts.scheme not in ("http", "https") or not parts.netloc or "?" in url:
            raise StreamTsError(
                f"with {SECRET}, STREAM_TS_LINK_URL must say where visitors reach the server, "
                f"such as https://links.example.com, not {url!r}"
            )
        self._key = hmac.digest(check_secret(SECRET, secret).encode(), name.encode(), "sha256")
        self._start = url.rstrip("/") + PREFIX

    def links(self, model: Model, choice: Choice, arm: str) -> Links:
        settings = model.settings
        expires_ms = round(time.time() * 1000) + settings.window_ms()
        # Elsewhere a reward finds its segment by its id.
        segment = text(choice.segment) if choice.segment and settings.trial == "reward" else None
        signed = Signed(1, model.name, text(choice.id), arm, expires_ms, segment)
        words = _spelled(msgspec.msgpack.encode(signed))
        return Links(*(self._link(f"{kind}/{words}") for kind in ("impression", "click")))

    def read(self, kind: Kind, token: str) -> Signed:
        """Raises `Refused` unless `links` made this very token. It may have expired."""
        words, _, given = token.partition(".")
        if not (token.isascii() and hmac.compare_digest(given, self._signature(f"{kind}/{words}"))):
            raise Refused("unknown_link", "this link is incomplete, or was not made here")
        return msgspec.msgpack.decode(base64.urlsafe_b64decode(words + "=="), type=Signed)

    def _link(self, path: str) -> str:
        return f"{self._start}{path}.{self._signature(path)}"

    def _signature(self, path: str) -> str:
        return _spelled(hmac.digest(self._key, path.encode(), "sha256")[:_SIGNATURE_BYTES])


def _spelled(raw: bytes) -> str:
    return base64.urlsafe_b64encode(raw).decode().rstrip("=")
