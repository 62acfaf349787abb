"""One outside nameserver: how to ask it, and whether it has lately been silent."""

import asyncio
import os
import socket
import time
from contextlib import closing, suppress

from meshpass._internal.addresses import Address
from meshpass._internal.logs import get_logger
from meshpass._internal.outage import Outage
from meshpass_agent.dns.framing import framed, read_framed
from meshpass_agent.dns.messages import MAX_MESSAGE_BYTES, Query

log = get_logger("dns")

_SUSPECT_SECONDS = 30


class Nameserver:
    """Forwards queries to one nameserver, and remembers whether it has lately been silent."""

    def __init__(self, address: Address) -> None:
        self._address = address
        self._suspect_until = 0.0
        self._outage = Outage(log, f"nameserver {address} failed", f"nameserver {address} is back")

    def is_suspect(self) -> bool:
        return time.monotonic() < self._suspect_until

    def suspect(self, reason: str) -> None:
        # One line for a while: a server may answer some names and stay silent on others.
        if not self.is_suspect():
            self._suspect_until = time.monotonic() + _SUSPECT_SECONDS
            self._outage.report(reason)

    async def ask(self, query: Query, resend_after: float) -> bytes | None:
        """Returns the reply, or None if the server cannot be reached.

        The caller sets the deadline.
        """
        # A new id and a new port for each query make a reply hard to forge.
        sent = os.urandom(2) + query.wire[2:]
        try:
            if query.over_tcp:
                reply = await self._over_tcp(query, sent)
            else:
                reply = await self._over_udp(query, sent, resend_after)
        except EOFError:
            self.suspect("it closed the connection with no reply")
        except OSError as error:
            self.suspect(error.strerror or str(error))
        else:
            if not self.is_suspect():
                self._outage.clear()
            return reply
        return None

    async def _over_udp(self, query: Query, sent: bytes, resend_after: float) -> bytes:
        loop = asyncio.get_running_loop()
        # This turns the `%eth0` of a link-local address into a scope. It looks nothing up.
        family, kind, _, _, address = socket.getaddrinfo(
            *self._address, type=socket.SOCK_DGRAM, flags=socket.AI_NUMERICHOST
        )[0]
        with socket.socket(family, kind | socket.SOCK_NONBLOCK) as link:
            link.connect(address)
            while True:
                link.send(sent)
                with suppress(TimeoutError):
                    async with asyncio.timeout(resend_after):
                        while True:
                            received = await loop.sock_recv(link, MAX_MESSAGE_BYTES)
                            if reply := _reply_to(query, sent, received):
                                return reply
                            await asyncio.sleep(0)  # sock_recv does not yield during a flood
                resend_after *= 2

    async def _over_tcp(self, query: Query, sent: bytes) -> bytes:
        reader, writer = await asyncio.open_connection(*self._address)
        with closing(writer):
            writer.write(framed(sent))
            if reply := _reply_to(query, sent, await read_framed(reader)):
                return reply
        raise ConnectionError("its reply does not match the query")


def _reply_to(query: Query, sent: bytes, received: bytes) -> bytes | None:
    """`received` under the client's own id, if it answers what was sent."""
    reply = query.wire[:2] + received[2:]
    return reply if received[:2] == sent[:2] and query.is_answered_by(reply) else None
