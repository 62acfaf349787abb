"""Serves DNS over UDP."""

import asyncio
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

from meshpass._internal.files import MIB
from meshpass_agent.dns.messages import MAX_QUERY_BYTES

_BATCH = 16  # datagrams read before the agent's other work gets a turn
_IP_PKTINFO = 8  # the socket module names it from Python 3.12
_PKTINFO_SPACE = socket.CMSG_SPACE(20)

Ancillary = list[tuple[int, int, bytes]]


def bind_beside(listener: socket.socket) -> socket.socket:
    """Returns a UDP socket at a TCP listener's address."""
    port = socket.socket(listener.family, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
    try:
        port.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, MIB)
        # On a wildcard address, a reply must be told to leave from the address that was asked.
        if listener.family == socket.AF_INET6:
            v6_only = socket.IPPROTO_IPV6, socket.IPV6_V6ONLY
            port.setsockopt(*v6_only, listener.getsockopt(*v6_only))
            port.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_RECVPKTINFO, 1)
        else:
            port.setsockopt(socket.IPPROTO_IP, _IP_PKTINFO, 1)
        port.bind(listener.getsockname())
    except OSError:
        port.close()
        raise
    return port


@asynccontextmanager
async def serving(
    port: socket.socket, respond: Callable[[bytes], Awaitable[bytes | None]]
) -> AsyncIterator[None]:
    loop = asyncio.get_running_loop()
    tasks: set[asyncio.Task[None]] = set()

    async def reply_to(query: bytes, arrival: Ancillary, client: Any) -> None:
        if reply := await respond(query):
            with suppress(OSError):  # as if the network had lost it: the client asks again
                port.sendmsg([reply], _by_any_interface(arrival), 0, client)

    def receive() -> None:
        with suppress(OSError):  # nothing more is waiting
            for _ in range(_BATCH):
                query, arrival, _, client = port.recvmsg(MAX_QUERY_BYTES + 1, _PKTINFO_SPACE)
                task = loop.create_task(reply_to(query, arrival, client))
                tasks.add(task)
                task.add_done_callback(tasks.discard)

    loop.add_reader(port, receive)
    try:
        yield
    finally:
        loop.remove_reader(port)
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


def _by_any_interface(arrival: Ancillary) -> Ancillary:
    """Keeps the local address and clears the interface's index, so that routing chooses."""
    return [
        (level, kind, bytes(4) + info[4:] if level == socket.IPPROTO_IP else info[:16] + bytes(4))
        for level, kind, info in arrival
    ]
