"""gRPC servers on the agent's sockets."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path

import grpc

from meshpass._internal import rpc
from meshpass_agent import sockets

AddService = Callable[[grpc.aio.Server], None]


@asynccontextmanager
async def serving_socket(
    path: Path, setting: str, access: sockets.Access, max_bytes: int, *services: AddService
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
