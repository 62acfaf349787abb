"""Network addresses as settings spell them, and listening on them."""

import errno
import ipaddress
import re
import socket
from pathlib import Path
from typing import NamedTuple, Self

from meshpass._internal.errors import MeshpassError

_MAX_SOCKET_PATH = 107
_ADDRESS = re.compile(r"(?:\[([0-9A-Fa-f:.]+)\]|([A-Za-z0-9._-]*)):([0-9]{1,5})")


class Address(NamedTuple):
    host: str  # empty means every interface
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read `host:port`, `[v6]:port` or `:port`."""
        match = _ADDRESS.fullmatch(text)
        if not match or int(match[3]) > 65535:
            raise ValueError("expected host:port, with a port up to 65535")
        if match[1]:
            try:
                ipaddress.IPv6Address(match[1])
            except ValueError:
                raise ValueError("expected an IPv6 address between the brackets") from None
        return cls(match[1] or match[2], int(match[3]))

    @classmethod
    def parse_remote(cls, text: str) -> Self:
        """Parses an address to dial, which must have both a host and a port."""
        address = cls.parse(text)
        if not (address.host and address.port):
            raise ValueError("expected host:port")
        return address

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def ip_of(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
    """IPv4 is IPv4, also as a dual-stack socket spells it: `::ffff:10.0.0.1`."""
    address = ipaddress.ip_address(text)
    return getattr(address, "ipv4_mapped", None) or address


def is_loopback(host: str) -> bool:
    try:
        return ip_of(host).is_loopback
    except ValueError:
        return host == "localhost"


def fits_socket(path: Path) -> bool:
    return len(bytes(path)) <= _MAX_SOCKET_PATH


def verify_fits_socket(path: Path, remedy: str) -> None:
    if not fits_socket(path):
        raise MeshpassError(
            f"the socket path {path} is longer than the system's limit of {_MAX_SOCKET_PATH} bytes",
            remedy,
        )


def listen(address: Address, setting: str) -> socket.socket:
    """Returns a listening TCP socket, or an error that names the setting behind the address."""
    dual_stack = address.host in ("", "::") and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if dual_stack or ":" in address.host else socket.AF_INET
    try:
        return socket.create_server(
            address, family=family, dualstack_ipv6=dual_stack, backlog=socket.SOMAXCONN
        )
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise MeshpassError(
                f"port {address.port} is already in use",
                f"Stop the program that holds it, or choose another with {setting}.",
            ) from error
        raise MeshpassError(
            f"cannot listen on {address}: {error.strerror}", f"Check {setting}."
        ) from error
