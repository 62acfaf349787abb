"""Holds Envoy's first xDS connection while the agent loads gRPC.

With nothing at the socket's name, Envoy would back off further at each attempt.
"""

import asyncio
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from meshpass._internal.files import make_private_directory
from meshpass_agent.net import sockets


class PreboundXdsSocket:
    def __init__(self, listener: socket.socket) -> None:
        self._listener = listener

    async def until_envoy_waits(self) -> None:
        loop, has_come = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(self._listener, has_come.set)
        try:
            await has_come.wait()
        finally:
            loop.remove_reader(self._listener)

    def close(self) -> None:
        """Closes the socket after the relay has taken its path.

        Envoy's connection is reset, and it dials again.
        """
        self._listener.close()


@contextmanager
def prebind_xds_socket(path: Path) -> Iterator[PreboundXdsSocket]:
    make_private_directory(path.parent)
    draft = sockets.private_name(path, "configPath")
    with (
        sockets.listening(draft, "configPath") as listener,
        sockets.published(draft, path, sockets.OWNER_ONLY),
    ):
        yield PreboundXdsSocket(listener)
