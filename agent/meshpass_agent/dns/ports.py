"""Where the DNS proxy listens, and whether a nameserver's address leads back there."""

import errno
import socket
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from meshpass._internal.addresses import Address, ip_of, listen
from meshpass._internal.errors import MeshpassError
from meshpass_agent.dns import udp
from meshpass_agent.net.interfaces import IpAddress, local_addresses

_SETTING = "DNS_PROXY_ADDR"


def listening_addresses(address: Address, nameservers: Iterable[Address]) -> list[Address]:
    """Capture sends a query to the loopback address of the family that the client used."""
    if address.host != "localhost":
        return [address]
    uses_ipv6 = any(":" in server.host for server in nameservers)
    hosts = ["127.0.0.1", *(["::1"] if uses_ipv6 and _ip("::1") in local_addresses() else [])]
    return [Address(host, address.port) for host in hosts]


@contextmanager
def bound(address: Address) -> Iterator[tuple[socket.socket, socket.socket]]:
    """Returns the TCP listener and the UDP socket."""
    with listen(address, _SETTING) as listener:
        try:
            datagrams = udp.bind_beside(listener)
        except OSError as error:
            in_use = error.errno == errno.EADDRINUSE
            raise MeshpassError(
                f"UDP port {address.port} is already in use"
                if in_use
                else f"cannot listen on {address} for UDP: {error.strerror}",
                f"Choose another with {_SETTING}.",
            ) from error
        with datagrams:
            yield listener, datagrams


def leads_to(server: Address, listener: socket.socket) -> bool:
    host, port, *_ = listener.getsockname()
    if server.port != port:
        return False
    own, target = _ip(host), _ip(server.host)
    if target.is_unspecified:  # Linux takes it for loopback
        target = _ip("127.0.0.1" if target.version == 4 else "::1")
    if own.is_unspecified and target.version <= own.version:  # `::` takes IPv4 too
        return target.is_loopback or target in local_addresses()
    return target == own


def _ip(text: str) -> IpAddress:
    return ip_of(text.partition("%")[0])
