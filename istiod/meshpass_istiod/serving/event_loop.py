"""istiod's event loop: uvloop, with no stall when gRPC has many events at once."""

import select
import socket
from collections.abc import Callable
from typing import Any

import uvloop

_MOST_READS = 1024  # in one iteration of the loop


class EventLoop(uvloop.Loop):
    """Calls the reader of a Unix socket for as long as it has something to read.

    grpcio's poller thread writes one byte to such a socket for each event, and its reader takes
    one byte in each iteration. A burst would fill the socket and block that thread, and then no
    call would move for about 200 iterations. Only grpcio adds such a reader in istiod.
    """

    def add_reader(self, fd: Any, callback: Callable[..., Any], *args: Any) -> None:  # type: ignore[override]
        if not (isinstance(fd, socket.socket) and fd.family == socket.AF_UNIX):
            return super().add_reader(fd, callback, *args)
        (readable := select.poll()).register(fd, select.POLLIN)

        def read_all() -> None:
            for _ in range(_MOST_READS):
                callback(*args)
                if readable.poll(0) != [(fd.fileno(), select.POLLIN)]:
                    return

        return super().add_reader(fd, read_all)
