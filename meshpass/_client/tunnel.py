"""Carries a plain grpcio channel over mutual TLS, as grpcio cannot verify a SPIFFE id itself."""

import asyncio
import socket
import ssl
from contextlib import closing

from meshpass._internal.addresses import Address
from meshpass._internal.logs import get_logger
from meshpass._internal.outage import Outage
from meshpass._internal.pipes import PipeEnd
from meshpass._internal.tls import describe_refusal

_CONNECT_SECONDS = 15


class Tunnel:
    def __init__(self, server: Address, context: ssl.SSLContext) -> None:
        self._server = server
        self._context = context
        self._outage = Outage(get_logger("client"), f"cannot reach {server}", f"reached {server}")

    async def carry(self, connection: socket.socket) -> None:
        with closing(await PipeEnd.accept(connection)) as channel:
            await self.serve(channel)

    async def serve(self, channel: PipeEnd) -> None:
        try:
            async with asyncio.timeout(_CONNECT_SECONDS):
                _, server = await asyncio.get_running_loop().create_connection(
                    PipeEnd, *self._server, ssl=self._context, server_hostname=""
                )
        except OSError as error:
            self._outage.report(describe_refusal(error) or "the connection timed out or closed")
            return
        self._outage.clear()
        await channel.join(server)
