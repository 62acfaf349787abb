"""The plain HTTP ports, which tell whether istiod is ready, and give its metrics."""

import socket
import ssl
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import prometheus_client
from aiohttp import web
from aiohttp.typedefs import Handler

from meshpass import __version__
from meshpass_istiod.serving.calls import CALLS

_IDLE_SECONDS = 60


@asynccontextmanager
async def serving_routes(
    listener: socket.socket, routes: list[web.RouteDef], tls: ssl.SSLContext | None = None
) -> AsyncIterator[None]:
    application = web.Application(middlewares=[_drained])
    application.add_routes(routes)
    runner = web.AppRunner(
        application, access_log=None, keepalive_timeout=_IDLE_SECONDS, shutdown_timeout=1
    )
    await runner.setup()
    try:
        await web.SockSite(runner, listener, ssl_context=tls).start()
        yield
    finally:
        await runner.cleanup()


@web.middleware
async def _drained(request: web.Request, handler: Handler) -> web.StreamResponse:
    if request.method != "POST":  # probes and scrapes go on to the end
        return await handler(request)
    with CALLS.answering():
        response = await handler(request)
    if CALLS.is_draining:
        response.force_close()  # or the API server would keep calling this replica
    return response


def status_routes(why_unready: Callable[[], str | None]) -> list[web.RouteDef]:
    async def ready(_: web.Request) -> web.Response:
        reason = why_unready()
        return web.Response(status=503 if reason else 200, text=f"{reason or 'ready'}\n")

    async def metrics(_: web.Request) -> web.Response:
        return web.Response(text=prometheus_client.generate_latest().decode())

    async def version(_: web.Request) -> web.Response:
        return web.Response(text=f"{__version__}\n")

    return [web.get("/ready", ready), web.get("/metrics", metrics), web.get("/version", version)]
