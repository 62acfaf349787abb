"""An asyncio grpcio client that checks who answers: python grpc_aio_client.py 127.0.0.1:50051"""

import asyncio
import sys

from meshpass import Identity

API = "spiffe://cluster.local/ns/shop/sa/api"


async def main() -> None:
    async with identity.aio_channel(sys.argv[1], expect=API) as channel:
        hello = channel.unary_unary("/example.Greeter/Hello")  # or a generated stub
        print((await hello(b"", timeout=10)).decode())


with Identity.from_socket() as identity:
    asyncio.run(main())
