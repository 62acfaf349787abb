"""The admin port outside a pod.

Envoy takes orders from anyone who can connect. So it listens on a socket in a private folder, and
the agent holds the port and relays only the connections of root and of its own user.
"""

import asyncio
import socket
from contextlib import AbstractAsyncContextManager, suppress
from pathlib import Path

from meshpass_agent.net.connections import Connections
from meshpass_agent.net.operators import REFUSAL, Ends, Operators

_MAX_CONNECTIONS = 256
_CHUNK_BYTES = 64 * 1024
_REFUSAL_SECONDS = 1
_FORBIDDEN = b"HTTP/1.1 403 Forbidden\r\nconnection: close\r\ncontent-length: %d\r\n\r\n%b" % (
    len(REFUSAL),
    REFUSAL,
)


def relaying_admin(
    listener: socket.socket, envoys_socket: Path, operators: Operators
) -> AbstractAsyncContextManager[None]:
    async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError):  # either end has left, or Envoy does not listen yet
            if await operators.admit(Ends.of(writer)):
                await _relay(reader, writer, envoys_socket)
            else:
                # Closing with the request unread would reset the connection, and lose the answer.
                await asyncio.wait_for(reader.read(_CHUNK_BYTES), _REFUSAL_SECONDS)
                writer.write(_FORBIDDEN)

    return Connections(converse, _MAX_CONNECTIONS).serving(listener)


async def _relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, path: Path) -> None:
    from_envoy, to_envoy = await asyncio.open_unix_connection(path)
    requests = asyncio.create_task(_copy(reader, to_envoy))
    try:
        await _copy(from_envoy, writer)
    finally:
        requests.cancel()
        to_envoy.transport.abort()


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        while chunk := await reader.read(_CHUNK_BYTES):
            writer.write(chunk)
            await writer.drain()
        writer.write_eof()
    except OSError:
        writer.transport.abort()
