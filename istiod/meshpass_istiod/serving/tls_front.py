"""Ends TLS in front of grpcio, which cannot make a client certificate optional.

Each connection is piped to grpcio's socket from a socket name that is used once. grpcio reports
that name as the call's peer, and the name leads back to the verified certificate.
"""

import asyncio
import itertools
import socket
import ssl
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from cryptography import x509

from meshpass._internal.logs import get_logger
from meshpass._internal.pipes import PipeEnd

log = get_logger("front")

HANDSHAKE_SECONDS = 30
# Long enough for a last reply to pass through the pipe.
_LINGER_SECONDS = 0.05


@dataclass(frozen=True)
class Connection:
    address: str
    certificate: x509.Certificate | None
    close: Callable[[], None]

    def close_soon(self) -> None:
        asyncio.get_running_loop().call_later(_LINGER_SECONDS, self.close)


class TlsFront:
    def __init__(
        self, private_directory: Path, current_context: Callable[[], ssl.SSLContext]
    ) -> None:
        self.backend = private_directory / "grpc"
        self._pipe_names = (private_directory / str(number) for number in itertools.count())
        self._current_context = current_context
        self._connections: dict[str, Connection] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    def connection_of(self, grpc_peer: str) -> Connection | None:
        return self._connections.get(grpc_peer)

    @asynccontextmanager
    async def serving(self, listener: socket.socket) -> AsyncIterator[None]:
        server = await asyncio.get_running_loop().create_server(
            lambda: PipeEnd(self._accept), sock=listener, backlog=socket.SOMAXCONN
        )
        try:
            yield
        finally:
            server.close()
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)

    def _accept(self, client: PipeEnd) -> None:
        task = asyncio.create_task(self._carry(client))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _carry(self, client: PipeEnd) -> None:
        name = next(self._pipe_names)
        peer = f"unix:{name}"
        try:
            await client.start_tls(self._current_context(), HANDSHAKE_SECONDS, server_side=True)
            self._connections[peer] = Connection(
                client.peer_host(), client.peer_certificate(), client.close
            )
            await client.join(await self._dial_backend(name))
        except (OSError, ValueError) as error:
            log.debug("dropped a connection: %s", error)
        finally:
            self._connections.pop(peer, None)
            client.close()

    async def _dial_backend(self, name: Path) -> PipeEnd:
        loop = asyncio.get_running_loop()
        pipe = socket.socket(socket.AF_UNIX)
        try:
            pipe.setblocking(False)
            pipe.bind(str(name))
            name.unlink()  # the socket keeps its name
            pipe.connect(str(self.backend))  # a local socket connects at once, or not at all
        except OSError:
            pipe.close()
            raise
        _, backend = await loop.create_unix_connection(PipeEnd, sock=pipe)
        return backend
