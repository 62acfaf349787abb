"""Serves DNS over TCP. A connection's queries are answered as they finish, as RFC 7766 allows."""

import asyncio
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

from meshpass_agent.dns.framing import framed, read_framed

MAX_CONNECTIONS = 128
MAX_PIPELINED = 16  # with as many unanswered, a connection is not read
IDLE_SECONDS = 10


class TcpServer:
    def __init__(self, respond: Callable[[bytes], Awaitable[bytes | None]]) -> None:
        self._respond = respond
        # In the order of their last query, so that a full port sheds the longest idle.
        self._connections: dict[asyncio.StreamWriter, asyncio.Task[None]] = {}

    @asynccontextmanager
    async def serving(self, listener: socket.socket) -> AsyncIterator[None]:
        server = await asyncio.start_server(self._accept, sock=listener)
        try:
            yield
        finally:
            server.close()
            tasks = list(self._connections.values())
            for writer in list(self._connections):
                self._drop(writer)
            await asyncio.gather(*tasks, return_exceptions=True)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if len(self._connections) >= MAX_CONNECTIONS:
            self._drop(next(iter(self._connections)))
        writer.transport.set_write_buffer_limits(0)  # once drained, nothing is left to lose
        task = self._connections[writer] = asyncio.create_task(self._converse(reader, writer))
        task.add_done_callback(lambda _: self._drop(writer))

    def _drop(self, writer: asyncio.StreamWriter) -> None:
        if task := self._connections.pop(writer, None):
            task.cancel()
            writer.transport.abort()

    async def _converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        slots = asyncio.Semaphore(MAX_PIPELINED)
        # A client that has stopped asking still gets the replies that it is owed.
        async with asyncio.TaskGroup() as replies:
            with suppress(EOFError, OSError):
                while await slots.acquire():
                    async with asyncio.timeout(IDLE_SECONDS):
                        query = await read_framed(reader)
                    self._connections[writer] = self._connections.pop(writer)
                    task = replies.create_task(self._reply_to(query, writer))
                    task.add_done_callback(lambda _: slots.release())

    async def _reply_to(self, query: bytes, writer: asyncio.StreamWriter) -> None:
        if (reply := await self._respond(query)) and not writer.is_closing():
            writer.write(framed(reply))
            try:
                async with asyncio.timeout(IDLE_SECONDS):
                    await writer.drain()
            except OSError:  # the client has left, or does not read
                self._drop(writer)
