"""A proxyless gRPC client: discovery tells it where the service is, and whom to expect there.

GRPC_XDS_BOOTSTRAP=etc/istio/proxy/grpc-bootstrap.json python proxyless_client.py api.shop.mesh:9090
"""

import sys

import grpc

with grpc.secure_channel(f"xds:///{sys.argv[1]}", grpc.xds_channel_credentials()) as channel:
    who_am_i = channel.unary_unary("/example.Hello/WhoAmI")
    print(who_am_i(b"", timeout=15, wait_for_ready=True).decode())
