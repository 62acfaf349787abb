"""Ends TLS in front of grpcio, which cannot make a client certificate optional or check its id.

Each connection is piped to grpcio's socket from a socket name that is used once. grpcio reports
that name as the call's peer, and the name leads back to the verified certificate.
"""

import asyncio
import fcntl
import itertools
import secrets
import socket
import ssl
import struct
import termios
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from cryptography import x509

from meshpass._internal.addresses import ip_of
from meshpass._internal.limited_log import LimitedLog
from meshpass._internal.logs import get_logger
from meshpass._internal.pipes import Carry, PipeEnd, accepting
from meshpass._internal.tls import describe_refusal, verified_chain

log = get_logger("front")

# Long enough for a last reply to pass through the pipe.
_LINGER_SECONDS = 0.05


@dataclass(frozen=True)
class FrontConnection:
    address: str
    certificate: x509.Certificate | None
    chain: tuple[x509.Certificate, ...]  # from it to a root, if this very handshake verified it
    socket: socket.socket
    end: PipeEnd

    def close(self) -> None:
        self.end.abort()

    def reset(self) -> None:
        """Closes it, and frees what the kernel holds for a peer that does not read."""
        with suppress(OSError):
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close()

    def delivered(self) -> int | None:
        """About how many bytes the peer's host has received, or None once it is closed."""
        try:
            (queued,) = struct.unpack("i", fcntl.ioctl(self.socket, termios.TIOCOUTQ, bytes(4)))
        except (OSError, ValueError):
            return None
        return self.end.sent_bytes - int(queued)

    def close_soon(self) -> None:
        asyncio.get_running_loop().call_later(_LINGER_SECONDS, self.close)


class _Client(PipeEnd):
    def chain(self) -> tuple[x509.Certificate, ...]:
        session = self._transport.get_extra_info("ssl_object")
        return verified_chain(session) if session else ()


class TlsFront:
    """Accepts TLS connections, pipes each to grpcio, and remembers its peer's certificate."""

    def __init__(
        self, private_directory: Path, current_context: Callable[[], ssl.SSLContext | None]
    ) -> None:
        # Longer than any pipe's name, so that if this path fits in a socket address, all do.
        self.backend = private_directory / "grpc-backend"
        self._pipe_names = (private_directory / str(number) for number in itertools.count())
        self._current_context = current_context
        self._connections: dict[str, FrontConnection] = {}
        self._refusals = LimitedLog(log, "refusals")

    def connection_of(self, grpc_peer: str) -> FrontConnection | None:
        return self._connections.get(unquote(grpc_peer))  # grpcio gives it as a URI

    def serving(
        self, listener: socket.socket, limiting: Callable[[Carry], Carry] | None = None
    ) -> AbstractAsyncContextManager[None]:
        return accepting(listener, limiting(self._carry) if limiting else self._carry)

    async def _carry(self, connection: socket.socket) -> None:
        peer, address = "", "unknown"
        try:
            with ExitStack() as cleanup:
                cleanup.callback(connection.close)
                address = str(ip_of(connection.getpeername()[0]))
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                context = self._current_context()
                cleanup.pop_all()  # the event loop owns it from here
                client = await _Client.accept(connection, context)
                cleanup.callback(client.close)
                certificate, chain = client.peer_certificate(), client.chain()
                pipe = cleanup.enter_context(socket.socket(socket.AF_UNIX))
                peer = self._name(pipe)
                self._connections[peer] = FrontConnection(
                    address, certificate, chain, connection, client
                )
                await client.join(await self._dial_backend(pipe))
        except ssl.SSLCertVerificationError as error:
            self._refusals.warning("refused a caller from %s: %s", address, describe_refusal(error))
        except (OSError, ValueError) as error:
            log.debug("dropped a connection: %s", error)
        finally:
            self._connections.pop(peer, None)

    def _name(self, pipe: socket.socket) -> str:
        """Returns the name as grpcio will report it."""
        path = next(self._pipe_names)
        try:
            pipe.bind(str(path))
        except OSError:
            # A full disk must not stop new connections, and Linux has names that need no file.
            # Anyone may take one of those, but only the folder's owner can reach the backend.
            name = secrets.token_hex(16)
            pipe.bind(f"\0{name}")
            return f"unix-abstract:{name}"
        path.unlink()  # the socket keeps its name
        return f"unix:{path}"

    async def _dial_backend(self, pipe: socket.socket) -> PipeEnd:
        pipe.setblocking(False)
        pipe.connect(str(self.backend))  # a local socket connects at once, or not at all
        loop = asyncio.get_running_loop()
        owned = socket.socket(fileno=pipe.detach())  # by the event loop
        _, backend = await loop.create_unix_connection(PipeEnd, sock=owned)
        return backend
