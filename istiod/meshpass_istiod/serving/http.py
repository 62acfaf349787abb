"""Serves HTTP routes, and lets their calls end in a drain."""

import asyncio
import logging
import socket
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler

from meshpass._internal.logs import get_logger
from meshpass._internal.pipes import HANDSHAKE_SECONDS
from meshpass_istiod.serving.calls import CALLS

_IDLE_SECONDS = 60  # for a request's head to arrive, and again for its body
_CALLERS_FAULTS = (HttpProcessingError, web.RequestPayloadError, ConnectionError)


def _is_our_fault(record: logging.LogRecord) -> bool:
    """Hides callers' errors, or anyone could fill the log with tracebacks that quote headers."""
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
