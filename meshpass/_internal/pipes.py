"""Copies bytes between two connections, either of which may be TLS."""

import asyncio
import socket
import ssl
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import Any, cast

from cryptography import x509

# Small buffers are most of what makes a thousand connections cheap.
_WRITE_LIMIT = 64 * 1024


class PipeEnd(asyncio.Protocol):
    """Reads nothing until it is joined, and then no faster than the other end can write."""

    _transport: asyncio.Transport

    def __init__(self, on_connect: Callable[["PipeEnd"], None] | None = None) -> None:
        self._on_connect = on_connect
        self._other: PipeEnd | None = None
        self._early: list[bytes] = []  # what arrives with the end of a handshake
        self._lost = asyncio.Event()

    async def start_tls(
        self, context: ssl.SSLContext, seconds: float, *, server_side: bool
    ) -> None:
        secured = await asyncio.get_running_loop().start_tls(
            self._transport, self, context, server_side=server_side, ssl_handshake_timeout=seconds
        )
        if secured is None or self._lost.is_set():
            raise ConnectionResetError("the peer left during the TLS handshake")
        self._transport = secured
        secured.pause_reading()

    def peer_host(self) -> str:
        return str((self._transport.get_extra_info("peername") or ["unknown"])[0])

    def peer_certificate(self) -> x509.Certificate | None:
        session = self._transport.get_extra_info("ssl_object")
        der = session and session.getpeercert(binary_form=True)
        return x509.load_der_x509_certificate(der) if der else None

    async def join(self, other: "PipeEnd") -> None:
        """Copy both ways until either end is lost, then close both."""
        try:
            self._other, other._other = other, self
            if self._lost.is_set() or other._lost.is_set():
                return
            for end in (self, other):
                end._transport.set_write_buffer_limits(_WRITE_LIMIT)
            for end in (self, other):
                end._transport.resume_reading()
                end.data_received(b"".join(end._early))
                end._early.clear()
            await self._lost.wait()
        finally:
            self.close()
            other.close()

    def send(self, data: bytes) -> None:
        if not self._transport.is_closing():
            self._transport.write(data)

    def close(self) -> None:
        if not self._transport.is_closing():
            self._transport.close()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._transport.pause_reading()
        if self._on_connect:
            self._on_connect(self)

    def data_received(self, data: bytes) -> None:
        if self._other is None:
            self._early.append(data)
        else:
            self._other.send(data)

    def pause_writing(self) -> None:
        if self._other and not self._other._transport.is_closing():
            self._other._transport.pause_reading()

    def resume_writing(self) -> None:
        if self._other and not self._other._transport.is_closing():
            self._other._transport.resume_reading()

    def connection_lost(self, exc: Exception | None) -> None:
        self._lost.set()
        if self._other:
            self._other.close()


@asynccontextmanager
async def accepting(
    listener: socket.socket, carry: Callable[[PipeEnd], Coroutine[Any, Any, None]]
) -> AsyncIterator[None]:
    """Give each connection a task. The connection ends with the task, and the task with this."""
    tasks: set[asyncio.Task[None]] = set()

    def accept(end: PipeEnd) -> None:
        task = asyncio.create_task(carry(end))
        tasks.add(task)
        task.add_done_callback(tasks.discard)
        task.add_done_callback(lambda _: end.close())

    loop = asyncio.get_running_loop()
    create = loop.create_unix_server if listener.family == socket.AF_UNIX else loop.create_server
    server = await create(lambda: PipeEnd(accept), sock=listener, backlog=socket.SOMAXCONN)
    try:
        yield
    finally:
        server.close()
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
