"""The plain HTTP port, which tells only whether istiod is ready."""

import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from aiohttp import web

_IDLE_SECONDS = 60


@asynccontextmanager
async def serving_http(
    listener: socket.socket, why_unready: Callable[[], str | None]
) -> AsyncIterator[None]:
    async def ready(_: web.Request) -> web.Response:
        reason = why_unready()
        return web.Response(status=503 if reason else 200, text=f"{reason or 'ready'}\n")

    application = web.Application()
    application.router.add_get("/ready", ready)
    runner = web.AppRunner(
        application, access_log=None, keepalive_timeout=_IDLE_SECONDS, shutdown_timeout=1
    )
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        yield
    finally:
        await runner.cleanup()
