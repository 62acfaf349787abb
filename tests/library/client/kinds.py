"""Each way to use an identity, as a server that names its caller and a call to it.

A call makes a new connection, and returns None if it is refused.
"""

import asyncio
import http.client
import socket
import socketserver
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from functools import wraps
from http.server import BaseHTTPRequestHandler
from typing import NamedTuple

import grpc
import pytest

from meshpass._client.background import Background
from tests.support.waiting import PATIENCE

WEB = "spiffe://cluster.local/ns/shop/sa/web"
API = "spiffe://cluster.local/ns/shop/sa/api"
HOST = "127.0.0.1"
WHO, ECHO = "/test.Test/Who", "/test.Test/Echo"
OWN_CONNECTION = [("grpc.use_local_subchannel_pool", 1)]


def uri_in(certificate):
    return dict(certificate["subjectAltName"])["URI"].encode()


def grpc_service(who):
    methods = {
        "Who": grpc.unary_unary_rpc_method_handler(who),
        "Echo": grpc.stream_stream_rpc_method_handler(lambda requests, _: requests),
    }
    return [grpc.method_handlers_generic_handler("test.Test", methods)]


@contextmanager
def grpc_server(identity, allow):
    with ThreadPoolExecutor() as pool:
        service = grpc_service(lambda _, context: identity.caller_of(context).encode())
        server = grpc.server(pool, service)
        port = identity.add_port(server, f"{HOST}:0", allow=allow)
        server.start()
        try:
            yield port
        finally:
            server.stop(None).wait()


@contextmanager
def _on_a_loop(serve):
    ports = []

    @asynccontextmanager
    async def scope():
        async with serve() as port:
            ports.append(port)
            yield

    with closing(Background()) as background:
        background.enter(scope())
        yield ports[0]


def aio_server(identity, allow):
    async def who(_, context):
        return identity.caller_of(context).encode()

    @asynccontextmanager
    async def serve():
        server = grpc.aio.server(handlers=grpc_service(who))
        port = identity.add_port(server, f"{HOST}:0", allow=allow)
        await server.start()
        yield port
        await server.stop(None)

    return _on_a_loop(serve)


def stream_server(identity, allow):
    async def who(reader, writer):
        with closing(writer):
            await reader.read(1)
            writer.write(uri_in(writer.get_extra_info("peercert")))

    @asynccontextmanager
    async def serve():
        context = identity.server_context(allow=allow)
        with closing(await asyncio.start_server(who, HOST, 0, ssl=context)) as server:
            yield server.sockets[0].getsockname()[1]

    return _on_a_loop(serve)


@contextmanager
def _threaded(handler, context, **options):
    with socketserver.ThreadingTCPServer((HOST, 0), handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True, **options)
        server.handle_error = lambda *_: None  # callers are refused on purpose
        thread = threading.Thread(target=server.serve_forever, args=[0.01])
        thread.start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()
            thread.join()


def socket_server(identity, allow):
    def who(connection, *_):
        connection.recv(1)
        connection.sendall(uri_in(connection.getpeercert()))

    return _threaded(who, identity.server_context(allow=allow))


def http_server(identity, allow):
    class Who(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(uri_in(self.connection.getpeercert()))

    return _threaded(Who, identity.server_context(allow=allow), do_handshake_on_connect=False)


def _none_if_refused(call):
    @wraps(call)
    def attempt(*arguments):
        with suppress(OSError, grpc.RpcError):
            answer = call(*arguments)
            return (asyncio.run(answer) if asyncio.iscoroutine(answer) else answer).decode() or None

    return attempt


@_none_if_refused
def grpc_call(identity, port, expect):
    with identity.channel(f"{HOST}:{port}", expect=expect, options=OWN_CONNECTION) as channel:
        return channel.unary_unary(WHO)(b"", timeout=PATIENCE)


@_none_if_refused
async def aio_call(identity, port, expect):
    channel = identity.aio_channel(f"{HOST}:{port}", expect=expect, options=OWN_CONNECTION)
    async with channel:
        return await channel.unary_unary(WHO)(b"", timeout=PATIENCE)


def connect(context, port, **options):
    return context.wrap_socket(socket.create_connection((HOST, port), PATIENCE), **options)


@_none_if_refused
def socket_call(identity, port, expect):
    with connect(identity.client_context(expect=expect), port) as connection:
        connection.sendall(b"?")
        return connection.recv(1000)


@_none_if_refused
async def stream_call(identity, port, expect):
    context = identity.client_context(expect=expect)
    reader, writer = await asyncio.open_connection(HOST, port, ssl=context)
    try:
        writer.write(b"?")
        return await reader.read()
    finally:
        writer.close()
        await writer.wait_closed()


@_none_if_refused
def http_call(identity, port, expect):
    context = identity.client_context(expect=expect)
    with closing(http.client.HTTPSConnection(HOST, port, context=context)) as connection:
        connection.request("GET", "/")
        return connection.getresponse().read()


class Kind(NamedTuple):
    serve: object
    call: object


KINDS = {
    "grpc": Kind(grpc_server, grpc_call),
    "aio": Kind(aio_server, aio_call),
    "socket": Kind(socket_server, socket_call),
    "stream": Kind(stream_server, stream_call),
    "http": Kind(http_server, http_call),
}
every_kind = pytest.mark.parametrize("kind", KINDS.values(), ids=list(KINDS))
