"""The worker's /metrics, /healthz and /readyz."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST

from stream_ts.errors import StreamTsError

# Says what is wrong, if anything is.
Probe = Callable[[], str | None]


@asynccontextmanager
async def serve(
    host: str, port: int, render: Callable[[], bytes], health: Probe, readiness: Probe
) -> AsyncIterator[None]:
    async def metrics(_: web.Request) -> web.Response:
        body = await asyncio.to_thread(render)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def probe(request: web.Request) -> web.Response:
        fault = health() if request.path == "/healthz" else health() or readiness()
        return web.Response(text=f"{fault or 'ok'}\n", status=503 if fault else 200)

    app = web.Application()
    app.add_routes(
        [web.get("/metrics", metrics), web.get("/healthz", probe), web.get("/readyz", probe)]
    )
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            raise StreamTsError(
                f"cannot listen on {host}:{port} ({error.strerror}): choose another --port"
            ) from None
        yield
    finally:
        await runner.cleanup()
