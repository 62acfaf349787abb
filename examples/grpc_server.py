"""A grpcio server for one namespace: python grpc_server.py 127.0.0.1:50051"""

import sys
from concurrent.futures import ThreadPoolExecutor

import grpc

from meshpass import Identity


def hello(request: bytes, context: grpc.ServicerContext) -> bytes:
    return f"Hello, {identity.caller_of(context)}".encode()


# A generated add_..._to_server does as well as this handler.
methods = {"Hello": grpc.unary_unary_rpc_method_handler(hello)}
service = grpc.method_handlers_generic_handler("example.Greeter", methods)

with Identity.from_socket() as identity:
    server = grpc.server(ThreadPoolExecutor(), [service])
    port = identity.add_port(server, sys.argv[1], allow="spiffe://cluster.local/ns/shop/*")
    server.start()
    print(f"Listening on port {port}", flush=True)
    server.wait_for_termination()
