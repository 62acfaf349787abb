"""Lets an operator ask an istiod that cannot create a socket in its state directory.

An abstract socket needs no disk. It has no file mode either, so each end checks the other's user.
It only answers questions, as no command could be stored.
"""

import http.client
import os
import socket
import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from meshpass._internal.errors import MeshpassError

_MOST_SERVERS = 16  # that share one state directory
_CREDENTIALS = struct.Struct("iII")  # the process, the user and the group


def listen(folder: Path) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX)
    with suppress(OSError):
        for name in _names(folder):
            with suppress(OSError):
                listener.bind(f"\0{name}")
                listener.listen()
                return listener
    listener.close()
    raise MeshpassError(f"no spare socket is free for {folder}")


def for_own_user(handler: Handler) -> Handler:
    """Wraps a handler, so that it serves the users whom an owner-only socket would let in."""

    async def handle(request: web.Request) -> web.StreamResponse:
        connection = request.get_extra_info("socket")
        if connection is None or _user_at(connection) not in (0, os.geteuid()):
            raise web.HTTPForbidden
        return await handler(request)

    return handle


def ask_each(folder: Path, route: str, seconds: float) -> dict[Path, bytes | MeshpassError]:
    """Anyone can take such a name, so only root, this user and the folder's owner are heard."""
    answers: dict[Path, bytes | MeshpassError] = {}
    for name in _names(folder):
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(seconds)
            if connection.connect_ex(f"\0{name}"):
                continue
            if _user_at(connection) in (0, os.geteuid(), folder.stat().st_uid):
                answers[Path(f"@{name}")] = _ask(connection, route, f"the istiod at @{name}")
    return answers


def _ask(connection: socket.socket, route: str, server: str) -> bytes | MeshpassError:
    """It uses the very connection whose user was checked, which httpx cannot."""
    client = http.client.HTTPConnection("localhost")
    client.sock = connection
    try:
        client.request("GET", route)
        with client.getresponse() as reply:
            status, body = reply.status, reply.read()
    except (OSError, http.client.HTTPException) as error:
        return MeshpassError(f"{server} does not answer: {error}")
    if status == http.client.FORBIDDEN:
        return MeshpassError(f"{server} refuses", "Run this as the user that runs istiod.")
    return body if status == http.client.OK else MeshpassError(f"{server} answers {status}")


def _names(folder: Path) -> Iterator[str]:
    """They go by the folder's inode, so that every path to it gives the same."""
    status = folder.stat()
    for number in range(_MOST_SERVERS):
        yield f"meshpass-admin-{status.st_dev}-{status.st_ino}-{number}"


def _user_at(connection: socket.socket) -> int:
    packed = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    return int(_CREDENTIALS.unpack(packed)[1])
