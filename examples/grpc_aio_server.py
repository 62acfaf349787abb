"""An asyncio grpcio server for one namespace: python grpc_aio_server.py 127.0.0.1:50051"""

import asyncio
import sys

import grpc

from meshpass import Identity


async def hello(request: bytes, context: grpc.aio.ServicerContext) -> bytes:
    return f"Hello, {identity.caller_of(context)}".encode()


async def main() -> None:
    # A generated add_..._to_server does as well as this handler.
    methods = {"Hello": grpc.unary_unary_rpc_method_handler(hello)}
    service = grpc.method_handlers_generic_handler("example.Greeter", methods)
    server = grpc.aio.server(handlers=[service])
    port = identity.add_port(server, sys.argv[1], allow="spiffe://cluster.local/ns/shop/*")
    await server.start()
    print(f"Listening on port {port}", flush=True)
    try:
        await server.wait_for_termination()
    finally:
        await server.stop(grace=1)


with Identity.from_socket() as identity:
    asyncio.run(main())
