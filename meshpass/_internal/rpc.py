"""What every gRPC server and client here has in common."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

import grpc

from meshpass._internal.addresses import verify_fits_socket
from meshpass._internal.errors import MeshpassError, UnreachableError

T = TypeVar("T")
Context = grpc.aio.ServicerContext[Any, Any]
Methods = Mapping[str, "grpc.RpcMethodHandler[Any, Any]"]
Options = list[tuple[str, int | str]]

CA_SERVICE = "istio.v1.auth.IstioCertificateService"
CREATE_CERTIFICATE = "CreateCertificate"
# What our agent adds to a request's metadata, and to its root stream's node, for a root's rotation.
CSR_NODE, CSR_IS_RENEWAL, ANSWERS_FOR_CONSUMERS = (
    "MeshpassNode",
    "MeshpassRenewal",
    "MESHPASS_ANSWERS",
)
# Where it keeps the certificate by which it renews, if it does. That tells when it needs a token.
CSR_KEEPS_CERTIFICATE, KEPT_IN_MEMORY, KEPT_ON_DISK = "MeshpassKeepsCertificate", "memory", "disk"
# The DNS names that it asks for, separated by commas.
CSR_DNS_NAMES = "MeshpassDnsNames"
# The CA adds this trailer to a refusal if a certificate that has expired may still renew.
RENEWS_EXPIRED_TRAILER = "meshpass-renews-expired"

# Left to probe, gRPC widens its window until a stalled stream holds tens of megabytes.
FIXED_WINDOW: Options = [("grpc.http2.bdp_probe", 0), ("grpc.http2.lookahead_bytes", 1024 * 1024)]

# A token may have 64 KiB. By default gRPC refuses 16 KiB of headers, and from 8 KiB up at random.
_MAX_HEADER_BYTES = 80 * 1024
ROOM_FOR_A_TOKEN: Options = [
    ("grpc.max_metadata_size", _MAX_HEADER_BYTES),
    ("grpc.absolute_max_metadata_size", _MAX_HEADER_BYTES),
]

_UNREACHABLE = (
    grpc.StatusCode.UNAVAILABLE,
    grpc.StatusCode.DEADLINE_EXCEEDED,
    grpc.StatusCode.CANCELLED,
)


def add_service(server: grpc.aio.Server, name: str, methods: Methods) -> None:
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(name, dict(methods))])


def header(context: Context, name: str) -> str:
    values = (value for key, value in context.invocation_metadata() or () if key == name)
    return str(next(values, ""))


def failure(server: object, code: grpc.StatusCode, details: str) -> MeshpassError:
    return (UnreachableError if code in _UNREACHABLE else MeshpassError)(
        f"{server}: {code.name}: {details}"
    )


def server_options(max_request_bytes: int) -> Options:
    return [
        ("grpc.max_receive_message_length", max_request_bytes),
        # Idle streams are the normal case, and clients ping to check on them.
        ("grpc.keepalive_permit_without_calls", 1),
        ("grpc.http2.min_ping_interval_without_data_ms", 1000),
        ("grpc.http2.max_pings_without_data", 0),
    ]


def _milliseconds(seconds: float) -> int:
    return min(round(seconds * 1000), 2**31 - 1)  # the most that gRPC takes, which means never


def keepalive_options(interval: float, timeout: float) -> Options:
    return [
        ("grpc.keepalive_time_ms", _milliseconds(interval)),
        ("grpc.keepalive_timeout_ms", _milliseconds(timeout)),
        # grpcio times a keepalive ping by this option, and waits a minute by default.
        ("grpc.http2.ping_timeout_ms", _milliseconds(timeout)),
        ("grpc.http2.max_pings_without_data", 0),
    ]


def socket_target(path: Path) -> str:
    return f"unix:{quote(str(path))}"


def add_socket(server: grpc.Server | grpc.aio.Server, path: Path, setting: str) -> None:
    verify_fits_socket(path, f"Shorten {setting}.")
    try:
        server.add_insecure_port(socket_target(path))
    except RuntimeError as error:
        raise MeshpassError(
            f"cannot listen on the socket {path}",
            "Check that its directory is writable, and that no other file has its name.",
        ) from error


async def converse(
    requests: AsyncIterator[T],
    receive: Callable[[T], None],
    wake: asyncio.Event,
    send_due: Callable[[], Awaitable[None]],
) -> None:
    """Serve a stream: write what is due at its start, after requests, and when `wake` is set.

    Reading never waits for writing, so a client that is slow to read cannot deadlock its stream.
    """
    finished = False

    async def read() -> None:
        nonlocal finished
        try:
            async for request in requests:
                receive(request)
                del request  # or a large one stays in memory until the next
                wake.set()
        finally:
            finished = True
            wake.set()

    reader = asyncio.create_task(read())
    try:
        while True:
            wake.clear()
            was_finished = finished
            await send_due()
            if was_finished:
                return await reader
            await wake.wait()
    except grpc.aio.InternalError as error:
        # The client left during a write. grpcio logs a traceback for any other way to end now.
        raise asyncio.CancelledError from error
    finally:
        reader.cancel()
        await asyncio.gather(reader, return_exceptions=True)
