"""Copies bytes between two connections, either of which may be TLS."""

import asyncio
import socket
import threading
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING, Any, NoReturn, Self, cast
from weakref import WeakSet

from cryptography import x509

from meshpass._internal.logs import get_logger
from meshpass._internal.outage import Outage

if TYPE_CHECKING:
    import ssl

# Small buffers are most of what makes a thousand connections cheap.
_READ_BYTES = 32 * 1024
_WRITE_LIMIT = 64 * 1024
_ACCEPT_RETRY_SECONDS = 0.1
_ACCEPTS_AT_ONCE = 16
HANDSHAKE_SECONDS = 30
TLS_SHUTDOWN_SECONDS = 2

Carry = Callable[[socket.socket], Coroutine[Any, Any, None]]  # serves a connection to its end


class _PerThread(threading.local):
    """What the connections of one thread's event loop share."""

    def __init__(self) -> None:
        # Small, as TLS keeps as much memory as its largest write has needed.
        self.read_buffer = memoryview(bytearray(_READ_BYTES))
        self.open_ends: WeakSet[PipeEnd] = WeakSet()


_THREAD = _PerThread()


class _Gone(asyncio.Transport):
    def is_closing(self) -> bool:
        return True


class PipeEnd(asyncio.BufferedProtocol):
    """Reads nothing until it is joined, and then no faster than the other end can write."""

    _transport: asyncio.Transport

    def __init__(self) -> None:
        self.sent_bytes = 0
        self._other: PipeEnd | None = None
        self._early: list[bytes] = []  # what arrives with the end of a handshake
        self._lost = asyncio.Event()

    @classmethod
    async def accept(cls, connection: socket.socket, tls: "ssl.SSLContext | None" = None) -> Self:
        end = cls()  # uvloop returns its own TLS layer in place of the protocol
        await asyncio.get_running_loop().connect_accepted_socket(
            lambda: end,
            connection,
            ssl=tls,
            ssl_handshake_timeout=HANDSHAKE_SECONDS if tls else None,
            ssl_shutdown_timeout=TLS_SHUTDOWN_SECONDS if tls else None,
        )
        return end

    def peer_certificate(self) -> x509.Certificate | None:
        session = self._transport.get_extra_info("ssl_object")
        der = session and session.getpeercert(binary_form=True)
        return x509.load_der_x509_certificate(der) if der else None

    async def join(self, other: "PipeEnd") -> None:
        """Copy both ways until either end is lost, then close both."""
        try:
            if self._lost.is_set() or other._lost.is_set():
                return
            self._other, other._other = other, self
            for end in (self, other):
                end._transport.set_write_buffer_limits(_WRITE_LIMIT)
            for end in (self, other):
                end._transport.resume_reading()
                end._pass_on(b"".join(end._early))
                end._early.clear()
            await self._lost.wait()
        finally:
            self.close()
            other.close()

    async def until_lost(self) -> None:
        await self._lost.wait()

    def send(self, data: bytes) -> None:
        if not self._transport.is_closing():
            self.sent_bytes += len(data)
            self._transport.write(data)

    def close(self) -> None:
        if not self._transport.is_closing():
            self._transport.close()

    def abort(self) -> None:
        """End it now. grpcio ignores TLS's close_notify, and would call into a closed pipe."""
        if not self._lost.is_set():
            self._transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._transport.pause_reading()
        _THREAD.open_ends.add(self)

    def get_buffer(self, sizehint: int) -> memoryview:
        return _THREAD.read_buffer

    def buffer_updated(self, nbytes: int) -> None:
        self._pass_on(bytes(_THREAD.read_buffer[:nbytes]))

    def _pass_on(self, data: bytes) -> None:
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
        _THREAD.open_ends.discard(self)
        if self._other:
            self._other.close()
        # Both refer back to this end, so TLS's buffers would wait for the garbage collector.
        self._other, self._transport = None, _Gone()


async def finish_closing(seconds: float) -> None:
    """Waits for this thread's connections to close, and aborts those that take longer.

    A closed TLS connection stays open until its peer answers, and the peer may never.
    """
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            for end in list(_THREAD.open_ends):
                await end.until_lost()
    for end in list(_THREAD.open_ends):
        end.abort()


@asynccontextmanager
async def accepting(listener: socket.socket, carry: Carry) -> AsyncIterator[None]:
    """Give each connection a task, which owns it. The tasks end with this.

    They get bare sockets: uvloop's own server reads a TLS greeting before TLS can be started.
    """
    tasks: set[asyncio.Task[None]] = set()
    outage = Outage(get_logger("front"), "cannot accept a connection", "accepting connections")

    async def accept() -> NoReturn:
        while True:
            try:
                connection, _ = await asyncio.get_running_loop().sock_accept(listener)
            except OSError as error:  # as when no file descriptor is left
                outage.report(error.strerror)
                await asyncio.sleep(_ACCEPT_RETRY_SECONDS)
            else:
                outage.clear()
                start(carry(connection))
                # At one in each iteration of a busy loop, clients would give up in the backlog.
                with suppress(OSError):
                    for _ in range(_ACCEPTS_AT_ONCE):
                        connection, _ = listener.accept()
                        connection.setblocking(False)
                        start(carry(connection))

    def start(work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        tasks.add(task)
        task.add_done_callback(tasks.discard)

    with listener:
        listener.listen(socket.SOMAXCONN)
        listener.setblocking(False)
        start(accept())
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
