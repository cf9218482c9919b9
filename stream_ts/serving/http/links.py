"""The routes of signed links. Any page may use them, and they never wait for Kafka."""

import base64
import logging
import string
import time
from urllib.parse import quote

from stream_ts.errors import Refused, StreamTsError
from stream_ts.events.messages import Impression, Reward
from stream_ts.model.model import Model
from stream_ts.serving.decider import Decider
from stream_ts.serving.http.replies import COMMON
from stream_ts.serving.http.wire import Call, Headers, Reply
from stream_ts.serving.reporter import Reporter
from stream_ts.serving.signing import SECRET, Kind, Signed, Signer

log = logging.getLogger(__name__)

_PUBLIC: Headers = (
    *COMMON,
    ("Cross-Origin-Resource-Policy", "cross-origin"),
    ("Access-Control-Allow-Origin", "*"),
    ("X-Robots-Tag", "noindex, nofollow"),
)
_PIXEL = Reply(
    200,
    (*_PUBLIC, ("Content-Type", "image/gif")),
    base64.b64decode("R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7"),
)
_NOTHING = Reply(204, _PUBLIC)
_PURPOSES = ("sec-purpose", "purpose", "x-purpose", "x-moz")
_WARN_EVERY_S = 10


class LinkRoutes:
    def __init__(self, decider: Decider, reporter: Reporter, signer: Signer | None) -> None:
        self._decider, self._reporter, self._signer = decider, reporter, signer
        self._lost, self._warn_at = 0, 0.0

    def shown(self, call: Call) -> Reply:
        signed = self._read("impression", call)
        self._count(call, signed, Impression(signed.experiment, signed.id, signed.arm))
        return _NOTHING if call.method == "POST" else _PIXEL

    def clicked(self, call: Call) -> Reply:
        """A link that has expired counts nothing, but its visitor is still sent on."""
        signed = self._read("click", call)
        model = self._decider.model(signed.experiment)
        if reward := _reward(model, signed):
            self._count(call, signed, reward)
        arms = model.settings.arms
        if not (isinstance(arms, dict) and signed.arm in arms and (url := arms[signed.arm].url)):
            return _NOTHING
        location = ("Location", quote(url, safe=string.punctuation))
        return _NOTHING if call.method == "POST" else Reply(302, (*_PUBLIC, location))

    def _read(self, kind: Kind, call: Call) -> Signed:
        if self._signer is None:
            raise Refused("unknown_link", f"this server was started without {SECRET}")
        signed = self._signer.read(kind, call.name)
        purposes = " ".join(call.headers.get(name, "") for name in _PURPOSES).lower()
        if "prefetch" in purposes or "preview" in purposes:
            # A browser would keep a redirect, and so never tell us of the real click.
            raise Refused("prefetch", "this link counts a visit, so it cannot be fetched ahead")
        return signed

    def _count(self, call: Call, signed: Signed, event: Impression | Reward) -> None:
        if call.method == "HEAD" or time.time() * 1000 > signed.expires_ms:
            return
        try:
            if isinstance(event, Reward):
                self._reporter.reward(event)
            else:
                self._reporter.impression(event)
        except StreamTsError as error:  # It is not the visitor's trouble.
            self._lost += 1
            if time.monotonic() > self._warn_at:
                self._warn_at = time.monotonic() + _WARN_EVERY_S
                log.error("A link was not counted (%s): %d so far.", error, self._lost)


def _reward(model: Model, signed: Signed) -> Reward | None:
    """A click pays the goal named "click". It is no purchase, and has no amount."""
    settings = model.settings
    reward = Reward(model.name, signed.id, signed.arm, segment=signed.segment)
    if "click" in settings.goal_names():
        reward.goal = "click"
    elif settings.goals or settings.reward == "amount":
        return None
    return reward
