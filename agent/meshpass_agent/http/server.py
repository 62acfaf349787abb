"""Serves a handler on a listening socket."""

import asyncio
import socket
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, aclosing, suppress
from http import HTTPStatus
from typing import NamedTuple

import h11

from meshpass_agent.http.wire import Headers, Wire
from meshpass_agent.net.connections import Connections
from meshpass_agent.net.operators import Ends

MAX_CONNECTIONS = 256
IDLE_SECONDS = 60  # for a whole request to arrive, and for each part of a reply to be taken
_PHRASES = {status.value: status.phrase for status in HTTPStatus}


class HttpRequest(NamedTuple):
    method: str
    path: str
    query: str
    headers: Headers
    peer: str
    ends: Ends | None = None


class HttpResponse(NamedTuple):
    status: int
    body: bytes | AsyncGenerator[bytes, None] = b""
    content_type: str = "text/plain; charset=utf-8"
    headers: tuple[tuple[str, str], ...] = ()


Handler = Callable[[HttpRequest], Awaitable[HttpResponse]]


def serving(listener: socket.socket, handle: Handler) -> AbstractAsyncContextManager[None]:
    async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        wire = Wire(h11.SERVER, reader, writer)
        ends = Ends.of(writer)
        try:
            while request := await _read_request(wire, ends):
                connections.note_request(writer)
                await _send(wire, await handle(request), with_body=request.method != "HEAD")
                wire.state.start_next_cycle()
        except h11.RemoteProtocolError as error:
            with suppress(OSError, h11.ProtocolError):
                await _send(wire, HttpResponse(error.error_status_hint, b"malformed request\n"))
        except (OSError, h11.LocalProtocolError):
            pass  # the client has left or stalled, or the connection cannot be used again

    connections = Connections(converse, MAX_CONNECTIONS)
    return connections.serving(listener)


async def _read_request(wire: Wire, ends: Ends) -> HttpRequest | None:
    async with asyncio.timeout(IDLE_SECONDS):
        head = await wire.receive()
        if not isinstance(head, h11.Request):
            return None
        async for _ in wire.body():
            pass  # no route takes one
    path, _, query = head.target.decode().partition("?")
    return HttpRequest(
        head.method.decode(), path, query, list(head.headers), ends.caller.host, ends
    )


async def _send(wire: Wire, response: HttpResponse, *, with_body: bool = True) -> None:
    async def send(*events: h11.Event) -> None:
        async with asyncio.timeout(IDLE_SECONDS):
            await wire.send(*events)

    status, body = response.status, response.body
    headers = [("content-type", response.content_type), ("x-content-type-options", "nosniff")]
    headers += response.headers
    if isinstance(body, bytes):
        headers.append(("content-length", str(len(body))))
    head = h11.Response(status_code=status, headers=headers, reason=_PHRASES.get(status, ""))
    if isinstance(body, bytes):
        await send(head, *([h11.Data(body)] if with_body and body else []), h11.EndOfMessage())
        return
    async with aclosing(body):
        await send(head)
        async for chunk in body:
            if with_body and chunk:
                await send(h11.Data(chunk))
    await send(h11.EndOfMessage())
