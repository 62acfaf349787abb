"""Requests to Envoy and to the application."""

import asyncio
import ipaddress
import os
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import TYPE_CHECKING, NamedTuple

import h11

from meshpass._internal.addresses import Address
from meshpass._internal.errors import MeshpassError
from meshpass_agent.http.wire import Headers, Wire
from meshpass_agent.runtime.system_openssl import enable_asyncio_tls, is_tls_error

if TYPE_CHECKING:
    import ssl


class HttpReply(NamedTuple):
    status: int
    headers: Headers
    body: AsyncIterator[bytes]

    async def read(self, limit: int) -> bytes:
        """Up to `limit` bytes of the body."""
        content = bytearray()
        async for chunk in self.body:
            content += chunk
            if len(content) >= limit:
                break
        return bytes(content[:limit])


@asynccontextmanager
async def request(
    address: Address,
    method: str,
    target: str | bytes,
    headers: Headers | None = None,
    *,
    source: str | None = None,
    tls: "ssl.SSLContext | None" = None,
) -> AsyncIterator[HttpReply]:
    """A failure, in the body too, is a MeshpassError. The caller sets the deadline."""

    async def body() -> AsyncIterator[bytes]:
        with _failures_named(address):
            async for chunk in wire.body():
                yield chunk

    sent = [*(headers or []), (b"connection", b"close")]
    if not any(name == b"host" for name, _ in sent):
        sent.append((b"host", str(address).encode()))
    reader, writer = await connect(address, source=source, tls=tls)
    try:
        wire = Wire(h11.CLIENT, reader, writer)
        with _failures_named(address):
            await wire.send(
                h11.Request(method=method, target=target, headers=sent), h11.EndOfMessage()
            )
            while isinstance(head := await wire.receive(), h11.InformationalResponse):
                pass
        if not isinstance(head, h11.Response):
            raise MeshpassError(f"{address} closed the connection with no reply")
        yield HttpReply(head.status_code, list(head.headers), body())
    finally:
        writer.transport.abort()


async def connect(
    address: Address, *, source: str | None = None, tls: "ssl.SSLContext | None" = None
) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    if tls:
        enable_asyncio_tls()
    with _failures_named(address):
        return await asyncio.open_connection(
            *address, local_addr=(source, 0) if source else None, ssl=tls
        )


async def resolve(address: Address) -> list[str]:
    """Returns the IP addresses of the host."""
    with suppress(ValueError):  # which spares the agent a lookup thread
        return [str(ipaddress.ip_address(address.host))]
    with _failures_named(address):
        found = await asyncio.get_running_loop().getaddrinfo(*address, type=socket.SOCK_STREAM)
    return [str(entry[4][0]) for entry in found]


@contextmanager
def _failures_named(address: Address) -> Iterator[None]:
    try:
        yield
    except h11.RemoteProtocolError as error:
        # h11's own message quotes the reply, which a probe's caller must not see.
        raise MeshpassError(f"{address}: the reply is cut short, or is not HTTP/1") from error
    except (socket.gaierror, h11.ProtocolError) as error:
        raise MeshpassError(f"{address}: {error}") from error
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and not is_tls_error(error) else str(error)
        raise MeshpassError(f"{address}: {cause or 'the connection was lost'}") from error
