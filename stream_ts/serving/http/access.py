"""Who may call the HTTP server: tokens, and checks that keep other sites' pages out."""

import hmac
import ipaddress
import re
from contextlib import suppress
from functools import lru_cache
from typing import Any, Literal

from stream_ts import limits
from stream_ts.errors import Refused, StreamTsError
from stream_ts.serving.http.wire import Call
from stream_ts.serving.tokens import MAKE_ONE, check_secret

Role = Literal["anyone", "caller", "admin"]
_PORT = re.compile(r":\d*$")


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    return host.lower() == "localhost"


@lru_cache(maxsize=16)
def _names_loopback(host_header: str) -> bool:
    return is_loopback(_PORT.sub("", host_header))


def _authors(admin_tokens: str) -> dict[str, str]:
    """Each token's name, from lines of `NAME TOKEN`, or of a token alone."""
    authors: dict[str, str] = {}
    for line in filter(str.strip, admin_tokens.splitlines()):
        *words, token = line.split()
        check_secret("STREAM_TS_ADMIN_TOKEN", token)
        if token in authors:
            raise StreamTsError(f"STREAM_TS_ADMIN_TOKEN has one token twice: {MAKE_ONE}")
        authors[token] = " ".join(words)[: limits.NAME_CHARS] or "admin"
    return authors


class Access:
    """`host` is the address that the server listens on."""

    def __init__(self, host: str, token: str | None = None, admin_tokens: str | None = None):
        self.host = host
        self._token = token and check_secret("STREAM_TS_TOKEN", token)
        self._authors = _authors(admin_tokens or "")
        if not token and not is_loopback(host):
            raise StreamTsError(
                f"--host {host!r} is not loopback, so it needs a token: set STREAM_TS_TOKEN "
                f"or --token-file ({MAKE_ONE})"
            )
        if token in self._authors:
            raise StreamTsError(
                "STREAM_TS_ADMIN_TOKEN must differ from STREAM_TS_TOKEN, or every caller could "
                f"change experiments: {MAKE_ONE}"
            )

    def check_role(self, call: Call, role: Role) -> None:
        """Raises `Refused` unless the call bears a token that is enough, or none is needed."""
        if role == "admin":
            self._check_admin(call)
        elif role == "caller" and self._token and not (self._is_caller(call) or self.author(call)):
            raise Refused("unauthorized", "send the header Authorization: Bearer <STREAM_TS_TOKEN>")

    def check_site(self, call: Call) -> None:
        """Raises `Refused` if the call may come from another site's page."""
        headers = call.headers
        host = headers.get("host", "localhost")
        # A page whose own name has been pointed at 127.0.0.1 passes for the same origin.
        if not self._token and not _names_loopback(host):
            raise Refused(
                "forbidden",
                f"without a token, Host must be localhost or a loopback address, not {host!r}: "
                "set STREAM_TS_TOKEN to serve under another name",
            )
        origin = headers.get("origin")
        foreign = headers.get("sec-fetch-site", "none") not in ("none", "same-origin") or (
            origin is not None and origin.partition("://")[2] != host
        )
        if foreign and not (call.path == "/" and headers.get("sec-fetch-dest") == "document"):
            raise Refused("forbidden", "a page from another origin may not use this server")

    def author(self, call: Call) -> str | None:
        """The name of the admin token that the call bears."""
        given = _bearer(call)
        named = (name for token, name in self._authors.items() if hmac.compare_digest(given, token))
        return next(named, None)

    def describe(self, call: Call) -> dict[str, Any]:
        """What this call may do, so that the console can say why it shows no controls."""
        return {
            "admin": self._is_admin(call),
            "admin_token": bool(self._authors),
            "token": bool(self._token),
            "author": self.author(call),
        }

    def _is_caller(self, call: Call) -> bool:
        return bool(self._token and hmac.compare_digest(_bearer(call), self._token))

    def _is_admin(self, call: Call) -> bool:
        return not (self._token or self._authors) or self.author(call) is not None

    def _check_admin(self, call: Call) -> None:
        if self._is_admin(call):
            return
        if not self._authors:
            raise Refused(
                "forbidden",
                "this server cannot change experiments: start it with STREAM_TS_ADMIN_TOKEN, "
                "or use `stream-ts apply`",
            )
        raise Refused(
            "forbidden" if self._is_caller(call) else "unauthorized",
            "to change an experiment, send Authorization: Bearer <STREAM_TS_ADMIN_TOKEN>",
        )


def _bearer(call: Call) -> str:
    scheme, _, given = call.headers.get("authorization", "").partition(" ")
    return given.strip() if scheme.lower() == "bearer" and given.isascii() else ""
