"""gRPC's health protocol, over a connection that is already open.

grpcio cannot choose its source address, so it dials a socket of ours, which passes the bytes on.
"""

import asyncio
import os
import socket
from contextlib import suppress

import grpc
from google.protobuf.message import DecodeError
from google.protobuf.wrappers_pb2 import Int32Value, StringValue

from meshpass._internal.addresses import Address
from meshpass._internal.errors import MeshpassError
from meshpass._internal.tasks import first_of
from meshpass_agent.net.sockets import peer_of

_STATES = {0: "UNKNOWN", 1: "SERVING", 2: "NOT_SERVING", 3: "SERVICE_UNKNOWN"}
_CHUNK_BYTES = 16 * 1024


async def verify_serving(
    reader: asyncio.StreamReader,
    writer: asyncio.StreamWriter,
    address: Address,
    service: str,
    user_agent: str,
) -> None:
    with socket.socket(socket.AF_UNIX) as admission:
        admission.bind("")  # Linux picks an abstract name, so no folder need be writable
        admission.listen()
        admission.setblocking(False)
        target = f"unix-abstract:{admission.getsockname()[1:].decode()}"
        carrier = asyncio.create_task(_carry(admission, reader, writer))
        try:
            state = await _ask(target, address, service, user_agent)
        finally:
            carrier.cancel()
            await asyncio.gather(carrier, return_exceptions=True)
    if state != "SERVING":
        raise MeshpassError(f"{address} answered {state}")


async def _ask(target: str, address: Address, service: str, user_agent: str) -> str:
    options = [
        ("grpc.default_authority", str(address)),
        ("grpc.primary_user_agent", user_agent.encode("ascii", "ignore").decode()),
        ("grpc.enable_http_proxy", 0),
        ("grpc.use_local_subchannel_pool", 1),
        ("grpc.max_receive_message_length", _CHUNK_BYTES),
    ]
    async with grpc.aio.insecure_channel(target, options) as channel:
        check: grpc.aio.UnaryUnaryMultiCallable[bytes, bytes]
        check = channel.unary_unary("/grpc.health.v1.Health/Check")
        try:
            # Each of the protocol's messages is one field, numbered 1, as these wrappers are.
            reply = await check(StringValue(value=service).SerializeToString())
            state = Int32Value.FromString(reply or b"").value
        except grpc.aio.AioRpcError as error:
            # The details are the application's own text, and any caller may read this reason.
            raise MeshpassError(f"{address} failed the check with {error.code().name}") from error
        except DecodeError as error:
            raise MeshpassError(f"{address} gave a malformed health reply") from error
    return _STATES.get(state, str(state))


async def _carry(
    admission: socket.socket, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    inner_reader, inner_writer = await asyncio.open_unix_connection(
        sock=await _accept_own(admission)
    )
    try:
        await first_of(_copy(reader, inner_writer), _copy(inner_reader, writer))
    finally:
        inner_writer.close()


async def _accept_own(admission: socket.socket) -> socket.socket:
    """An abstract socket has no mode, so any process in the pod could dial it."""
    while True:
        connection, _ = await asyncio.get_running_loop().sock_accept(admission)
        if peer_of(connection).pid == os.getpid():
            return connection
        connection.close()


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(OSError):
        while chunk := await reader.read(_CHUNK_BYTES):
            writer.write(chunk)
            await writer.drain()
