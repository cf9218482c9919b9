"""The HTTP server: its routes, its errors, and its life from start to stop."""

import asyncio
import gc
import logging
import os
import sys
from collections.abc import Callable
from importlib.resources import files
from pathlib import PurePath

from aiohttp import web
from aiohttp.typedefs import Handler

from stream_ts import limits
from stream_ts.errors import Refused, StreamTsError
from stream_ts.events.codec import encode
from stream_ts.kafka.connection import Connection
from stream_ts.serving.access import HEADERS, Access
from stream_ts.serving.api import Api
from stream_ts.serving.bodies import Problem, refusal_reply, reply
from stream_ts.serving.link import Link
from stream_ts.serving.specs import ROUTES, asyncapi, openapi

log = logging.getLogger(__name__)

_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_TYPES |= {".svg": "image/svg+xml", ".json": "application/json", "": "text/plain"}
_STOP_S, _LOOK_S = 8, 0.1
# How long the thread that builds a report may keep the interpreter from the loop.
_SWITCH_S = 0.0003


def make_app(link: Link, access: Access) -> web.Application:
    @web.middleware
    async def guarded(request: web.Request, handler: Handler) -> web.StreamResponse:
        response: web.StreamResponse
        try:
            access.check(request)
            response = await handler(request)
        except Refused as refusal:
            response = refusal_reply(refusal)
        except StreamTsError as error:
            response = reply(Problem(str(error), "unavailable"), 503)
        except web.HTTPRequestEntityTooLarge:
            message = f"the body is over the limit of {limits.EVENT_BYTES} bytes"
            response = refusal_reply(Refused("too_large", message))
        except (web.HTTPNotFound, web.HTTPMethodNotAllowed) as error:
            message = f"there is no route {request.method} {request.path}: see /openapi.json"
            if allowed := error.headers.get("Allow"):
                message = f"{request.path} takes {allowed}, not {request.method}"
            response = reply(Problem(message, "unknown_route"), error.status)
            if allowed:
                response.headers["Allow"] = allowed
        response.headers.update(HEADERS)
        return response

    app = web.Application(middlewares=[guarded], client_max_size=limits.EVENT_BYTES)
    api = Api(link)
    for route in ROUTES:
        # aiohttp's own pattern leaves out names with braces.
        path = route.path.replace("{name}", "{name:[^/]+}")
        app.router.add_route(route.method, path, getattr(api, route.handler))
    fixed = {file.name: file.read_bytes() for file in files(__package__).joinpath("page").iterdir()}
    fixed["openapi.json"] = encode(openapi())
    fixed["asyncapi.json"] = encode(asyncapi(link.connection.topics))
    # It listens only once it can choose, and can go on choosing without Kafka.
    fixed["healthz"] = fixed["readyz"] = b"ok\n"
    for name, content in fixed.items():
        app.router.add_get("/" + name.removesuffix("index.html"), _constant(name, content))
    return app


def _constant(name: str, content: bytes) -> Handler:
    kind = _TYPES.get(PurePath(name).suffix)

    async def handler(_: web.Request) -> web.Response:
        return web.Response(body=content, content_type=kind, charset="utf-8")

    return handler


async def serve(
    connection: Connection, access: Access, port: int, should_stop: Callable[[], bool]
) -> None:
    """Serve until told, then deliver what is buffered. Raises if the link to Kafka fails."""
    async with Link(connection) as link:
        runner = web.AppRunner(
            make_app(link, access),
            access_log=None,
            auto_decompress=False,
            shutdown_timeout=_STOP_S,
        )
        await runner.setup()
        try:
            await web.TCPSite(runner, access.host, port, backlog=1024).start()
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error
            raise StreamTsError(
                f"cannot listen on port {port} of {access.host} ({cause}): "
                "choose another --port or --host"
            ) from None
        log.info("Serving on %s, port %d.", access.host, port)
        sys.setswitchinterval(_SWITCH_S)
        gc.freeze()  # Or each full collection would walk all of Numba and SciPy.
        while not (link.broken or should_stop()):
            await asyncio.sleep(_LOOK_S)
        await runner.cleanup()
        await link.finish(_STOP_S)
