"""Serves HTTP routes, and has those that tell whether istiod is ready and give its metrics."""

import asyncio
import logging
import socket
import ssl
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing

import prometheus_client
from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler

from meshpass import __version__
from meshpass._internal.logs import get_logger
from meshpass._internal.pipes import HANDSHAKE_SECONDS
from meshpass_istiod.serving.calls import CALLS

_IDLE_SECONDS = 60  # for a request's head to arrive, and again for its body
_CALLERS_FAULTS = (HttpProcessingError, web.RequestPayloadError, ConnectionError)


def _is_our_fault(record: logging.LogRecord) -> bool:
    """Or anyone could fill the log with tracebacks, which quote the request's headers."""
    return not (record.exc_info and isinstance(record.exc_info[1], _CALLERS_FAULTS))


log = get_logger("http")
log.addFilter(_is_our_fault)


@asynccontextmanager
async def serving_routes(
    listener: socket.socket, routes: list[web.RouteDef], tls: ssl.SSLContext | None = None
) -> AsyncIterator[None]:
    application = web.Application(middlewares=[_drained])
    application.add_routes(routes)
    runner = web.AppRunner(
        application,
        logger=log,
        access_log=None,
        keepalive_timeout=_IDLE_SECONDS,
        shutdown_timeout=1,
    )
    await runner.setup()
    try:
        assert runner.server
        server = await asyncio.get_running_loop().create_server(
            runner.server,
            sock=listener,
            backlog=socket.SOMAXCONN,
            ssl=tls,
            ssl_handshake_timeout=HANDSHAKE_SECONDS if tls else None,
        )
        with closing(server):
            yield
    finally:
        await runner.cleanup()


@web.middleware
async def _drained(request: web.Request, handler: Handler) -> web.StreamResponse:
    if request.method != "POST":  # probes and scrapes go on to the end
        return await handler(request)
    with CALLS.answering():
        try:
            async with asyncio.timeout(_IDLE_SECONDS):
                response = await handler(request)
        except TimeoutError:
            raise web.HTTPRequestTimeout from None
        except web.RequestPayloadError:
            raise web.HTTPBadRequest(text="the body cannot be read\n") from None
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
