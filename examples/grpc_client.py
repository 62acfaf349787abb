"""A grpcio client that checks who answers: python grpc_client.py 127.0.0.1:50051"""

import sys

from meshpass import Identity

API = "spiffe://cluster.local/ns/shop/sa/api"

with Identity.from_socket() as identity, identity.channel(sys.argv[1], expect=API) as channel:
    hello = channel.unary_unary("/example.Greeter/Hello")  # or a generated stub
    print(hello(b"", timeout=10).decode())
