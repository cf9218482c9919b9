"""Puts the routes together: all of them for the API's port, and the links for their own."""

from importlib.resources import files
from pathlib import PurePath

from stream_ts.events.codec import encode
from stream_ts.kafka.topics import Topics
from stream_ts.serving.decider import Decider
from stream_ts.serving.http import routes
from stream_ts.serving.http.access import Access
from stream_ts.serving.http.experiments import Experiments
from stream_ts.serving.http.links import LinkRoutes
from stream_ts.serving.http.ofrep import Ofrep
from stream_ts.serving.http.replies import PRIVATE
from stream_ts.serving.http.router import Router
from stream_ts.serving.http.specs import asyncapi, openapi
from stream_ts.serving.http.traffic import Traffic
from stream_ts.serving.http.wire import Handler, Reply
from stream_ts.serving.link import REMEMBERED, Link
from stream_ts.serving.reporter import Reporter
from stream_ts.serving.signing import Signer

_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_TYPES |= {".svg": "image/svg+xml", ".json": "application/json"}


def handlers(link: Link, access: Access, signer: Signer | None) -> tuple[Handler, Handler]:
    """The handler of everything, and the handler of signed links alone."""
    decider = Decider(link, REMEMBERED, signer)
    reporter = Reporter(decider)
    whole, public = Router(access), Router(None)
    whole.add_group(routes.TRAFFIC, Traffic(decider, reporter, link.outbox))
    whole.add_group(routes.EXPERIMENTS, Experiments(link, decider, access))
    whole.add_group(routes.OFREP, Ofrep(decider))
    links = LinkRoutes(decider, reporter, signer)
    for router in (whole, public):
        router.add_group(routes.LINKS, links)
    for name, content in _files(link.connection.topics).items():
        whole.add("GET", "/" + name.removesuffix("index.html"), _constant(name, content), "anyone")
    return whole.handle, public.handle


def _files(topics: Topics) -> dict[str, bytes]:
    page = files("stream_ts.serving").joinpath("page")
    return {file.name: file.read_bytes() for file in page.iterdir() if file.is_file()} | {
        "openapi.json": encode(openapi()),
        "asyncapi.json": encode(asyncapi(topics)),
        # It listens only once it can choose, and can go on choosing without Kafka.
        "healthz": b"ok\n",
        "readyz": b"ok\n",
    }


def _constant(name: str, content: bytes) -> Handler:
    kind = _TYPES.get(PurePath(name).suffix, "text/plain")
    reply = Reply(200, (*PRIVATE, ("Content-Type", f"{kind}; charset=utf-8")), content)
    return lambda _: reply
