"""A proxyless gRPC server: discovery tells it how to secure its port.

GRPC_XDS_BOOTSTRAP=etc/istio/proxy/grpc-bootstrap.json python proxyless_server.py 127.0.0.1:9090
"""

import sys
from concurrent.futures import ThreadPoolExecutor

import grpc


def who_am_i(_: bytes, context: grpc.ServicerContext) -> bytes:
    context.set_trailing_metadata((("served-at", sys.argv[1]),))
    return b" ".join(context.peer_identities() or [b"a plain-text caller"])


# Not grpc.aio: its server ignores xDS credentials, and serves plain text.
server = grpc.server(ThreadPoolExecutor(), xds=True)
methods = {"WhoAmI": grpc.unary_unary_rpc_method_handler(who_am_i)}
server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("example.Hello", methods)])
server.add_secure_port(sys.argv[1], grpc.xds_server_credentials(grpc.insecure_server_credentials()))
server.start()
server.wait_for_termination()
