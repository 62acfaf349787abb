"""Serves DNS over TCP. A connection's queries are answered as they finish, as RFC 7766 allows."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from meshpass_agent.dns.framing import framed, read_framed
from meshpass_agent.net.connections import Connections

MAX_CONNECTIONS = 128
MAX_PIPELINED = 16  # with as many unanswered, a connection is not read
IDLE_SECONDS = 10


class TcpServer:
    def __init__(self, respond: Callable[[bytes], Awaitable[bytes | None]]) -> None:
        self._respond = respond
        self._connections = Connections(self._converse, MAX_CONNECTIONS)
        self.serving = self._connections.serving

    async def _converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        slots = asyncio.Semaphore(MAX_PIPELINED)
        # A client that has stopped asking still gets the replies that it is owed.
        async with asyncio.TaskGroup() as replies:
            with suppress(EOFError, OSError):
                while await slots.acquire():
                    async with asyncio.timeout(IDLE_SECONDS):
                        query = await read_framed(reader)
                    self._connections.note_request(writer)
                    task = replies.create_task(self._reply_to(query, writer))
                    task.add_done_callback(lambda _: slots.release())

    async def _reply_to(self, query: bytes, writer: asyncio.StreamWriter) -> None:
        if (reply := await self._respond(query)) and not writer.is_closing():
            writer.write(framed(reply))
            try:
                async with asyncio.timeout(IDLE_SECONDS):
                    await writer.drain()
            except OSError:  # the client has left, or does not read
                self._connections.drop(writer)
