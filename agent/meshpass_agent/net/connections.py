"""A TCP port's connections: a task for each, up to a limit."""

import asyncio
import socket
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import Any

Converse = Callable[[asyncio.StreamReader, asyncio.StreamWriter], Coroutine[Any, Any, None]]


class Connections:
    """Each is aborted when its task ends: closing would wait on a peer that never reads."""

    def __init__(self, converse: Converse, limit: int) -> None:
        self._converse = converse
        self._limit = limit
        # In the order of their last request, so that a full port sheds the longest idle.
        self._tasks: dict[asyncio.StreamWriter, asyncio.Task[None]] = {}

    @asynccontextmanager
    async def serving(self, listener: socket.socket) -> AsyncIterator[None]:
        server = await asyncio.start_server(self._accept, sock=listener)
        try:
            yield
        finally:
            server.close()
            tasks = list(self._tasks.values())
            for writer in list(self._tasks):
                self.drop(writer)
            await asyncio.gather(*tasks, return_exceptions=True)

    def note_request(self, writer: asyncio.StreamWriter) -> None:
        self._tasks[writer] = self._tasks.pop(writer)

    def drop(self, writer: asyncio.StreamWriter) -> None:
        if task := self._tasks.pop(writer, None):
            task.cancel()
            writer.transport.abort()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if len(self._tasks) >= self._limit:
            self.drop(next(iter(self._tasks)))
        writer.transport.set_write_buffer_limits(0)  # once drained, nothing is left to lose
        task = self._tasks[writer] = asyncio.create_task(self._converse(reader, writer))
        task.add_done_callback(lambda _: self.drop(writer))
