"""Serves HTTP routes, and lets their calls end in a drain."""

import asyncio
import logging
import socket
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler

from meshpass._internal.logs import get_logger
from meshpass._internal.pipes import HANDSHAKE_SECONDS, TLS_SHUTDOWN_SECONDS, accepting
from meshpass_istiod.serving.calls import CALLS
from meshpass_istiod.serving.connection_limiter import ConnectionLimiter
from meshpass_istiod.serving.limits import Limits, http_connections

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
    assert runner.server
    limiter = ConnectionLimiter(Limits(http_connections(), 0), expects_authentication=False)
    async with accepting(listener, limiter.limiting(partial(_carry, runner.server, tls))):
        try:
            yield
        finally:
            await runner.cleanup()


async def _carry(server: web.Server, tls: ssl.SSLContext | None, connection: socket.socket) -> None:
    protocol = _Observed(server())
    with suppress(OSError):
        transport, _ = await asyncio.get_running_loop().connect_accepted_socket(
            lambda: protocol,
            connection,
            ssl=tls,
            ssl_handshake_timeout=HANDSHAKE_SECONDS if tls else None,
            ssl_shutdown_timeout=TLS_SHUTDOWN_SECONDS if tls else None,
        )
        try:
            await protocol.lost.wait()
        finally:
            if not protocol.lost.is_set():
                transport.abort()


class _Observed(asyncio.Protocol):
    """Passes everything on to aiohttp's protocol, which does not tell when its connection ends."""

    def __init__(self, handler: asyncio.Protocol) -> None:
        self.lost = asyncio.Event()
        self._handler = handler

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._handler.connection_made(transport)

    def data_received(self, data: bytes) -> None:
        self._handler.data_received(data)

    def pause_writing(self) -> None:
        self._handler.pause_writing()

    def resume_writing(self) -> None:
        self._handler.resume_writing()

    def connection_lost(self, exc: Exception | None) -> None:
        self.lost.set()
        self._handler.connection_lost(exc)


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
