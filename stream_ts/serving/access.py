"""Who may call the HTTP server: tokens, and checks that keep other sites' pages out."""

import hmac
import ipaddress
import re
from contextlib import suppress
from dataclasses import dataclass, field

from aiohttp import web

from stream_ts.errors import Refused, StreamTsError

_TOKEN = re.compile(r"[!-~]{16,}")
_PORT = re.compile(r":\d*$")
_MAKE_ONE = "`openssl rand -hex 32` makes one"

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
    "Server": "stream_ts",
}


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    return host.lower() == "localhost"


@dataclass(frozen=True)
class Access:
    """`host` is the address that the server listens on."""

    host: str
    token: str | None = field(default=None, repr=False)
    admin_token: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        for name, token in (("TOKEN", self.token), ("ADMIN_TOKEN", self.admin_token)):
            if token is not None and not _TOKEN.fullmatch(token):
                raise StreamTsError(
                    f"STREAM_TS_{name} must be 16 or more ASCII characters, without spaces: "
                    + _MAKE_ONE
                )
        if not self.token and not is_loopback(self.host):
            raise StreamTsError(
                f"--host {self.host!r} is not loopback, so it needs a token: set STREAM_TS_TOKEN "
                f"or --token-file ({_MAKE_ONE})"
            )
        if self.token and self.token == self.admin_token:
            raise StreamTsError(
                "STREAM_TS_ADMIN_TOKEN must differ from STREAM_TS_TOKEN, or every caller could "
                f"change experiments: {_MAKE_ONE}"
            )

    def check(self, request: web.Request) -> None:
        """Raises `Refused` unless the request may go on."""
        self._check_site(request)
        if request.method == "PUT" and (self.token or self.admin_token):
            self._check_admin(request)
        elif (
            self.token
            and request.path.startswith("/v1/")
            and not (_bears(request, self.token) or _bears(request, self.admin_token))
        ):
            raise Refused("unauthorized", "send the header Authorization: Bearer <STREAM_TS_TOKEN>")

    def _check_admin(self, request: web.Request) -> None:
        if not self.admin_token:
            raise Refused(
                "forbidden",
                "this server cannot change experiments: start it with STREAM_TS_ADMIN_TOKEN, "
                "or use `stream-ts apply`",
            )
        if not _bears(request, self.admin_token):
            raise Refused(
                "forbidden" if _bears(request, self.token) else "unauthorized",
                "to change an experiment, send Authorization: Bearer <STREAM_TS_ADMIN_TOKEN>",
            )

    def _check_site(self, request: web.Request) -> None:
        headers = request.headers
        host = headers.get("Host", "localhost")
        # A page whose own name has been pointed at 127.0.0.1 passes for the same origin.
        if not self.token and not is_loopback(_PORT.sub("", host)):
            raise Refused(
                "forbidden",
                f"without a token, Host must be localhost or a loopback address, not {host!r}: "
                "set STREAM_TS_TOKEN to serve under another name",
            )
        origin = headers.get("Origin")
        foreign = headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin") or (
            origin is not None and origin.partition("://")[2] != host
        )
        follows_link = request.path == "/" and headers.get("Sec-Fetch-Dest") == "document"
        if foreign and not follows_link:
            raise Refused("forbidden", "a page from another origin may not use this server")


def _bears(request: web.Request, token: str | None) -> bool:
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    sound = token is not None and scheme.lower() == "bearer" and given.isascii()
    return sound and hmac.compare_digest(given.strip(), token or "")
