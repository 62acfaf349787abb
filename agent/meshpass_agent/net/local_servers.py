"""gRPC servers on the agent's sockets."""

import asyncio
import os
import socket
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from pathlib import Path

import grpc

from meshpass._internal import rpc
from meshpass._internal.files import make_private_directory
from meshpass._internal.logs import get_logger
from meshpass._internal.pipes import PipeEnd, accepting
from meshpass_agent.net import sockets

log = get_logger("sds")

AddService = Callable[[grpc.aio.Server], None]


@asynccontextmanager
async def serving_socket(
    path: Path, setting: str, access: sockets.SocketAccess, max_bytes: int, *services: AddService
) -> AsyncIterator[None]:
    server = grpc.aio.server(options=[*rpc.server_options(max_bytes), *rpc.FIXED_WINDOW])
    for add_service in services:
        add_service(server)
    draft = sockets.private_name(path, setting)
    rpc.add_socket(server, draft, setting)
    await server.start()
    try:
        with sockets.published(draft, path, access):
            yield
    finally:
        await server.stop(None)


@asynccontextmanager
async def serving_by_user(
    path: Path,
    setting: str,
    access: sockets.SocketAccess,
    max_bytes: int,
    *,
    for_own_user: Sequence[AddService],
    for_others: Sequence[AddService],
) -> AsyncIterator[None]:
    """Serve one set of services to the agent's own user, and another to everyone else.

    grpcio cannot tell who a caller is. So the agent accepts each connection itself, asks the
    kernel for its user, and pipes it to one of two servers in an owner-only folder.
    """
    draft = sockets.private_name(path, setting)
    make_private_directory(folder := path.with_name(".backends"))
    own, others = folder / "own" / "socket", folder / "others" / "socket"
    async with AsyncExitStack() as stack:
        for backend, services in ((own, for_own_user), (others, for_others)):
            await stack.enter_async_context(
                serving_socket(backend, setting, sockets.OWNER_ONLY, max_bytes, *services)
            )
        listener = stack.enter_context(sockets.listening(draft, setting))
        await stack.enter_async_context(accepting(listener, partial(_pipe, own, others)))
        stack.enter_context(sockets.published(draft, path, access))
        yield


async def _pipe(own: Path, others: Path, connection: socket.socket) -> None:
    backend = own if sockets.peer_of(connection).uid == os.geteuid() else others
    with suppress(OSError):  # The caller has left, or no descriptor is free. It will dial again.
        caller = await PipeEnd.accept(connection)
        try:
            await caller.join(await _dial(backend))
        finally:
            caller.close()


async def _dial(backend: Path) -> PipeEnd:
    """Whoever shares a pod's volume could link one server's name to the other's socket."""
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.setblocking(False)
        await asyncio.get_running_loop().sock_connect(connection, str(backend))
        if not sockets.was_made_for(connection, backend):
            log.warning("refused a caller, as %s has been replaced: restart the agent", backend)
            raise ConnectionRefusedError
    except BaseException:
        connection.close()
        raise
    return await PipeEnd.accept(connection)
