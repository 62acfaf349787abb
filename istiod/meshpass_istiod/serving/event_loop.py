"""istiod's event loop: uvloop, with no stall when gRPC has many events at once."""

import socket
from collections.abc import Callable
from typing import Any

import uvloop

_MOST_BYTES = 4096  # in one iteration of the loop


class EventLoop(uvloop.Loop):
    """Leaves the reader of a Unix socket only the last of the bytes that are waiting.

    grpcio's poller thread writes one byte to such a socket for each event. Its reader takes one
    byte, and then handles all events. A burst would fill the socket and block that thread, and then
    no call would move for about 200 iterations. Only grpcio adds such a reader in istiod.
    """

    def add_reader(self, fd: Any, callback: Callable[..., Any], *args: Any) -> None:  # type: ignore[override]
        if not (isinstance(fd, socket.socket) and fd.family == socket.AF_UNIX):
            return super().add_reader(fd, callback, *args)

        def read_all() -> None:
            if (waiting := len(fd.recv(_MOST_BYTES, socket.MSG_PEEK))) > 1:
                fd.recv(waiting - 1)
            callback(*args)

        return super().add_reader(fd, read_all)
