"""The status port lets go of every connection."""

import asyncio
import socket
from contextlib import suppress

from meshpass_agent.http import server
from tests.support.waiting import until


async def test_a_caller_that_never_reads_its_reply_is_hung_up_on(monkeypatch):
    async def answer(_):
        return server.HttpResponse(200, bytes(2**20))

    def is_hung_up_on():
        try:
            with suppress(BlockingIOError):
                link.send(b"\n")
        except ConnectionError:
            return True

    monkeypatch.setattr(server, "IDLE_SECONDS", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)
        with socket.create_connection(listener.getsockname()) as link:
            link.sendall(b"GET / HTTP/1.1\r\nhost: a\r\n\r\n")
            link.setblocking(False)
            async with server.serving(listener, answer):
                await asyncio.to_thread(until, is_hung_up_on, "the server to close its socket")
