"""Replies: the headers that each carries, and how an error is told."""

import logging
import re
from typing import Any

from stream_ts.errors import Refused, StreamTsError
from stream_ts.events.codec import encode
from stream_ts.events.settings import Settings
from stream_ts.serving.http.bodies import Problem
from stream_ts.serving.http.wire import Headers, Reply

log = logging.getLogger(__name__)

COMMON: Headers = (
    (
        "Content-Security-Policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'",
    ),
    ("X-Content-Type-Options", "nosniff"),
    ("Referrer-Policy", "no-referrer"),
    ("Cache-Control", "no-store"),
    ("Server", "stream_ts"),
)
PRIVATE: Headers = (*COMMON, ("Cross-Origin-Resource-Policy", "same-origin"))
_JSON: Headers = (*PRIVATE, ("Content-Type", "application/json"))

_FIELDS = {
    "missing_arm": "arm",
    "unknown_arm": "arm",
    "missing_id": "id",
    "bad_value": "value",
    "unknown_goal": "goal",
    "no_eligible_arm": "eligible",
    "unknown_experiment": "experiment",
    "unknown_segment": "segment",
}
# As msgspec names a field, or as a check of the settings does.
_NAMED = (
    re.compile(r"at `\$\.?([^`]+)`$"),
    re.compile(r"field `([^`]+)`"),
    re.compile(rf"\b({'|'.join(Settings.__struct_fields__)})\b"),
)
_STATUSES = {
    "unauthorized": 401,
    "forbidden": 403,
    "prefetch": 403,
    "unknown_experiment": 404,
    "unknown_segment": 404,
    "unknown_route": 404,
    "unknown_link": 404,
    "not_applied": 409,
    "conflict": 412,
    "too_large": 413,
}
_MESSAGE_CHARS = 1000


def reply(body: Any, status: int = 200, *headers: tuple[str, str]) -> Reply:
    return Reply(status, _JSON + headers, encode(body))


def field_of(refusal: Refused) -> str | None:
    field = refusal.field or _FIELDS.get(refusal.reason)
    if field is None and refusal.reason in ("bad_event", "bad_settings"):
        matches = (pattern.search(refusal.message) for pattern in _NAMED)
        field = next((match[1][:_MESSAGE_CHARS] for match in matches if match), None)
    return field


def error_reply(error: BaseException) -> Reply:
    if isinstance(error, Refused):
        problem = Problem(error.message[:_MESSAGE_CHARS], error.reason, field_of(error))
        if error.reason == "unauthorized":
            return reply(problem, 401, ("WWW-Authenticate", "Bearer"))
        return reply(problem, _STATUSES.get(error.reason, 400))
    if isinstance(error, StreamTsError):
        return reply(Problem(str(error), "unavailable"), 503)
    log.error("A request failed.", exc_info=error)
    return reply(Problem("the server failed on this request: see its log", "internal"), 500)
